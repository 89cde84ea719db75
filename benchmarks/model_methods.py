"""Times the methods of `Model` against the same formulas in NumPy and PyTorch.

    python -m benchmarks.model_methods

Each figure is the best of three rounds, in microseconds of CPU time for one call on one thread. With
more threads, the three libraries' thread pools would spin against each other.
"""

import functools
import time
import timeit

import numpy as np
import threadpoolctl
import torch

import rbmcli

SHAPES = (1, 20, 10), (100, 784, 500), (5000, 784, 500)
"""Rows, visible units and hidden units."""
SWEEP_COUNT = 10
SECONDS_PER_ROUND = 0.05


class NumpyPeer:
    def __init__(self, weights, visible_bias, hidden_bias):
        self.weights, self.visible_bias, self.hidden_bias = weights, visible_bias, hidden_bias
        self.generator = np.random.default_rng(0)

    def compute_hidden_means(self, visible):
        return 1 / (1 + np.exp(-(visible @ self.weights + self.hidden_bias)))

    def compute_free_energy(self, visible):
        inputs = visible @ self.weights + self.hidden_bias
        softplus = np.maximum(inputs, 0) + np.log1p(np.exp(-np.abs(inputs)))
        return -visible @ self.visible_bias - softplus.sum(1)

    def sample_hidden(self, visible):
        return self.sample_bits(self.compute_hidden_means(visible))

    def run_gibbs(self, visible, sweep_count):
        for _ in range(sweep_count):
            inputs = self.sample_hidden(visible) @ self.weights.T + self.visible_bias
            visible = self.sample_bits(1 / (1 + np.exp(-inputs)))
        return visible

    def sample_bits(self, probabilities):
        uniforms = self.generator.random(probabilities.shape, np.float32)
        return (uniforms < probabilities).astype(np.float32)


class TorchPeer:
    def __init__(self, *parameters):
        self.weights, self.visible_bias, self.hidden_bias = map(torch.from_numpy, parameters)

    def compute_hidden_means(self, visible):
        return torch.addmm(self.hidden_bias, visible, self.weights).sigmoid_()

    def compute_free_energy(self, visible):
        inputs = torch.addmm(self.hidden_bias, visible, self.weights)
        return -(visible @ self.visible_bias) - torch.nn.functional.softplus(inputs).sum(1)

    def sample_hidden(self, visible):
        return self.sample_bits(self.compute_hidden_means(visible))

    def run_gibbs(self, visible, sweep_count):
        for _ in range(sweep_count):
            inputs = torch.addmm(self.visible_bias, self.sample_hidden(visible), self.weights.T)
            visible = self.sample_bits(inputs.sigmoid_())
        return visible

    def sample_bits(self, probabilities):
        return torch.rand_like(probabilities).lt_(probabilities)


def time_call(call):
    """Return the result of `call`, and its time in microseconds."""
    result = np.asarray(call())
    timer = timeit.Timer(call, timer=time.process_time)
    call_count = max(int(SECONDS_PER_ROUND / max(timer.timeit(1), 1e-6)), 1)
    return result, 1e6 * min(timer.repeat(3, call_count)) / call_count


def main():
    torch.set_num_threads(1)
    threadpoolctl.threadpool_limits(1)
    generator = np.random.default_rng(0)
    print(f"{'':44}{'rbmcli':>12}{'NumPy':>12}{'PyTorch':>12}")
    for row_count, *shape in SHAPES:
        parameters = [0.1 * generator.standard_normal(size, np.float32) for size in (shape, *shape)]
        visible = (generator.random((row_count, shape[0])) < 0.5).astype(np.float32)
        contenders = (
            (rbmcli.build_model(*parameters), visible, {"threads": 1}),
            (NumpyPeer(*parameters), visible, {}),
            (TorchPeer(*parameters), torch.from_numpy(visible), {}),
        )
        for method, arguments in (
            ("compute_hidden_means", ()),
            ("compute_free_energy", ()),
            ("sample_hidden", ()),
            ("run_gibbs", (SWEEP_COUNT,)),
        ):
            timings = [
                time_call(functools.partial(getattr(model, method), states, *arguments, **options))
                for model, states, options in contenders
            ]
            if method.startswith("compute"):
                for result, _ in timings[1:]:
                    np.testing.assert_allclose(timings[0][0], result, rtol=1e-3, atol=1e-4)
            name = f"{method}, {row_count:,} x {shape[0]} x {shape[1]}"
            print(f"{name:44}" + "".join(f"{duration:12,.0f}" for _, duration in timings))


if __name__ == "__main__":
    main()

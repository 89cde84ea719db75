"""Our algorithms in PyTorch, tuned by hand: addmm, in-place work, one gradient product, fused SGD."""

import itertools

import llvmlite.binding as llvm
import torch
from torch.nn import functional

from .harness import annealing_terms


def variants():
    """By name. Without the processor's own bfloat16 products, they are emulated, and far slower."""
    kinds = {"PyTorch": torch.float32}
    has_products = any(map(llvm.get_host_cpu_features().get, ("avx512bf16", "amx-bf16", "bf16")))
    return kinds | {"PyTorch bfloat16": torch.bfloat16} if has_products else kinds


class TorchRbm:
    """`units` names the visible and the hidden type. A number stands for categories of that size.

    With no `chains` it runs CD. `dtype` is that of the activations, and of a copy of the parameters.
    """

    def __init__(
        self,
        visible,
        hidden,
        batch,
        rate,
        momentum,
        decay=0.0,
        std=0.01,
        k=1,
        units=("bernoulli", "bernoulli"),
        chains=0,
        device="cpu",
        dtype=torch.float32,
    ):
        def zeros(*shape, dtype=dtype):
            return torch.zeros(shape, device=device, dtype=dtype)

        self.batch, self.k, self.units, self.chains = batch, k, units, chains
        biases = (zeros(size, dtype=torch.float32) for size in (visible, hidden))
        self.masters = [torch.randn(visible, hidden, device=device) * std, *biases]
        for parameter in self.masters:
            parameter.grad = torch.zeros_like(parameter)
        self.w, self.a, self.b = (x.to(dtype) for x in self.masters)
        self.gradients = [x.grad.to(dtype) for x in self.masters]
        self.optimiser = torch.optim.SGD(
            self.masters, rate, momentum, weight_decay=decay, fused=True
        )
        # The data's rows, then the model's.
        count = chains or batch
        self.v, self.h = zeros(batch + count, visible), zeros(batch + count, hidden)
        self.sample = zeros(count, hidden)
        self.noise, self.v_noise = (zeros(count, n, dtype=torch.float32) for n in (hidden, visible))
        self.signs = torch.cat([zeros(batch) - 1 / batch, zeros(count) + 1 / count])
        self.error = zeros(1, dtype=torch.float32)

    def up(self, v, mean, sample=None):
        torch.addmm(self.b, v, self.w, out=mean)
        if self.units[1] == "nrelu":
            if sample is not None:
                torch.sigmoid(mean, out=sample).sqrt_().mul_(self.noise[: len(v)].normal_()).add_(
                    mean
                ).relu_()
            return mean.relu_()
        mean.sigmoid_()
        if sample is not None:
            torch.gt(mean, self.noise[: len(v)].uniform_(), out=sample)
        return mean

    def down(self, h, out, draw):
        torch.addmm(self.a, h, self.w.T, out=out)
        if self.units[0] == "bernoulli":
            out.sigmoid_()
            if draw:
                out.gt_(self.v_noise[: len(h)].uniform_())
        elif self.units[0] == "gaussian":
            if draw:
                out.add_(self.v_noise[: len(h)].normal_())
        else:
            sites = out.view(len(out), -1, self.units[0])
            draws = torch.rand(*sites.shape[:2], 1, device=out.device)
            picks = torch.searchsorted(sites.softmax(2, torch.float32).cumsum_(2), draws).clamp_(
                max=self.units[0] - 1
            )
            sites.zero_().scatter_(2, picks, 1.0)
        return out

    def step(self, rows):
        n, m = len(rows), self.chains or len(rows)
        both_v, both_h, sample = self.v[: n + m], self.h[: n + m], self.sample[:m]
        (v, v_model), (h, h_model) = both_v.split([n, m]), both_h.split([n, m])
        signs = self.signs[self.batch - n : self.batch + m]
        v.copy_(rows)
        self.up(v, h, None if self.chains else sample)
        for sweep in range(1, self.k + 1):
            self.down(sample, v_model, self.chains)
            if sweep == 1 and not self.chains:
                self.error += functional.mse_loss(v_model, v, reduction="sum")
            self.up(v_model, h_model, sample if self.chains or sweep < self.k else None)
        both_h.mul_(signs[:, None])
        torch.mm(both_v.T, both_h, out=self.gradients[0])
        torch.mv(both_v.T, signs, out=self.gradients[1])
        torch.sum(both_h, 0, out=self.gradients[2])
        is_mixed = self.w.dtype != torch.float32
        for master, gradient in zip(self.masters, self.gradients, strict=True) if is_mixed else ():
            master.grad.copy_(gradient)
        self.optimiser.step()
        for copy, master in (
            zip((self.w, self.a, self.b), self.masters, strict=True) if is_mixed else ()
        ):
            copy.copy_(master)

    def epoch(self, data, shuffle=False):
        """The running reconstruction error."""
        self.error.zero_()
        for rows in batches(data, self.batch, shuffle):
            self.step(rows)
        return self.error.item() / len(data)

    def features(self, data):
        return self.up(data, torch.empty(len(data), len(self.b)))


def batches(data, size, shuffle):
    return (
        (data[index] for index in torch.randperm(len(data)).split(size))
        if shuffle
        else data.split(size)
    )


def singa(device="cpu", k=1, dtype=torch.float32):
    return TorchRbm(784, 1000, 100, 0.01, 0.8, 2e-6, std=0.1, k=k, device=device, dtype=dtype)


def network(layers, classes, activation, dropout=0.0, input_dropout=0.0):
    """`layers` are (weights, hidden biases)."""
    modules = [torch.nn.Dropout(input_dropout)] if input_dropout else []
    for weights, bias in layers:
        linear = torch.nn.Linear(*weights.shape)
        linear.weight.data, linear.bias.data = (
            torch.as_tensor(weights).T.contiguous(),
            torch.as_tensor(bias).clone(),
        )
        modules += [linear, activation(), *([torch.nn.Dropout(dropout)] if dropout else [])]
    top = torch.nn.Linear(len(bias), classes)
    torch.nn.init.normal_(top.weight, 0, 0.01)
    torch.nn.init.zeros_(top.bias)
    return torch.nn.Sequential(*modules, top)


def fine_tuning_epoch(net, optimiser, data, labels, smoothing=0.0, dtype=torch.float32):
    total = 0.0
    for index in torch.randperm(len(data)).split(100):
        with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
            logits = net(data[index])
        loss = functional.cross_entropy(
            logits.float(), labels[index], label_smoothing=smoothing, reduction="sum"
        )
        optimiser.zero_grad()
        (loss / 100).backward()
        optimiser.step()
        total += loss.detach()
    return float(total) / len(data)


def anneal(model, chains, betas, weigh, dtype=torch.float32):
    """Binary chains from the base model through `betas`. Returns their states and log-weights."""
    rbm = model.layers[0]
    w, a, base, lift, start = (torch.tensor(x, dtype=dtype) for x in annealing_terms(rbm))
    v, x = (torch.rand(chains, len(a)) < base.sigmoid()).to(dtype), w.new_empty(chains, len(start))
    noise, v_noise, log_weights = (
        torch.empty(x.shape),
        torch.empty(v.shape),
        torch.zeros(chains, dtype=torch.float64),
    )
    for before, beta in itertools.pairwise(betas.tolist()):
        torch.addmm(lift, v, w, out=x)
        old = functional.softplus(start.add(x, alpha=before)) if weigh else None
        torch.add(start, x, alpha=beta, out=x)
        if weigh:
            log_weights += (
                functional.softplus(x).sub_(old).sum(1).addmv_(v, a - base, alpha=beta - before)
            )
        x.sigmoid_().gt_(noise.uniform_())
        torch.addmm(torch.lerp(base, a, beta), x, w.T, alpha=beta, out=v).sigmoid_().gt_(
            v_noise.uniform_()
        )
    return v, log_weights + functional.softplus(base).sum() + functional.softplus(start).sum()

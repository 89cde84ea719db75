"""The peer step under `torch.compile`, with several updates in each CUDA graph."""

import math

import numpy as np
import torch

from . import peer_step

MAX_UPDATES_PER_GRAPH = 20


class TorchLibrary:
    """The array functions that `peer_step.compute_update` calls."""

    sigmoid = staticmethod(torch.sigmoid)
    concatenate = staticmethod(torch.cat)

    def __init__(self, device):
        self.device = device

    def to_float32(self, values):
        return values.float()

    def to_bfloat16(self, values):
        return values.bfloat16()

    def uniform(self, shape):
        return torch.rand(shape, device=self.device)

    def softmax(self, groups):
        return groups.softmax(2)

    def pad_columns(self, matrix, width):
        return torch.nn.functional.pad(matrix, (0, width - matrix.shape[1]))

    def sample_one_hot(self, groups):
        cumulative = groups.softmax(2).cumsum(2)[..., :-1]
        index = (cumulative <= self.uniform((*groups.shape[:2], 1))).sum(2, keepdim=True)
        return index == torch.arange(groups.shape[2], device=self.device)


class GumbelTorchLibrary(TorchLibrary):
    """Samples a category by the Gumbel-max trick, which needs no cumulative sum."""

    def sample_one_hot(self, groups):
        index = (groups - (-self.uniform(groups.shape).log()).log()).argmax(2, keepdim=True)
        return index == torch.arange(groups.shape[2], device=self.device)


def build_trainer(workload, rows, divisor, variant):
    """Return a function that trains for one epoch and returns the reconstruction error per row.

    Without a GPU the same step runs uncompiled on the CPU, which only checks this code.
    """
    device = "cuda" if torch.cuda.is_available() else "cpu"
    library = (GumbelTorchLibrary if "gumbel" in variant else TorchLibrary)(device)
    scaled = rows / np.float32(divisor)
    initial_state = peer_step.make_initial_state(workload, scaled)
    state = {name: torch.tensor(values, device=device) for name, values in initial_state.items()}
    state["bfloat16_weights"] = state["weights"].bfloat16()
    state["chains"] = state["bfloat16_weights"].new_zeros(
        workload.chain_count, len(state["hidden_bias"])
    )
    batches = torch.tensor(peer_step.pad_columns(scaled), device=device).bfloat16()
    batches = batches.reshape(workload.batch_count, workload.batch_size, -1)
    batch_index = torch.zeros(1, dtype=torch.int64, device=device)

    def update():
        visible = batches[batch_index][0]
        for name, values in peer_step.compute_update(library, workload, state, visible).items():
            state[name].copy_(values)
        batch_index.copy_((batch_index + 1) % workload.batch_count)

    replay, updates_per_replay = update, 1
    if device == "cuda":
        mode = "max-autotune-no-cudagraphs" if "autotune" in variant else "default"
        updates_per_replay = math.gcd(workload.batch_count, MAX_UPDATES_PER_GRAPH)
        replay = _capture_graph(
            torch.compile(update, mode=mode, fullgraph=True), updates_per_replay
        )

    def train_epoch():
        state["error"].zero_()
        for _ in range(workload.batch_count // updates_per_replay):
            replay()
        return state["error"].item() / workload.row_count

    return train_epoch


def _capture_graph(update, update_count):
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        update()
    stream.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(update_count):
            update()
    return graph.replay

"""The peer step in JAX, with a whole epoch under `jit` and `scan`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from . import peer_step

UNROLLED_SWEEPS = 10
"""Each iteration of a `scan` is a separate launch, so short updates are unrolled to this many sweeps."""


class JaxLibrary:
    """The array functions that `peer_step.compute_update` calls."""

    sigmoid = staticmethod(jax.nn.sigmoid)
    softmax = staticmethod(jax.nn.softmax)
    concatenate = staticmethod(jnp.concatenate)

    def __init__(self, key):
        self.key = key
        self.call_count = 0

    def to_float32(self, values):
        return values.astype(jnp.float32)

    def to_bfloat16(self, values):
        return values.astype(jnp.bfloat16)

    def uniform(self, shape):
        self.call_count += 1
        return jax.random.uniform(jax.random.fold_in(self.key, self.call_count), shape)

    def pad_columns(self, matrix, width):
        return jnp.pad(matrix, [(0, 0), (0, width - matrix.shape[1])])

    def sample_one_hot(self, groups):
        cumulative = self.softmax(groups).cumsum(2)[..., :-1]
        index = (cumulative <= self.uniform((*groups.shape[:2], 1))).sum(2, keepdims=True)
        return index == jnp.arange(groups.shape[2])


class GumbelJaxLibrary(JaxLibrary):
    """Samples a category by the Gumbel-max trick, which needs no cumulative sum."""

    def sample_one_hot(self, groups):
        index = (groups - jnp.log(-jnp.log(self.uniform(groups.shape)))).argmax(2, keepdims=True)
        return index == jnp.arange(groups.shape[2])


def build_trainer(workload, rows, divisor, variant):
    """Return a function that trains for one epoch and returns the reconstruction error per row."""
    library_type = GumbelJaxLibrary if "gumbel" in variant else JaxLibrary
    scaled = rows / np.float32(divisor)
    state = jax.tree.map(jnp.asarray, peer_step.make_initial_state(workload, scaled))
    state["bfloat16_weights"] = state["weights"].astype(jnp.bfloat16)
    state["chains"] = jnp.zeros((workload.chain_count, len(state["hidden_bias"])), jnp.bfloat16)
    batches = jnp.asarray(peer_step.pad_columns(scaled)).astype(jnp.bfloat16)
    batches = batches.reshape(workload.batch_count, workload.batch_size, -1)
    key = jax.random.key(0, impl="unsafe_rbg" if "rbg" in variant else "threefry2x32")
    unroll = max(UNROLLED_SWEEPS // workload.sweep_count, 1)

    def update(state, inputs):
        visible, update_key = inputs
        changed = peer_step.compute_update(library_type(update_key), workload, state, visible)
        return state | changed, None

    @functools.partial(jax.jit, donate_argnums=0)
    def run_epoch(state, key, batches):
        keys = jax.random.split(key, workload.batch_count + 1)
        state = state | {"error": jnp.zeros(())}
        return jax.lax.scan(update, state, (batches, keys[1:]), unroll=unroll)[0], keys[0]

    def train_epoch():
        nonlocal state, key
        state, key = run_epoch(state, key, batches)
        return float(state["error"]) / workload.row_count

    return train_epoch

"""One update of an RBM in bfloat16, written once for PyTorch and JAX.

States and a copy of the weights are bfloat16. Master weights and velocities are float32. Both
dimensions are padded for the tensor cores, and a padding unit has a bias that keeps it off.
"""

import numpy as np

ALIGNMENT = 64
PADDING_BIAS = -1e4
OFFSET_RATE = 0.01


def pad_length(length):
    return -(-length // ALIGNMENT) * ALIGNMENT


def make_initial_state(workload, rows):
    """Return the float32 arrays that an update reads, by name. `rows` are scaled to [0, 1]."""
    shape = workload.visible_count, workload.hidden_count
    padding = [(0, pad_length(length) - length) for length in shape]
    weights = workload.init_std * np.random.default_rng(0).standard_normal(shape, np.float32)
    state = {
        "weights": np.pad(weights, padding),
        "visible_bias": np.pad(np.zeros(shape[0]), padding[0], constant_values=PADDING_BIAS),
        "hidden_bias": np.pad(np.zeros(shape[1]), padding[1], constant_values=PADDING_BIAS),
    }
    state |= {f"{name}_velocity": np.zeros_like(values) for name, values in state.items()}
    state["visible_offset"] = np.pad(rows.mean(0), padding[0])
    state["hidden_offset"] = np.pad(np.full(shape[1], 0.5), padding[1])
    state["error"] = np.zeros(())
    return {name: values.astype(np.float32) for name, values in state.items()}


def pad_columns(rows):
    return np.pad(rows, [(0, 0), (0, pad_length(rows.shape[1]) - rows.shape[1])])


def compute_update(library, workload, state, visible):
    """Return the entries of `state` that one batch changes.

    `library` adapts PyTorch or JAX. Besides the entries of `make_initial_state`, `state` holds
    `bfloat16_weights` and the hidden states of the `chains`.
    """
    weights = state["bfloat16_weights"]

    def compute_hidden_means(states):
        return library.sigmoid(library.to_float32(states @ weights) + state["hidden_bias"])

    def compute_visible_logits(states):
        return library.to_float32(states @ weights.T) + state["visible_bias"]

    def sample_bernoulli(means):
        return library.to_bfloat16(library.uniform(means.shape) < means)

    def split_groups(logits):
        return logits[:, : workload.visible_count].reshape(len(logits), -1, workload.category_count)

    def join_groups(groups):
        return library.pad_columns(groups.reshape(len(groups), -1), len(weights))

    def compute_visible_means(states):
        logits = compute_visible_logits(states)
        if workload.category_count:
            return join_groups(library.softmax(split_groups(logits)))
        return library.sigmoid(logits)

    def sample_visible(states):
        if not workload.category_count:
            return sample_bernoulli(compute_visible_means(states))
        groups = split_groups(compute_visible_logits(states))
        return join_groups(library.to_bfloat16(library.sample_one_hot(groups)))

    hidden = compute_hidden_means(visible)
    reconstruction = compute_visible_means(sample_bernoulli(hidden))
    error = ((reconstruction - library.to_float32(visible)) ** 2).sum()
    changed = {"error": state["error"] + error}
    if workload.chain_count:
        chains = state["chains"]
        for _ in range(workload.sweep_count):
            model_visible = sample_visible(chains)
            model_hidden = compute_hidden_means(model_visible)
            chains = sample_bernoulli(model_hidden)
        changed["chains"] = chains
    else:
        model_visible = library.to_bfloat16(reconstruction)
        model_hidden = compute_hidden_means(model_visible)

    both_visible = library.concatenate([model_visible, visible])
    both_hidden = library.concatenate([model_hidden / len(model_hidden), -hidden / len(hidden)])
    model_means = library.to_float32(model_visible).mean(0)
    gradients = {
        "weights": library.to_float32(both_visible.T @ library.to_bfloat16(both_hidden)),
        "visible_bias": model_means - library.to_float32(visible).mean(0),
        "hidden_bias": both_hidden.sum(0),
    }
    changed |= _apply_gradients(workload, state, gradients, hidden)
    return changed | {"bfloat16_weights": library.to_bfloat16(changed["weights"])}


def _apply_gradients(workload, state, gradients, hidden):
    """Return the parameters and velocities after a step of SGD with momentum."""
    changed = {}
    if workload.is_centered:
        visible_offset = state["visible_offset"]
        hidden_offset = (1 - OFFSET_RATE) * state["hidden_offset"] + OFFSET_RATE * hidden.mean(0)
        changed["hidden_offset"] = hidden_offset
        gradients["weights"] -= visible_offset[:, None] * gradients["hidden_bias"]
        gradients["weights"] -= gradients["visible_bias"][:, None] * hidden_offset
    gradients["weights"] += workload.weight_decay * state["weights"]
    for name, gradient in gradients.items():
        velocity = workload.momentum * state[f"{name}_velocity"] + workload.learning_rate * gradient
        changed[f"{name}_velocity"] = velocity
        changed[name] = state[name] - velocity
    if workload.is_centered:
        change = changed["weights_velocity"]
        changed["visible_bias"] += (change * hidden_offset).sum(1)
        changed["hidden_bias"] += (change * visible_offset[:, None]).sum(0)
    return changed

"""The pass from a top layer's hidden units down to the first layer's visible units."""

from collections.abc import Sequence

from ..backends import Array, Draws
from ..model.rbm import RBM
from ..model.untied import Untied


def pass_downward(
    layers: Sequence[RBM | Untied],
    hidden: Array,
    buffers: Sequence[Array] | None = None,
    draws: Sequence[Draws | None] | None = None,
) -> Array:
    """Return the first layer's visible states, given the last layer's `hidden` states.

    `buffers` holds an array for each layer's visible states, with at least as many rows as `hidden`;
    without it they are allocated. A layer passes on its visible means, unless its entry in `draws`
    is not None: then it passes on a sample.
    """
    state = hidden
    for index, layer in reversed(list(enumerate(layers))):
        shape = len(hidden), layer.visible.width
        visible = layer.backend.zeros(shape) if buffers is None else buffers[index][: len(hidden)]
        if draws and draws[index]:
            assert isinstance(layer, RBM)
            layer.v_from_h(state, sample=visible, draws=draws[index])
        else:
            layer.v_from_h(state, mean=visible)
        state = visible
    return state

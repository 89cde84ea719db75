"""How strongly each hidden unit responds to the data.

A unit's importance is the covariance, over the rows, of its total input x and its activation. For a unit
with an energy, this equals the mean of KL(p(h | v) ‖ p(h | v′)) over pairs of rows, in nats. So it does
not depend on the unit's type, on the scale of its states, or on which state is called active.
"""

import numpy as np
from numpy.typing import NDArray

from ..model.layer import Layer
from ..sampling.forward import ForwardPass, Inputs


def compute_importances(layer: Layer, inputs: Inputs) -> NDArray[np.float64]:
    """Return the importance of each hidden unit of a network's first `layer`."""
    backend = layer.backend
    forward = ForwardPass(backend, inputs, [layer])
    sums = np.zeros((3, layer.hidden.width))
    for batch in forward.batches():
        visible = forward.states[0][: len(batch)]
        products = backend.on_host(backend.mult(visible, layer.weights)).astype(float)
        activations = backend.on_host(batch).astype(float)
        sums += [products.sum(0), activations.sum(0), (products * activations).sum(0)]
    mean_products, mean_activations, second_moments = sums / len(inputs.rows)
    return np.asarray(np.maximum(second_moments - mean_products * mean_activations, 0))

"""A layer of an autoencoder: an RBM whose way down has weights of its own."""

from functools import cached_property

from ..backends import Array
from .layer import Layer
from .parameters import Parameter
from .side import Side


class Untied(Layer):
    def _get_layout(self, input_width: int, hidden_width: int) -> list[Parameter]:
        return [
            *super()._get_layout(input_width, hidden_width),
            Parameter("down_weights", (hidden_width, input_width), decays=True),
            Parameter("visible_bias", (input_width,)),
        ]

    @cached_property
    def visible(self) -> Side:
        return Side(self.backend, self.inputs, self.parameters["visible_bias"])

    def v_from_h(self, h: Array, mean: Array) -> None:
        product = self.mult(h, self.parameters["down_weights"], mean)
        self.visible.activate(product, mean, None, None)

    def halves(self) -> tuple[Layer, Layer]:
        """The way up and the way down, as plain layers that share its parameters."""
        own, hidden = self.parameters, self.hidden.blocks
        up = own.part(**{one.name: one.name for one in super()._get_layout(*self.weights.shape)})
        down = own.part(weights="down_weights", hidden_bias="visible_bias")
        encoder = Layer(self.backend, self.inputs, hidden, up, self.data_moments, None, self.origin)
        decoder = Layer(self.backend, hidden, self.inputs, down)
        if self.weight_mask is not None:
            encoder.weight_mask = self.weight_mask
            decoder.weight_mask = self.weight_mask.T
        return encoder, decoder

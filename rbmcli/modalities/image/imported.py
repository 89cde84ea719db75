"""Gives an imported model an image shape."""

import math
from dataclasses import replace

from ...errors import OptionError
from ..model import Model
from ..rows import scale_matching
from ..rows.codec import RowCodec
from .codec import ImageCodec
from .framing import MNIST_FRAMING


def apply_image_shape(model: Model, shape: tuple[int, ...]) -> Model:
    """Return a copy of an imported model whose rows are images of `shape`.

    Raises `OptionError` if the model has another fixed shape, or another number of visible units.
    """
    first_layer = model.layers[0]
    codec = model.get_codec(RowCodec)
    if shape == codec.image_shape and isinstance(codec, ImageCodec):
        return model
    attributes = codec.get_fields(image_shape=shape)
    shape_text = "x".join(map(str, shape))
    if attributes.get("spectrum") is not None:
        raise OptionError(
            f"`shape={shape_text!r}` conflicts with this model of photographs, whose image shape is"
            f" fixed at {codec.image_shape}. Remove `shape`."
        )
    visible_count = len(first_layer.weights)
    if math.prod(shape) != visible_count:
        raise OptionError(
            f"`shape={shape_text!r}` does not fit {visible_count} visible units. Give dimensions"
            f" whose product is {visible_count}."
        )
    if not model.scaling.value_range or (codec.schema and not codec.schema.is_block):
        # The values are not pixels, so the shape serves only for plots.
        return replace(model, codec=type(codec)(**attributes))
    lacks_mnist_framing = shape == (28, 28) and not attributes.get("framing")
    if lacks_mnist_framing and first_layer.input_means().mean() < 0.5:
        attributes["framing"] = MNIST_FRAMING
    if not model.settings:
        attributes["other_scales"] = scale_matching.find_convertible_scales(
            model.scaling.value_range, True, None
        )
    return replace(model, codec=ImageCodec(**attributes))

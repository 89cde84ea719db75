"""Builds an ONNX graph that has one input and one output, both float32 matrices."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import missing_extra
from ..version import __version__

with missing_extra("onnx"):
    import onnx
    from onnx import helper

INPUT_NAME = "rows"

# Old enough for every current runtime.
_IR_VERSION = 8
_OPSET_VERSION = 17


class OnnxGraph:
    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def add_node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return its output's name. Each input is such a name, or a constant."""
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        output = f"value_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def add_cast(self, tensor: str, dtype: type) -> str:
        """Add a conversion to a NumPy type, and return the result's name."""
        return self.add_node("Cast", tensor, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def serialize(
        self, input_width: int, output_name: str, output_width: int, metadata: Mapping[str, Any]
    ) -> bytes:
        """Return the model whose output is the last node's. `metadata` is stored as JSON."""

        def declare_matrix(name: str, width: int) -> Any:
            return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", width])

        self._nodes[-1].output[0] = output_name
        inputs = [declare_matrix(INPUT_NAME, input_width)]
        outputs = [declare_matrix(output_name, output_width)]
        model = helper.make_model(
            helper.make_graph(self._nodes, "rbm", inputs, outputs, self._constants),
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid("", _OPSET_VERSION)],
            producer_name="rbmcli",
            producer_version=__version__,
        )
        helper.set_model_props(model, {name: json.dumps(value) for name, value in metadata.items()})
        return bytes(model.SerializeToString())

    def _add_constant(self, value: Any) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(onnx.numpy_helper.from_array(np.asarray(value), name))
        return name

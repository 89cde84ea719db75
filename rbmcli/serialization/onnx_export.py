"""A model as an ONNX graph, from raw rows to features, class probabilities or predictions."""

import numpy as np

from ..formats.onnx_graph import INPUT_NAME, OnnxGraph
from ..modalities.model import Model
from ..modalities.rows.codec import RowCodec
from ..modalities.rows.models import make_feature_model
from ..model.network import Classifier, Regressor


def serialize_model(model: Model) -> bytes:
    """Return the contents of an .onnx file."""
    model.codec.require_operation("transform", "ONNX export", "Export it as .npz or .mat.")
    model = make_feature_model(model)
    codec = model.get_codec(RowCodec)
    network = model.network
    graph = OnnxGraph()
    rows = graph.add_cast(INPUT_NAME, np.float64)
    output, output_width = codec.add_to_graph(graph, rows, model.layers)

    output_name = "features"
    metadata = {
        "classes": None,
        "columns": codec.schema and codec.schema.labels(),
        "image_shape": codec.image_shape,
    }
    if isinstance(network, Classifier):
        output_name = "probabilities"
        metadata |= {"classes": network.classes}
    elif isinstance(network, Regressor):
        output_name = "predictions"
        metadata |= {"targets": network.targets}
        deviations, means = np.array([network.deviations, network.means], np.float32)
        values = graph.add_node("Add", graph.add_node("Mul", output, deviations), means)
        graph.add_node("Max", values, np.array(network.lower_bounds, np.float32))
    present = {name: value for name, value in metadata.items() if value}
    return graph.serialize(codec.column_count, output_name, output_width, present)

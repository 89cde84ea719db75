"""A model: a codec, a network, its provenance and its training state."""

import logging
from dataclasses import dataclass, field, replace
from itertools import groupby
from numbers import Integral
from typing import Any, NamedTuple, Self

from ..backends import Array, Backend, get_array_device, select_backend
from ..errors import OptionError, UnsupportedOperationError
from ..learn.plan import Record, TrainingState
from ..learn.sample_check import SampleCheck, describe_failure
from ..model.layer import Layer
from ..model.network import Autoencoder, Classifier, Network, Stack
from ..model.rbm import RBM
from ..model.scaling import Scaling
from ..model.units import Block
from .array_arguments import convert_parameters
from .codec import Codec
from .layer_methods import LayerMethods

_log = logging.getLogger(__name__)


class Provenance(NamedTuple):
    """How the network was trained, ready for JSON. An imported network has empty dictionaries."""

    settings: dict[str, Any]
    trained_on: dict[str, Any]
    """A description of the training data."""
    pretraining_epochs: int | None = None
    """The number of history records that precede fine-tuning, or None if it was not fine-tuned."""


@dataclass(repr=False)
class Model(LayerMethods):
    """A network, together with the codec that converts a user's data to its visible units."""

    codec: Codec
    network: Network[Any]
    provenance: Provenance = field(default_factory=lambda: Provenance({}, {}))
    training: TrainingState = field(default_factory=TrainingState)

    @property
    def layers(self) -> list[Any]:
        """The network's layers, starting at the input."""
        return self.network.layers

    @property
    def scaling(self) -> Scaling:
        """The map from the data's values to the visible units."""
        return self.codec.scaling

    @property
    def history(self) -> list[Record]:
        """The metrics of each epoch of pre-training, followed by those of fine-tuning."""
        return self.training.history

    @property
    def stage_histories(self) -> tuple[list[Record], list[Record]]:
        """The history of pre-training, and the history of fine-tuning."""
        record_count = self.provenance.pretraining_epochs
        if record_count is None:
            return self.history, []
        return self.history[:record_count], self.history[record_count:]

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that the model was trained with. "layers" has those chosen for each layer."""
        settings = dict(self.provenance.settings)
        if self.training.layers:
            settings["layers"] = [layer._asdict() for layer in self.training.layers]
        return settings

    @property
    def sample_check(self) -> SampleCheck | None:
        """The outcome of comparing samples with the training rows, if training ended with that."""
        return self.history[-1].get("sample_check") if self.history else None

    @property
    def cluster_weights(self) -> str:
        """Whose cluster weights samples should have: "model" or "data"."""
        return self.sample_check["cluster_weights"] if self.sample_check else "model"

    @property
    def is_finished(self) -> bool:
        """Whether the model is complete, as opposed to a checkpoint of an unfinished run."""
        return not self.training.checkpoint or self.training.checkpoint.finished

    def get_parameters(self, *, layer: int = 1) -> dict[str, Array]:
        """Return copies of a layer's parameters, under their names in the model file.

        Parameters
        ----------
        layer : int, default 1
            The layer, numbered from 1 at the data.

        Returns
        -------
        dict of float32 arrays
            "weights" has shape (visible columns, hidden units), with a row for each state of a
            categorical unit. An RBM also has "visible_bias", "hidden_bias" and any parameters of its
            units, such as "hidden_block_0_gamma". They are CuPy arrays if the model is on a GPU.

        Examples
        --------
        >>> list(rbmcli.build_model(np.zeros((3, 2))).get_parameters())
        ['weights', 'visible_bias', 'hidden_bias']
        """
        parameters = self._get_layer(layer).parameters
        backend = parameters.backend
        copies = {
            name: backend.allocate_result(values.shape) for name, values in parameters.items()
        }
        for name, values in parameters.items():
            backend.write(copies[name], values)
        return copies

    def set_parameters(self, *, layer: int = 1, **parameters: Array) -> None:
        """Copy new values into some of a layer's parameters. If any is invalid, none changes.

        The model then forgets what was true only of the old values: its checkpoint, its sample
        check, and the clusters from which chains start in this layer and those above it.

        Parameters
        ----------
        layer : int, default 1
            The layer, numbered from 1 at the data.
        **parameters : arrays of any real dtype
            They have the names and shapes of `get_parameters`. A CuPy array moves the model to its
            GPU, where it stays.

        Examples
        --------
        >>> model = rbmcli.build_model(np.zeros((3, 2)))
        >>> model.set_parameters(hidden_bias=[1, 2])
        >>> model.get_parameters()["hidden_bias"]
        array([1., 2.], dtype=float32)
        """
        arrays = convert_parameters(self._get_layer(layer), parameters)
        if not arrays:
            return
        gpus = set(map(get_array_device, arrays.values())) - {"cpu"}
        if len(gpus) > 1:
            raise OptionError(
                f"The parameters must be on one GPU, not {' and '.join(sorted(gpus))}."
            )
        self.network.backend.wait_for_caller()
        if gpus - {self.network.backend.device}:
            self.network = self.network.copy_to(select_backend(gpus.pop()))
            self.network.backend.wait_for_caller()
        for name, values in arrays.items():
            self.layers[layer - 1].parameters[name] = values
        self._discard_derived_state(layer)

    def get_codec[CodecType](self, codec_type: type[CodecType]) -> CodecType:
        """Return the codec, or raise `UnsupportedOperationError` if it is not of this type."""
        if not isinstance(self.codec, codec_type):
            raise UnsupportedOperationError(
                f"This call is not supported for a model of {self.codec.data_name}. Name another model."
            )
        return self.codec

    def get_stack(self, action: str) -> Stack:
        """Return the network if it is a stack of RBMs, or raise `UnsupportedOperationError`.

        `action` completes "A classifier cannot ..." in the message.
        """
        if isinstance(self.network, Stack):
            return self.network
        kind = self.network.kind
        article = "An" if kind.startswith("a") else "A"
        raise UnsupportedOperationError(
            f"{article} {kind} cannot {action}: fine-tuning keeps only the parameters that its task"
            " needs. Name the model that it was fine-tuned from with `model`."
        )

    def get_decodable_network(self, action: str, layer: int | None = None) -> Network[Any]:
        """Return the network if it can decode the features of `layer`, by default the top one.

        A stack decodes from any layer, and an autoencoder only from its top. Any other network raises
        `UnsupportedOperationError`, in whose message `action` completes "A classifier cannot ...".
        """
        if not isinstance(self.network, Autoencoder):
            return self.get_stack(action)
        if len(self.network.up_to(layer)) < len(self.layers):
            raise OptionError(
                f"An autoencoder decodes only from its top layer, not from `layer={layer}`. Remove"
                " `layer`."
            )
        return self.network

    def get_classifier(self, cause: str = "This model is not a classifier") -> Classifier:
        """Return the network if it is a classifier, or raise `UnsupportedOperationError`.

        `cause` is the first sentence of the message.
        """
        if isinstance(self.network, Classifier):
            return self.network
        raise UnsupportedOperationError(
            f"{cause}. Make one with `rbmcli.finetune`, and name it with `model`."
        )

    def warn_if_samples_failed(self) -> None:
        """Log a warning with the failed checks and the next step, if `sample_check` has any."""
        if self.sample_check and self.sample_check["failed"]:
            _log.warning(describe_failure(self.sample_check))

    def copy_to(self, backend: Backend) -> Self:
        """Return a copy on `backend` that can be trained without changing this model."""
        training = replace(self.training, history=[*self.history], layers=[*self.training.layers])
        return replace(self, network=self.network.copy_to(backend), training=training)

    def get_metadata(self) -> dict[str, Any]:
        """Return the result of `rbmcli.info`: the model's structure and training, ready for JSON."""
        layers = [
            {
                "visible": _describe_units(layer.inputs),
                "hidden": _describe_units(layer.hidden.blocks),
            }
            for layer in self.layers
        ]
        parameter_count = sum(
            values.size for layer in self.layers for values in layer.parameters.values()
        )
        trained_on = dict(self.provenance.trained_on)
        trained_on.pop("valid_rows", None)  # a long, encoded mask
        return {
            "layers": layers,
            "parameters": parameter_count,
            **self.codec.get_metadata(),
            "network": self.network.kind,
            "classes": getattr(self.network, "classes", list(self.codec.modeled_classes) or None),
            "targets": getattr(self.network, "targets", None),
            "finished": self.is_finished,
            "sample_check": self.sample_check,
            "trained_on": trained_on,
            "settings": self.settings,
            "history": self.history,
        }

    def _get_layer(self, number: int) -> Layer:
        self.codec.require_operation("transform", "Access to a layer", "Name another model.")
        layers: list[Layer] = self.layers
        if not (isinstance(number, Integral) and 1 <= number <= len(layers)):
            raise OptionError(
                f"`layer` must be from 1 to {len(layers)} for this model, not {number!r}."
            )
        return layers[number - 1]

    def _get_rbm(self, layer: int, action: str) -> RBM:
        self._get_layer(layer)
        return self.get_stack(action).layers[layer - 1]

    def _discard_derived_state(self, layer: int) -> None:
        """Drop what describes the earlier parameters of `layer`. Copies may share the records."""
        for affected_layer in self.layers[layer - 1 :]:
            affected_layer.mixture = None
        history = self.history
        if self.sample_check:
            last_record = {
                key: value for key, value in history[-1].items() if key != "sample_check"
            }
            history = [*history[:-1], last_record]
        self.training = replace(self.training, history=history, checkpoint=None)
        if trained_on := self.provenance.trained_on:
            self.provenance = self.provenance._replace(trained_on=trained_on | {"modified": True})

    def __repr__(self) -> str:
        lines = [f"<Model: {self.codec.kind} {self.network.kind}; {self.codec.describe()}"]
        for layer in self.get_metadata()["layers"]:
            lines.append(f"  {layer['visible']} -> {layer['hidden']}")
        if source := self.provenance.trained_on.get("source"):
            lines.append(f"  trained on {source}, for {len(self.history)} epochs in all")
        return "\n".join(lines) + ">"


def _describe_units(blocks: tuple[Block, ...]) -> str:
    """Return a summary such as "3 bernoulli + 2 categorical (of 3 to 5)"."""
    descriptions = []
    for unit_name, group in groupby(blocks, lambda block: block.unit.name):
        unit_sizes = [unit.size for unit, width in group for _ in range(width // unit.size)]
        description = f"{len(unit_sizes)} {unit_name}"
        min_size = min(unit_sizes)
        max_size = max(unit_sizes)
        if min_size < max_size:
            description += f" (of {min_size} to {max_size})"
        elif max_size > 1:
            description += f" (of {max_size})"
        descriptions.append(description)
    return " + ".join(descriptions)

"""Our trainers on a given backend, an epoch at a time."""

from unittest import mock

from rbmcli.backends import Team
from rbmcli.learn import recipes
from rbmcli.learn.finetune import finetune
from rbmcli.learn.plan import TrainingState
from rbmcli.learn.pretrain import Pretraining
from rbmcli.modalities import registry
from rbmcli.modalities.rows.tasks import ClassificationTask
from rbmcli.model.network import Stack
from rbmcli.options.training import FineTuning, Settings
from rbmcli.settings import apply_defaults, parse_settings


def epochs(backend, dataset, preset=None, **options):
    """An iterator that trains one more epoch for each record that is taken from it."""
    settings = _endless(Settings, preset, options)
    codec = registry.fit_codec(dataset, settings)
    profile = recipes.Profile(codec.default_hyperparameters, len(dataset), codec.blocks)
    plan, inputs = recipes.pretraining(settings, profile), codec.make_inputs(dataset)
    return _records(Pretraining(backend, Team(), Stack([]), TrainingState(), plan, profile, inputs))


def count_launches(backend, dataset, preset=None, **options):
    """Return the number of launches in one captured training step on a GPU."""
    graphs, capture = [], backend.capture
    with mock.patch.object(
        backend, "capture", lambda step: graphs.append(capture(step)) or graphs[-1]
    ):
        next(epochs(backend, dataset, preset, **options))
    return graphs[0].launch_count


def fine_tuning_epochs(backend, model, dataset, **options):
    codec, task = model.codec, ClassificationTask(dataset, dataset, None)
    profile = recipes.Profile(codec.default_hyperparameters, len(dataset), codec.blocks)
    settings = _endless(FineTuning, None, options | {"task": task.name})
    invariances = recipes.Invariances(to_dropout=True)
    plan = recipes.fine_tuning(settings, profile, model.layers[0].hidden_unit, invariances)
    classifier = task.build_network(model.network, plan, backend, 0)
    inputs = task.make_inputs(codec, dataset)
    make_augmenter = codec.select_augmenter(plan.shift, plan.flip)
    return _records(finetune(classifier, TrainingState(), plan, Team(), make_augmenter, inputs))


def _endless(kind, preset, options):
    return apply_defaults(kind, parse_settings(kind, preset, {"epochs": 1000} | options))


def _records(ticks):
    return (tick.record for tick in ticks if tick.record)

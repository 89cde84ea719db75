"""A replacement for scikit-learn's `BernoulliRBM`."""

import math
import operator
import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_array, check_is_fitted

from ..api.jobs import ModelLike, open_model
from ..backends import TUNED_CPU_PAYS_FROM, Backend, Draws, NumpyBackend, select_backend
from ..data import sparse
from ..errors import UnsupportedOperationError
from ..learn import recipes
from ..learn.loop import total_work
from ..learn.online import OnlineTrainer, Trainer
from ..learn.plan import Checkpoint, Plan
from ..measure.pseudo_likelihood import binary_estimate
from ..measure.reconstruction import decoded
from ..modalities.building import build_model
from ..modalities.compute import get_compute_options
from ..modalities.model import Model
from ..modalities.rows.codec import RowCodec
from ..model import rbm as maths
from ..model.parameters import Parameters
from ..model.units import UNITS, Block, names_for, needs_categories
from ..options.training import Settings
from ..rows import Rows, chunks, fits_in_memory, spread_sample
from ..sampling.forward import ForwardPass, Inputs
from ..settings import apply_defaults, parse_settings
from .conversion import add_column_names
from .gibbs import CapturedSweep
from .inputs import FLOATS, as_rows, checked, next_seed

_COST_OF_A_CELL = 12  # to make dense and scan, in multiplications of SciPy's sparse product
_ROWS_CHECKED, _SATURATING = 50, 7
_ENDLESS = 2**31 - 1
_ATTRIBUTES = ("components_", "intercept_visible_", "intercept_hidden_", "h_samples_")
_WORK_PER_DRAW = 1e5


class RBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A restricted Boltzmann machine. With the defaults it trains as `BernoulliRBM` does.

    The parameters after `random_state` are extra, and mean what they do in `rbmcli.Settings`.
    Input is used as it is: scale it first.
    """

    components_: NDArray[Any]
    _online: OnlineTrainer | None = None
    _served: tuple[Any, Any] = (None, None), ()
    _pickled_optimiser: Checkpoint | None = None

    def __init__(
        self,
        n_components: int = 256,
        *,
        learning_rate: float = 0.1,
        batch_size: int = 10,
        n_iter: int = 10,
        verbose: int = 0,
        random_state: Any = None,
        visible_units: str = "bernoulli",
        hidden_units: str = "bernoulli",
        algorithm: str = "pcd",
        k: int = 1,
        optimizer: str = "sgd",
        schedule: str = "constant",
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        center: bool = False,
        shuffle: bool = False,
        device: str = "auto",
        threads: int | None = None,
        precision: str = "bfloat16",
    ) -> None:
        self.n_components = n_components
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.n_iter = n_iter
        self.verbose = verbose
        self.random_state = random_state
        self.visible_units = visible_units
        self.hidden_units = hidden_units
        self.algorithm = algorithm
        self.k = k
        self.optimizer = optimizer
        self.schedule = schedule
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.center = center
        self.shuffle = shuffle
        self.device = device
        self.threads = threads
        self.precision = precision

    def fit(self, X: Any, y: Any = None) -> Self:
        x = as_rows(checked(self, X, reset=True))
        self._start(x)
        if not self.n_iter:
            return self
        plan = self._plan(self.n_iter, self.batch_size, seed=next_seed(self.random_state_))
        work = total_work(plan, len(x), self.components_.size)
        backend = select_backend(self.device, work, self.threads, self.precision)
        trainer = Trainer(self._machine().copy_to(backend), self.h_samples_, x, plan)
        for tick in trainer.ticks:
            if self.verbose and tick.record:
                self._publish(trainer, x.dtype)
                score, seconds = self.score_samples(x).mean(), tick.record["seconds"]
                print(f"[RBM] epoch {tick.epoch}: pseudo-likelihood {score:.2f}, {seconds:.2f} s")
            if tick.done == 1:  # all that would follow is a checkpoint
                break
        self._publish(trainer, x.dtype)
        self._warn_if_saturated(spread_sample(x, _ROWS_CHECKED))
        return self

    def _warn_if_saturated(self, x: NDArray[Any]) -> None:
        """Input far outside 0 to 1 drives each unit fully on or off, and the same way for every row."""
        if self.hidden_units == "bernoulli" and len(x) > 1 and np.abs(x).max() > 1:
            inputs = x @ self.components_.T + self.intercept_hidden_
            if np.mean(np.abs(inputs) > _SATURATING) > 0.95:
                warnings.warn(
                    f"The input runs from {x.min():g} to {x.max():g}, which saturates the hidden"
                    " units, so the features say little. Scale it to 0-1, as MinMaxScaler does.",
                    stacklevel=3,
                )

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """One update, with all of X as its batch. The learning rate is constant."""
        is_first = not hasattr(self, "n_features_in_")
        x = as_rows(checked(self, X, reset=is_first))[:]
        if is_first:
            assigned = {name: vars(self)[name] for name in _ATTRIBUTES if name in vars(self)}
            self._start(x)
            self.__dict__.update(assigned)
        rule = self.components_.shape, [vars(self)[name] for name in _PARAMETERS]
        key, trainer = (x.shape, rule), self._online
        # It serves while the batch's shape, the parameters and the published arrays stay the same.
        old_key, published = self._served
        if not (trainer and key == old_key and all(map(operator.is_, published, self._arrays))):
            seed = next_seed(self.random_state_)
            plan = self._plan(_ENDLESS, len(x), schedule="constant", seed=seed)
            flop_count = plan.work_per_step(self.components_.size)
            rbm = self._machine().copy_to(self._tuned_backend(self.device, flop_count))
            past = self._optimiser_state() if old_key[1] == rule else None
            trainer = OnlineTrainer(rbm, self.h_samples_, x, plan, past)
        elif trainer.rbm.backend.device != "cpu":  # the attributes are copies, and may have changed
            trainer.load_state(self._machine(), self.h_samples_)
        trainer.update(x)
        self._publish(trainer, np.dtype(np.float32))
        self._online, self._served = trainer, (key, self._arrays)
        return self

    def transform(self, X: Any) -> NDArray[Any]:
        """The hidden activations."""
        x = checked(self, X)
        rbm = self._machine_for(x)
        dense_cost = _COST_OF_A_CELL * math.prod(x.shape)
        if not isinstance(x, np.ndarray) and x.nnz * rbm.hidden.width <= dense_cost:
            product = rbm.backend.array(sparse.product(x, self.components_.T, self.threads))
        elif isinstance(x, np.ndarray) and isinstance(rbm.backend, NumpyBackend):
            product = x @ rbm.weights  # too little work to repay batches
        else:
            features = ForwardPass(rbm.backend, Inputs(as_rows(x)), [rbm]).activations()
            return features.astype(x.dtype, copy=False)
        rbm.hidden.activate(product, product, None, None)
        return rbm.backend.on_host(product).astype(x.dtype, copy=False)

    def inverse_transform(self, X: Any) -> NDArray[Any]:
        """The visible means that these hidden activations give."""
        check_is_fitted(self)
        h = check_array(X, dtype=FLOATS)
        if h.shape[1] != len(self.components_):
            raise ValueError(
                f"X has {h.shape[1]} features, and there are {len(self.components_)} units."
            )
        return np.concatenate(list(decoded([self._machine_for(h)], h)), dtype=h.dtype)

    def gibbs(self, v: Any) -> NDArray[Any]:
        """One sweep from `v`, with fresh draws at each call."""
        is_one_row = np.ndim(v) == 1
        x = as_rows(checked(self, np.atleast_2d(v) if is_one_row else v))[:]
        if not hasattr(self, "random_state_"):
            self.random_state_ = check_random_state(self.random_state)
        attributes = self._arrays[:3]
        key = len(x), self.visible_units, self.hidden_units, self.device, self.threads
        sweep = self.__dict__.pop("_sweep", None)  # so that no other thread uses its buffers
        if not (sweep and sweep.serves(attributes, key)):
            backend = self._tuned_backend(self.device, 4.0 * len(x) * self.components_.size)
            sweep = CapturedSweep(self._machine(backend), attributes, len(x), key)
        result = np.empty(x.shape, bool if UNITS[self.visible_units].is_binary else x.dtype)
        sweep(x, next_seed(self.random_state_), result)
        if fits_in_memory(16 * x.size):
            self._sweep = sweep
        return result[0] if is_one_row else result

    def score_samples(self, X: Any) -> NDArray[np.float64]:
        """Each row's pseudo-likelihood; with Gaussian visible units, its negative free energy.

        Past 32 columns it is estimated from one flipped column, which the row's own values pick.
        """
        x = as_rows(checked(self, X))
        rbm = self._machine_for(x, "float32")
        if not rbm.hidden_unit.has_energy:
            raise ValueError("NReLU units have no energy, so there is no score.")
        if not rbm.inputs[0].unit.is_binary:
            return -np.concatenate([rbm.free_energy(rbm.backend.array(some)) for some in chunks(x)])
        return binary_estimate(rbm, x)

    def to_model(self) -> Model:
        """Return a copy of the fitted RBM as a `rbmcli.Model`, which takes unscaled input too."""
        check_is_fitted(self)
        model = build_model(
            self.components_.T,
            self.intercept_visible_,
            self.intercept_hidden_,
            visible_units=self.visible_units,
            hidden_units=self.hidden_units,
        )
        return add_column_names(model, self)

    @classmethod
    def from_model(cls, model: ModelLike, **parameters: Any) -> Self:
        """Return a fitted estimator with a copy of the parameters of `model`, a `Model` or a path.

        It takes the model's visible units, so it warns if the model scales its data. `parameters` go
        to the constructor, and apply to any further `partial_fit`.
        """
        opened_model = open_model(model, "transform")
        rbm, *upper_layers = opened_model.get_stack("become an RBM estimator").layers
        units = [unit for unit, _ in rbm.inputs + rbm.hidden.blocks]
        if (
            upper_layers
            or len(units) > 2
            or any(unit.parameters or unit.size > 1 for unit in units)
        ):
            raise UnsupportedOperationError(
                "RBM needs a model of one layer, with one type of Bernoulli, Gaussian or NReLU unit"
                " on each side. Use RBMTransformer.from_model, which takes any stack."
            )
        codec = opened_model.get_codec(RowCodec)
        is_scaled = codec.scaling.binarize or not codec.scaling.is_identity
        if is_scaled or codec.column_count != codec.unit_count:
            warnings.warn(
                f"The model preprocesses its data ({codec.describe()}), and RBM does not. Give it"
                " the visible units, or use RBMTransformer.from_model.",
                stacklevel=2,
            )
        if rbm.weight_mask is not None:
            warnings.warn(
                "RBM ignores the model's `weight_mask`, so `partial_fit` would train the masked"
                " weights. To keep them at zero, pass the model to `rbmcli.train` as `init`.",
                stacklevel=2,
            )
        estimator = cls(
            rbm.hidden.width, visible_units=units[0].name, hidden_units=units[1].name, **parameters
        )
        estimator.n_features_in_ = rbm.visible.width
        schema = codec.schema
        if schema and schema.header and len(schema.columns) == rbm.visible.width:
            names = [column.name for column in schema.columns]
            estimator.feature_names_in_ = np.array(names, object)
        estimator.random_state_ = check_random_state(estimator.random_state)
        estimator.components_ = rbm.backend.to_numpy(rbm.weights).T
        estimator.intercept_visible_ = rbm.backend.to_numpy(rbm.visible.bias)
        estimator.intercept_hidden_ = rbm.backend.to_numpy(rbm.hidden.bias)
        estimator.h_samples_ = np.zeros((estimator.batch_size, rbm.hidden.width), np.float32)
        return estimator

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    @property
    def _arrays(self) -> tuple[Any, ...]:
        return tuple(map(vars(self).get, _ATTRIBUTES))

    def _optimiser_state(self) -> Checkpoint | None:
        return self._online.checkpoint() if self._online else self._pickled_optimiser

    def __getstate__(self) -> dict[str, Any]:
        captured = {"_online": None, "_served": (self._served[0], ()), "_sweep": None}
        return {**super().__getstate__(), **captured, "_pickled_optimiser": self._optimiser_state()}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _start(self, x: Rows) -> None:
        self._plan(max(self.n_iter, 1), self.batch_size)  # checks the parameters
        get_compute_options(vars(self))
        self._online = self._pickled_optimiser = None
        self.random_state_ = check_random_state(self.random_state)
        # A toy model takes NumPy, and so waits for no compiler.
        backend = select_backend(
            "cpu", _WORK_PER_DRAW * x.shape[1] * self.n_components, self.threads
        )
        draws = Draws.of(next_seed(self.random_state_))
        weights = backend.gaussian(backend.zeros((x.shape[1], self.n_components)), draws, 0, 0.01)
        self.components_ = weights.T.astype(x.dtype, copy=False)
        self.intercept_hidden_ = np.zeros(self.n_components, x.dtype)
        self.intercept_visible_ = np.zeros(x.shape[1], x.dtype)
        self.h_samples_ = np.zeros((self.batch_size, self.n_components), x.dtype)

    def _plan(self, epochs: int, batch_size: int, **more: Any) -> Plan:
        plain = (name for name in names_for("visible") if not UNITS[name].parameters)
        usable = [name for name in plain if not needs_categories(name)]
        if self.visible_units not in usable:
            raise ValueError(f"visible_units must be one of {usable}, not {self.visible_units!r}.")
        usable = [name for name in names_for("hidden") if not UNITS[name].parameters]
        if self.hidden_units not in usable:
            raise ValueError(f"hidden_units must be one of {usable}, not {self.hidden_units!r}.")
        check_scalar(self.n_components, "n_components", Integral, min_val=1)
        check_scalar(self.n_iter, "n_iter", Integral, min_val=0)
        sizes = {"hidden": self.n_components, "epochs": epochs, "batch_size": batch_size}
        options = vars(self) | sizes | more
        if self.algorithm != "cd":
            options["chains"] = self.batch_size
        options["sample_visible"] = self.algorithm != "cd"
        plan = Plan.of(apply_defaults(Settings, parse_settings(Settings, None, options)))
        return recipes.checked(plan, not UNITS[self.visible_units].is_discrete)

    def _publish(self, trainer: Trainer, dtype: np.dtype[Any]) -> None:
        """In float32 on the CPU, the attributes are the trainer's own arrays."""
        weights, self.intercept_visible_, self.intercept_hidden_, self.h_samples_ = (
            trainer.rbm.backend.on_host(array).astype(dtype, copy=False)
            for array in (*trainer.rbm.parameters.values(), trainer.chains)
        )
        self.components_ = weights.T

    def _machine(self, backend: Backend | None = None) -> maths.RBM:
        """Borrowed from the public attributes each time, because callers may assign to them."""
        backend, (hidden, visible) = backend or NumpyBackend(), self.components_.shape
        arrays = {"weights": self.components_.T, "visible_bias": self.intercept_visible_}
        parameters = Parameters.borrowed(backend, arrays | {"hidden_bias": self.intercept_hidden_})
        inputs = [Block(UNITS[self.visible_units](), visible)]
        return maths.RBM(backend, inputs, [Block(UNITS[self.hidden_units](), hidden)], parameters)

    def _tuned_backend(self, device: str, work: float) -> Backend:
        """Never plain NumPy: beside importing scikit-learn, loading the kernels is quick."""
        return select_backend(device, max(work, TUNED_CPU_PAYS_FROM), self.threads, self.precision)

    def _machine_for(self, x: Rows, precision: str | None = None) -> maths.RBM:
        work = 2.0 * x.shape[0] * self.components_.size
        backend = select_backend(self.device, work, self.threads, precision or self.precision)
        is_plain = isinstance(backend, NumpyBackend)
        return self._machine(NumpyBackend(x.dtype) if is_plain else backend)


_PARAMETERS = sorted({*RBM._get_param_names()} - {"random_state", "verbose", "n_iter"})

"""The methods of `Model` that compute with one RBM's states. docs/model-object.md is their guide."""

from abc import ABC, abstractmethod
from typing import Unpack

from ..backends import Array
from ..model.rbm import RBM
from ..options.compute import Compute
from ..sampling import programs
from .layer_calls import Seed, apply_program, require_energy, run_gibbs_chains


class LayerMethods(ABC):
    """Free energies, conditional distributions and Gibbs chains of any layer of a stack."""

    @abstractmethod
    def _get_rbm(self, layer: int, action: str) -> RBM:
        """Return the RBM with the number `layer`. `action` completes "A classifier cannot ..."."""

    def compute_free_energy(
        self, visible: Array, *, layer: int = 1, **options: Unpack[Compute]
    ) -> Array:
        """Return F(v) = -log Σₕ exp(-E(v, h)), so that log p(v) = -F(v) - log Z.

        Parameters
        ----------
        visible : array of shape (..., visible columns)
            States of the visible units, after any scaling, with categories one-hot. It may be a
            NumPy or a CuPy array, of any real dtype.
        layer : int, default 1
            The RBM of a stack, numbered from 1 at the data.
        **options
            `device`, `threads` and `precision`, as for `rbmcli.transform`.

        Returns
        -------
        array of shape (...)
            Float32, on the device of `visible`.

        Raises
        ------
        UnsupportedOperationError
            If the hidden units have no energy, or the model is not a stack of RBMs.

        Examples
        --------
        >>> model = rbmcli.build_model(np.zeros((3, 1)), visible_bias=[1, 0, 0])
        >>> model.compute_free_energy([[0, 0, 0], [1, 0, 0]]).round(3)
        array([-0.693, -1.693], dtype=float32)
        """
        rbm = self._get_rbm(layer, "compute free energies")
        require_energy(rbm, "A free energy")
        return apply_program(programs.FreeEnergies, rbm, visible, options)

    def compute_hidden_means(
        self, visible: Array, *, layer: int = 1, **options: Unpack[Compute]
    ) -> Array:
        """Return E[h | v], which for a binary unit is the probability of 1.

        An NReLU unit gives its activation, max(0, x).

        Parameters
        ----------
        visible : array of shape (..., visible columns)
            States or means of the visible units, after any scaling, with categories one-hot. It may
            be a NumPy or a CuPy array, of any real dtype.
        layer : int, default 1
            The RBM of a stack, numbered from 1 at the data.
        **options
            `device`, `threads` and `precision`, as for `rbmcli.transform`.

        Returns
        -------
        array of shape (..., hidden units)
            Float32, on the device of `visible`.

        Examples
        --------
        >>> rbmcli.build_model([[2.0], [-2.0]]).compute_hidden_means([[1, 0], [1, 1]]).round(2)
        array([[0.88],
               [0.5 ]], dtype=float32)
        """
        rbm = self._get_rbm(layer, "compute conditional means")
        return apply_program(programs.HiddenMeans, rbm, visible, options)

    def compute_visible_means(
        self, hidden: Array, *, layer: int = 1, **options: Unpack[Compute]
    ) -> Array:
        """Return E[v | h], which for a categorical unit is the probability of each state.

        Parameters
        ----------
        hidden : array of shape (..., hidden units)
            States or means of the hidden units. It may be a NumPy or a CuPy array, of any real dtype.
        layer : int, default 1
            The RBM of a stack, numbered from 1 at the data.
        **options
            `device`, `threads` and `precision`, as for `rbmcli.transform`.

        Returns
        -------
        array of shape (..., visible columns)
            Float32, on the device of `hidden`. The model's scaling is not undone.

        Examples
        --------
        >>> rbmcli.build_model([[2.0], [-2.0]]).compute_visible_means([1]).round(2)
        array([0.88, 0.12], dtype=float32)
        """
        rbm = self._get_rbm(layer, "compute conditional means")
        return apply_program(programs.VisibleMeans, rbm, hidden, options)

    def sample_hidden(
        self, visible: Array, *, seed: Seed = None, layer: int = 1, **options: Unpack[Compute]
    ) -> Array:
        """Return a sample of p(h | v) for each row.

        Parameters
        ----------
        visible : array of shape (..., visible columns)
            States or means of the visible units, after any scaling, with categories one-hot. It may
            be a NumPy or a CuPy array, of any real dtype.
        seed : None, int or numpy.random.Generator, default None
            None gives new random numbers at each call, and an integer always gives the same ones. A
            generator advances, so it makes a loop of calls reproducible.
        layer : int, default 1
            The RBM of a stack, numbered from 1 at the data.
        **options
            `device`, `threads` and `precision`, as for `rbmcli.transform`.

        Returns
        -------
        array of shape (..., hidden units)
            Float32, on the device of `visible`.

        Examples
        --------
        >>> rbmcli.build_model([[30.0, -30.0]]).sample_hidden([[1]], seed=0)
        array([[1., 0.]], dtype=float32)
        """
        rbm = self._get_rbm(layer, "sample")
        return apply_program(programs.HiddenSamples, rbm, visible, options, seed)

    def sample_visible(
        self, hidden: Array, *, seed: Seed = None, layer: int = 1, **options: Unpack[Compute]
    ) -> Array:
        """Return a sample of p(v | h) for each row.

        Parameters
        ----------
        hidden : array of shape (..., hidden units)
            States or means of the hidden units. It may be a NumPy or a CuPy array, of any real dtype.
        seed : None, int or numpy.random.Generator, default None
            None gives new random numbers at each call, and an integer always gives the same ones. A
            generator advances, so it makes a loop of calls reproducible.
        layer : int, default 1
            The RBM of a stack, numbered from 1 at the data.
        **options
            `device`, `threads` and `precision`, as for `rbmcli.transform`.

        Returns
        -------
        array of shape (..., visible columns)
            Float32, on the device of `hidden`. Categories are one-hot, and scaling is not undone.

        Examples
        --------
        >>> rbmcli.build_model([[30.0], [-30.0]]).sample_visible([[1]], seed=0)
        array([[1., 0.]], dtype=float32)
        """
        rbm = self._get_rbm(layer, "sample")
        return apply_program(programs.VisibleSamples, rbm, hidden, options, seed)

    def run_gibbs(
        self,
        visible: Array,
        sweep_count: int = 1,
        *,
        clamp_mask: Array = None,
        inverse_temperature: float = 1.0,
        seed: Seed = None,
        layer: int = 1,
        **options: Unpack[Compute],
    ) -> Array:
        """Run a Gibbs chain from each row, and return its last visible state.

        A sweep samples h given v, and then v given h. The chains make no other moves, so unlike
        `rbmcli.sample` they may stay in the mode in which they start.

        Parameters
        ----------
        visible : array of shape (..., visible columns)
            The initial states, after any scaling, with categories one-hot. It may be a NumPy or a
            CuPy array, of any real dtype, and is not changed.
        sweep_count : int, default 1
            The number of sweeps.
        clamp_mask : boolean array of shape (visible columns,) or that of `visible`, optional
            True for the cells that keep their initial values. It marks all the columns of a
            categorical unit, or none.
        inverse_temperature : float, default 1.0
            The β of the stationary distribution, which is proportional to exp(-β·E(v, h)). It may be
            0 if every unit is discrete.
        seed : None, int or numpy.random.Generator, default None
            None gives new random numbers at each call, and an integer always gives the same ones. A
            generator advances, so it makes a loop of calls reproducible.
        layer : int, default 1
            The RBM of a stack, numbered from 1 at the data.
        **options
            `device`, `threads` and `precision`, as for `rbmcli.sample`.

        Returns
        -------
        array with the shape of `visible`
            Float32, on the device of `visible`.

        Examples
        --------
        >>> model = rbmcli.build_model(np.zeros((2, 1)), visible_bias=[30, 30])
        >>> model.run_gibbs([[0, 0]], 10, clamp_mask=[True, False], seed=0)
        array([[0., 1.]], dtype=float32)
        """
        return run_gibbs_chains(
            self._get_rbm(layer, "sample"),
            visible,
            options,
            sweep_count=sweep_count,
            clamp_mask=clamp_mask,
            inverse_temperature=inverse_temperature,
            seed=seed,
        )

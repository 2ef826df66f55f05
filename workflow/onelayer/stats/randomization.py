"""The relabellings that a design allows, and the nuisance terms that every test removes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import legvander
from scipy.sparse import csr_array
from scipy.special import gammaln

from onelayer.core.targets import RegressionTarget, standardize_columns
from onelayer.core.trials import Trials
from onelayer.model_selection import block_design
from onelayer.utils.typing import Array

MAX_Z_SCORE = 3.0  # standard deviations, so that a few outliers cannot decide a test
MIN_UNITS_FOR_TRENDS = 20  # with fewer, a trend costs too large a share of the degrees of freedom
TREND_DEGREE_PER_ROOT_UNIT = 0.25  # degree 1 at 20 units, 4 at 200 and 8 at 1,000
MAX_TREND_DEGREE = 8
MIN_UNIT_TIME_SPREAD = 0.7  # of the trials'. Units that each span the time average a drift out.
MIN_AUTOCORRELATION_Z = 2.0  # a numeric target is prewhitened above this lag-1 z-score
RANK_TOLERANCE = 1e-8  # a trend with a smaller singular value is constant within strata


@dataclass(frozen=True)
class Randomization:
    """Units that exchange their labels within strata under the null hypothesis.

    Arrays with a row per unit cover the units that have an included trial, in order of time.
    """

    trials: Trials
    units: Array  # (trials,): the trials of a unit share one label
    strata: Array  # (trials,)
    included: Array  # indices of the trials that the test uses
    removes_trends: bool = True

    def __len__(self) -> int:
        return len(self.first_trials)

    @cached_property
    def first_trials(self) -> Array:
        """(units,): the earliest included trial of each unit."""
        in_time = self.included[np.argsort(self.trials.positions[self.included])]
        return in_time[np.sort(np.unique(self.units[in_time], return_index=True)[1])]

    @cached_property
    def unit_indices(self) -> Array:
        """(trials,): the row of each trial's unit, or -1 if that unit has no included trial."""
        return pd.Index(self.units[self.first_trials]).get_indexer(self.units)

    @cached_property
    def averaging_matrix(self) -> csr_array:
        """(units, trials): averages the included trials of each unit."""
        rows = self.unit_indices[self.included]
        weights = 1 / np.bincount(rows)[rows]
        return csr_array((weights, (rows, self.included)), shape=(len(self), len(self.trials)))

    @cached_property
    def unit_strata(self) -> Array:
        """(units,): each unit's stratum from 0. Units that span strata make all of them one."""
        if not block_design.is_constant_within_set(self.strata, self.units).all():
            return np.zeros(len(self), dtype=int)
        return pd.factorize(self.strata[self.first_trials])[0]

    @cached_property
    def stratum_members(self) -> list[Array]:
        """The rows of each stratum that has more than one unit."""
        strata = pd.Series(self.unit_strata)
        return [rows for rows in strata.groupby(strata).indices.values() if len(rows) > 1]

    @property
    def within_strata_dof(self) -> int:
        return len(self) - int(self.unit_strata.max()) - 1

    @property
    def dof(self) -> int:
        """The degrees of freedom that `residualize` leaves."""
        return self.within_strata_dof - (self._trend_basis.shape[1] if self.removes_trends else 0)

    @cached_property
    def contrasts(self) -> Array:
        """(units, outputs): the encoded labels, with equal weight for each class."""
        target, y = self.trials.target, self.trials.y[self.first_trials]
        if isinstance(target, RegressionTarget):
            return standardize_columns(y)[:, None].clip(-MAX_Z_SCORE, MAX_Z_SCORE)
        return (y[:, None] == np.arange(len(target.names))) * target.compute_weights(y)[:, None]

    def center(self, values: Array) -> Array:
        """Subtract each stratum's mean from ``values`` (units, columns)."""
        strata = self.unit_strata
        weights = (1 / np.bincount(strata)[strata]).astype(values.dtype)
        return values - (csr_array((weights, (strata, np.arange(len(self))))) @ values)[strata]

    def _remove_trends(self, centered: Array) -> Array:
        basis = self._trend_basis.astype(centered.dtype)
        return centered - basis @ (basis.T @ centered)

    def prewhiten(self, values: Array) -> Array:
        """Centre ``values`` (units, columns), and apply the target's AR(1) whitening filter."""
        if coefficient := self._target_autocorrelation:
            values = self.center(values)
            values[1:] = values[1:] - coefficient * values[:-1]
        return self.center(values)

    def residualize(self, values: Array) -> Array:
        """Prewhiten ``values`` (units, columns), and project out the slow trends."""
        values = self.prewhiten(values)
        return self._remove_trends(values) if self.removes_trends else values

    @cached_property
    def _trend_basis(self) -> Array:
        """(units, trends): orthonormal polynomials of the time in the study and in the run."""
        if self.within_strata_dof + 1 < MIN_UNITS_FOR_TRENDS:
            return np.empty((len(self), 0))
        degree = min(round(TREND_DEGREE_PER_ROOT_UNIT * np.sqrt(len(self))), MAX_TREND_DEGREE)
        runs = self.trials.table["run"].to_numpy()
        run_count = len(np.unique(runs[self.included]))
        # Centring within runs already removes the slowest trends of the study.
        degrees = [degree // run_count, (degree + 1) // 2 if run_count > 1 else 0]
        trends = [np.empty((len(self.trials), 0))]
        for sets, time_degree in zip((0 * runs, runs), degrees, strict=True):
            time = block_design.compute_elapsed_fraction(self.trials, sets)
            spread = time[self.included].std()
            if (self.averaging_matrix @ time).std() > MIN_UNIT_TIME_SPREAD * spread > 0:
                scaled = (time - time[self.included].mean()) / (np.sqrt(3) * spread)  # to ±1
                trends.append(legvander(scaled, time_degree)[:, 1:])
        centered = self.center(self.averaging_matrix @ np.hstack(trends))
        basis, singular_values, _ = np.linalg.svd(centered, full_matrices=False)
        return np.asarray(basis[:, singular_values > RANK_TOLERANCE])

    @cached_property
    def _target_autocorrelation(self) -> float:
        """The lag-1 autocorrelation of a numeric target, or 0 if it is not significant.

        Classes need no filter, because their streaks become units.
        """
        if not isinstance(self.trials.target, RegressionTarget):
            return 0.0
        series = standardize_columns(self._remove_trends(self.center(self.contrasts)))[:, 0]
        coefficient = float(series[1:] @ series[:-1] / len(series))
        return coefficient if coefficient * np.sqrt(len(series)) > MIN_AUTOCORRELATION_Z else 0.0

    @cached_property
    def min_p_value(self) -> float:
        """The p-value of perfect decoding: 1 over the number of distinct relabellings.

        Relabellings that only exchange class names, or reverse a number, decode equally well.
        """
        labels = pd.factorize(self.trials.y[self.first_trials])[0]
        cells, cell_counts = np.unique([labels, self.unit_strata], axis=1, return_counts=True)
        log_count = gammaln(np.bincount(self.unit_strata) + 1).sum()
        log_count -= gammaln(cell_counts + 1).sum()
        if isinstance(self.trials.target, RegressionTarget):
            log_count -= np.log(2)
        else:
            counts = np.zeros(cells.max(axis=1) + 1, dtype=int)
            counts[tuple(cells)] = cell_counts
            log_count -= gammaln(np.unique(counts, axis=0, return_counts=True)[1] + 1).sum()
        return float(np.exp(-max(log_count, 0.0)))

    def draw_permutations(self, count: int, seed: int) -> Array:
        """Return up to ``count`` permutations (draws, units) within strata, the identity first.

        Each gives other labels, so a design with few relabellings gets each exactly once.
        """
        keys = np.random.default_rng([seed, len(self)]).random((count, len(self)))
        keys[0] = np.arange(len(self)) / len(self)
        shuffled = np.argsort(self.unit_strata + keys, axis=1)
        orders = shuffled[:, np.argsort(shuffled[0])]
        labellings = [labels.tobytes() for labels in self.trials.y[self.first_trials][orders]]
        return orders[~pd.Index(labellings).duplicated()]

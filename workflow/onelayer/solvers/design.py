"""The input and output types that all losses share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from onelayer.utils.typing import Array


@dataclass(frozen=True)
class Kernel:
    """A kernel k(x, x′). ``gamma=None`` means 1 / (features × variance) of the training rows."""

    name: str = "linear"
    gamma: float | None = None
    degree: int = 3
    coef0: float = 0.0

    def resolve_gamma(self, X: Array) -> Kernel:
        if self.gamma is not None or self.name in ("linear", "precomputed"):
            return self
        return replace(self, gamma=1 / float(X.shape[1] * X.var() or 1.0))

    def __call__(self, A: Array, B: Array) -> Array:
        if self.name == "linear":
            return A @ B.T
        if self.name == "precomputed":
            return A
        from sklearn.metrics.pairwise import pairwise_kernels  # slow to import

        parameters = {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
        return pairwise_kernels(A, B, metric=self.name, filter_params=True, **parameters)


LINEAR_KERNEL = Kernel()


@dataclass(frozen=True)
class Solution:
    """A fitted network: one column of ``coef`` and one entry of the others per output."""

    coef: Array  # (inputs, outputs), over `Design.compute_inputs`
    intercept: Array
    gap: Array  # relative duality gap; zero for a closed form
    dual: Array | None = None  # (trials, outputs): the α of w = Σ αᵢxᵢ, if the loss iterates
    fitted: Array | None = None  # (trials, outputs): the training outputs, if the solver has them

    @property
    def nonzero_mask(self) -> Array:
        """Whether each output has a nonzero weight."""
        return np.asarray(self.coef.any(axis=0))

    def compute_outputs(self, inputs: Array) -> Array:
        return inputs @ self.coef + self.intercept

    def compute_scores(self, inputs: Array) -> Array:
        """Compute scores (rows, outputs), in which outputs with w = 0 rank below all others."""
        return self._mask_zero_outputs(self.compute_outputs(inputs))

    def compute_training_scores(self, design: Design) -> Array:
        """Compute the scores of the training trials, reusing ``fitted`` if it is available."""
        if self.fitted is None:
            return self.compute_scores(design.training_inputs)
        return self._mask_zero_outputs(self.fitted.copy())

    def to_warm_start(self) -> Solution:
        """Return a copy with ``dual`` and ``fitted`` in float32, enough for a warm start."""
        if self.dual is None or self.fitted is None:
            return replace(self, dual=None, fitted=None)
        dual, fitted = self.dual.astype(np.float32), self.fitted.astype(np.float32)
        return replace(self, dual=dual, fitted=fitted)

    def _mask_zero_outputs(self, scores: Array) -> Array:
        nonzero = self.nonzero_mask
        if not nonzero.any():
            return np.zeros_like(scores)
        if not nonzero.all():
            scores[:, ~nonzero] = scores[:, nonzero].min(axis=1, keepdims=True) - 1
        return scores


class Design:
    """The training rows X (trials, features), in whichever form is smaller.

    Primal: a coefficient per feature, and the Gram matrix is XᵀX.
    Dual: a coefficient per trial, w = Xᵀα, and the Gram matrix is the kernel matrix K.
    """

    def __init__(self, X: Array, kernel: Kernel = LINEAR_KERNEL) -> None:
        self.X = np.asarray(X, dtype=float)
        self.kernel = kernel.resolve_gamma(self.X)
        self.is_dual = kernel.name != "linear" or len(X) <= X.shape[1] + 1

    def __len__(self) -> int:
        return len(self.X)

    @cached_property
    def gram(self) -> Array:
        return self.kernel(self.X, self.X) if self.is_dual else self.X.T @ self.X

    @cached_property
    def kernel_diagonal(self) -> Array:
        """k(x, x) of each trial."""
        return np.diag(self.gram) if self.is_dual else np.vecdot(self.X, self.X)

    @cached_property
    def compact_rows(self) -> Array:
        """Rows with the same inner products as X's, and at most one column per trial."""
        return np.transpose(np.linalg.qr(self.X.T, mode="r")) if self.is_dual else self.X

    @property
    def mean_eigenvalue(self) -> float:
        """The Gram matrix's mean eigenvalue."""
        return float(self.kernel_diagonal.sum()) / self.gram_size or 1.0

    @property
    def training_inputs(self) -> Array:
        """`compute_inputs` of the training trials."""
        return self.gram if self.is_dual else self.X

    @property
    def gram_size(self) -> int:
        """The number of rows and of columns of the Gram matrix."""
        return len(self.X) if self.is_dual else self.X.shape[1]

    def compute_inputs(self, X: Array) -> Array:
        """Return what the coefficients multiply: X, or its kernel against the training rows."""
        return self.kernel(X, self.X) if self.is_dual else X

    def append_features(self, X: Array, X_test: Array, inputs: Array) -> tuple[Design, Array]:
        """Return the design of X, whose first columns are ``self.X``, and its inputs for X_test.

        ``inputs`` are this design's inputs for ``X_test``. Each linear kernel matrix is updated
        with the product of the added columns, instead of being recomputed.
        """
        extended = Design(X, self.kernel)
        if not self.is_dual:
            return extended, extended.compute_inputs(X_test)
        added_columns = extended.X[:, self.X.shape[1] :]
        extended.gram = self.gram + added_columns @ added_columns.T
        return extended, inputs + X_test[:, self.X.shape[1] :] @ added_columns.T

    def select_trials(self, trials: Array) -> Design:
        """Return the design of the indices ``trials``, with the same form and kernel."""
        is_precomputed = self.kernel.name == "precomputed"
        subset = Design(self.X[np.ix_(trials, trials) if is_precomputed else trials], self.kernel)
        subset.is_dual = self.is_dual
        return subset

    def dual_to_coef(self, alpha: Array) -> Array:
        """Convert α (outputs, trials) to the coefficients (outputs, inputs) of w = Σ αᵢxᵢ."""
        return alpha if self.is_dual else alpha @ self.X

    def evaluate_coef(self, coef: Array) -> tuple[Array, Array]:
        """Compute Xw (outputs, trials) and ‖w‖² (outputs,) for ``coef`` (outputs, inputs)."""
        fitted = coef @ self.training_inputs.T
        return fitted, np.einsum("ij,ij->i", coef, fitted if self.is_dual else coef)


@dataclass(frozen=True)
class Readout:
    """A self-contained solution: a weight per feature, or a kernel and its support vectors."""

    solution: Solution
    kernel: Kernel
    support: Array

    @classmethod
    def from_solution(cls, design: Design, solution: Solution) -> Readout:
        coef, support = solution.coef, np.empty((0, 0))
        if design.kernel.name == "linear" and design.is_dual:
            coef = design.X.T @ coef
        elif design.kernel.name not in ("linear", "precomputed"):
            # Row 0 is always kept, because an empty `support` means that no kernel is applied.
            support_indices = np.union1d(np.flatnonzero(coef.any(axis=1)), 0)
            coef, support = coef[support_indices], design.X[support_indices]
        return cls(replace(solution, coef=coef, fitted=None), design.kernel, support)

    def compute_inputs(self, X: Array) -> Array:
        return self.kernel(X, self.support) if len(self.support) else X

    def compute_scores(self, X: Array) -> Array:
        return self.solution.compute_scores(self.compute_inputs(X))


class Loss(Protocol):
    def solve_path(
        self,
        design: Design,
        targets: Array,
        weights: Array,
        grid: Sequence[float],
        similar: Sequence[Solution] | None = None,
    ) -> Iterator[Solution]:
        """Minimise the loss plus λ²‖w‖², for each output and each λ².

        Parameters
        ----------
        design
            The training trials.
        targets : (trials, outputs)
        weights : (trials,)
            An integer weight is equivalent to repeating the trial, and zero excludes it.
        grid
            The values of λ².
        similar
            This path for the same trials and targets on similar features, such as one channel
            fewer. An iterative loss may use it as a warm start.

        Yields
        ------
        Solution
            One for each λ², in the grid's order.
        """

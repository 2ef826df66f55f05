"""Runtime models, in seconds, for choosing between ADMM and an exact solver.

They depend on array shapes and never on measured time, so that runs are reproducible.
Only their ratios matter. `python -m benchmarks.refit_costs` refits the coefficients.
"""

from collections.abc import Callable
from dataclasses import dataclass

MIN_EFFECTIVE_OUTPUTS = 3  # a product with fewer outputs takes as long, being memory-bound


@dataclass(frozen=True)
class RuntimeModel:
    """A sum of terms, each an operation count times its seconds per operation."""

    count_operations: Callable[..., tuple[float, ...]]
    seconds_per_operation: tuple[float, ...]

    def __call__(self, *shape: float) -> float:
        terms = zip(self.count_operations(*shape), self.seconds_per_operation, strict=True)
        return sum(count * seconds for count, seconds in terms)


def _count_step_ops(trials: float, gram_size: float, outputs: float) -> tuple[float, ...]:
    hat_size = trials * min(trials, 2 * gram_size)
    return 1, trials * outputs, hat_size * max(outputs, MIN_EFFECTIVE_OUTPUTS)


def _count_factorization_ops(trials: float, gram_size: float) -> tuple[float, ...]:
    return 1, trials * gram_size**2


def _count_working_set_ops(rows: float, unknowns: float) -> tuple[float, ...]:
    return 1, rows * unknowns, rows * unknowns * min(rows, unknowns)


def _count_active_set_ops(rows: float, unknowns: float, gap: float) -> tuple[float, ...]:
    """Count operations. A larger initial ``gap`` has more wrong constraints, each taking a step."""
    *lower_order, cubic = _count_working_set_ops(rows, unknowns)
    return *lower_order, cubic, cubic * gap**0.5


def _count_complement_ops(rows: float, columns: float, eliminated: float) -> tuple[float, ...]:
    """Count the operations to find a basis of the complement, and of Newton steps within it."""
    return 1, rows * eliminated**2, rows * columns, rows * columns**2


def _count_newton_ops(edge_count: float) -> tuple[float, ...]:
    return 1, edge_count**3


ADMM_STEP_COST = RuntimeModel(_count_step_ops, (8.5e-5, 5.4e-9, 2.0e-11))
FACTORIZATION_COST = RuntimeModel(_count_factorization_ops, (1.4e-4, 1.6e-11))
DAQP_COST = RuntimeModel(_count_active_set_ops, (1.8e-4, 1.0e-8, 7.5e-11, 1.4e-10))
COMPLEMENT_COST = RuntimeModel(_count_complement_ops, (1.3e-3, 5.1e-11, 4.7e-8, 2.0e-10))
NEWTON_COST = RuntimeModel(_count_newton_ops, (4.2e-5, 2.6e-10))
EPSILON_COST = RuntimeModel(_count_working_set_ops, (1.7e-3, 2.0e-8, 1.7e-10))

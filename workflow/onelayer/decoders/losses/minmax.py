"""The paper's second approach: the largest squared error."""

from collections.abc import Iterator
from typing import Self

from pydantic import model_validator

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.decoders.losses.iterative import IterativeNetwork
from onelayer.solvers.minmax.loss import MinMaxLoss


class MinMaxNetwork(IterativeNetwork):
    least_norm: bool = False
    """At λ = 0, select the linear program's minimum-norm solution. Requires a qpsolvers solver."""

    loss_description = "the largest squared error"
    default_lambda2_grid = (0, 0.01, 0.1, 1, 10)

    @model_validator(mode="after")
    def _check_solver_options(self) -> Self:
        if self.least_norm and self.solver == "admm":
            raise ValueError("least_norm needs an exact solver, such as solver: piqp")
        if self.solver == "quadprog" and 0 in self.grid:
            raise ValueError("quadprog refuses λ² = 0, whose matrix is singular: use piqp")
        return self

    def build_loss(self) -> MinMaxLoss:
        return MinMaxLoss(self.tol, self.solver, self.least_norm)

    def get_default_grid(self) -> tuple[float, ...]:
        grid = self.default_lambda2_grid
        return grid[1:] if self.solver == "quadprog" else grid

    def find_errors(self, config: PreprocessingConfig) -> Iterator[str]:
        if config.target:
            yield "supports only classification. With target, use linear, svr or structured"

"""The keys shared by the losses that have no closed-form solution."""

from pydantic import Field, field_validator

from onelayer.decoders.network import Network


class IterativeNetwork(Network):
    solver: str = "admm"
    """`admm`, or a qpsolvers solver such as `quadprog`, which solves the quadratic program as
    published."""
    tol: float | None = Field(default=None, gt=0, lt=1)
    """The tolerance on the relative duality gap. By default 10⁻⁴, or 10⁻³ for min-max at λ = 0."""

    @field_validator("solver")
    @classmethod
    def _check_solver_installed(cls, name: str) -> str:
        if name != "admm":
            from qpsolvers import available_solvers

            if name not in available_solvers:
                raise ValueError(f"solver must be one of admm, {', '.join(available_solvers)}")
        return name

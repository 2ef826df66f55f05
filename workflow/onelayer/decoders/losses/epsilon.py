"""The ε-insensitive loss: max(0, |r| − ε) for each residual r."""

from typing import Literal, Self

from pydantic import Field, model_validator

from onelayer.config.base import PositiveFloat
from onelayer.decoders.losses.iterative import IterativeNetwork
from onelayer.solvers.design import Kernel
from onelayer.solvers.epsilon.loss import EpsilonLoss

KERNEL_LAMBDA2_GRID = (1e-3, 0.01, 0.1, 1, 10)  # these kernels are about 1 where x·x is about 100


class EpsilonNetwork(IterativeNetwork):
    epsilon: float = Field(default=0.5, ge=0)
    """ε: residuals up to this size have no loss. Class targets are ±4.6."""
    kernel: Literal["linear", "rbf", "poly"] = "linear"
    """The kernel of the ε-insensitive loss."""
    gamma: PositiveFloat | None = None
    """The kernel's γ. By default 1 / (features × variance) of the training trials."""
    degree: int = Field(default=3, ge=1)
    """The degree of the polynomial kernel (γ x·x′ + coef0)^degree."""
    coef0: float = Field(default=0.0, ge=0)
    """The constant of the polynomial kernel."""

    loss_description = "the ε-insensitive loss (ε = {epsilon:g}, {kernel} kernel)"
    default_lambda2_grid = (1, 10, 100, 1e3, 1e4)

    @model_validator(mode="after")
    def _check_positive_lambda2(self) -> Self:
        if 0 in self.grid:
            raise ValueError("the loss epsilon needs λ² > 0. Remove 0 from lambda2")
        return self

    def build_loss(self) -> EpsilonLoss:
        return EpsilonLoss(self.epsilon, self.tol or EpsilonLoss.tol, self.solver)

    def build_kernel(self) -> Kernel:
        return Kernel(self.kernel, self.gamma, self.degree, self.coef0)

    def get_default_grid(self) -> tuple[float, ...]:
        return self.default_lambda2_grid if self.kernel == "linear" else KERNEL_LAMBDA2_GRID

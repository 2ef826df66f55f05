"""The paper's first approach: least squares."""

from onelayer.decoders.network import Network
from onelayer.features.registry import FEATURE_TRANSFORMS
from onelayer.solvers.ridge.squared import SquaredLoss

GRID_VALUES_PER_DECADE = (10, 16, 25, 40, 63)  # log-spaced, and including the paper's 160


class SquaredNetwork(Network):
    loss_description = "least squares"
    default_lambda2_grid = (
        0,
        *(value * 10**decade / 10 for decade in range(6) for value in GRID_VALUES_PER_DECADE),
        1e6,
    )
    gram_product_count = 2

    def build_loss(self) -> SquaredLoss:
        return SquaredLoss()

    def get_default_grid(self) -> tuple[float, ...]:
        lambda2 = FEATURE_TRANSFORMS[self.penalty].default_lambda2
        return (lambda2,) if lambda2 else self.default_lambda2_grid

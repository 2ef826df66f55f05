"""A one-layer network: a feature transform, a loss, and a grid of λ²."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, field_validator

from onelayer.config.base import OneOrMore
from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.targets import RegressionTarget
from onelayer.core.trials import Trials
from onelayer.decoders.base import Decoder, SerializableDecoder
from onelayer.decoders.checks import check_finite_scores, check_finite_weights
from onelayer.decoders.regularization_path import RegularizationPath, compute_path_results
from onelayer.features.base import FeatureTransform
from onelayer.features.registry import FEATURE_TRANSFORMS, get_transform_class
from onelayer.features.serialization import from_arrays, get_array_names, to_arrays
from onelayer.model_selection.training_set import TrainingSet
from onelayer.solvers.design import LINEAR_KERNEL, Design, Kernel, Loss, Readout, Solution
from onelayer.utils.errors import format_list
from onelayer.utils.formatting import format_range
from onelayer.utils.resources import ComputeCost, DataShape
from onelayer.utils.typing import Array

KERNEL_HEADER_FIELDS = ("name", "gamma", "degree", "coef0")  # in the order of Kernel's fields


@dataclass(frozen=True)
class FittedNetwork(SerializableDecoder):
    feature_transform: FeatureTransform
    readout: Readout

    def compute_scores(self, X: Array) -> Array:
        return check_finite_scores(self.readout.compute_scores(self.feature_transform(X)))

    def compute_outputs(self, X: Array) -> Array:
        inputs = self.readout.compute_inputs(self.feature_transform(X))
        return self.readout.solution.compute_outputs(inputs)

    def to_state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        names = {transform_class: name for name, transform_class in FEATURE_TRANSFORMS.items()}
        solution, kernel = self.readout.solution, self.readout.kernel
        arrays = to_arrays(self.feature_transform, "transform")
        arrays |= {"coef": solution.coef, "intercept": solution.intercept, "gap": solution.gap}
        kernel_header = {field: getattr(kernel, field) for field in KERNEL_HEADER_FIELDS}
        header = {"transform": names[type(self.feature_transform)], "kernel": kernel_header}
        return header, arrays | {"support": self.readout.support}

    @classmethod
    def from_state(cls, header: dict[str, Any], arrays: dict[str, Array]) -> Self:
        if (name := header["transform"]) not in FEATURE_TRANSFORMS:
            raise ValueError(f"it needs the penalty '{name}'. Upgrade onelayer.")
        stored = {key for key in arrays if key.startswith("transform_")}
        expected = get_array_names(FEATURE_TRANSFORMS[name], "transform").values()
        if unknown := sorted(stored.difference(expected)):
            raise ValueError(f"array '{unknown[0]}' does not belong to the penalty '{name}'.")
        transform = from_arrays(FEATURE_TRANSFORMS[name], "transform", arrays)
        kernel = Kernel(*(header["kernel"][field] for field in KERNEL_HEADER_FIELDS))
        solution = Solution(arrays["coef"], arrays["intercept"], arrays["gap"])
        return cls(transform, Readout(solution, kernel, arrays["support"]))


class Network(Decoder):
    """Base class. Each loss is a subclass in `losses/` that adds its own keys."""

    loss: str
    """The loss of the residuals r: `squared` is Σ r², `minmax` is max r², and `epsilon` is
    Σ max(0, |r| − ε). A preset sets this key."""
    penalty: str = "identity"
    """`identity` is ‖w‖² on trials scaled to [−1, 1], and `structured` is ‖Γw‖² with Γ learned from
    the training trials. `standardised` is ‖w‖² on channels standardised on the training trials."""
    lambda2: OneOrMore[Annotated[float, Field(ge=0)]] | None = None
    """The values of λ² to sweep. The default depends on the loss and the penalty."""

    loss_description: ClassVar[str]
    """A format string for the methods paragraph, whose fields are the network's keys."""
    default_lambda2_grid: ClassVar[tuple[float, ...]]
    """From 0, if the loss allows it, to the λ² above which only the weights' scale changes."""
    gram_product_count: ClassVar[int] = 300
    """The approximate number of Gram matrix products per output and λ²."""

    @field_validator("penalty")
    @classmethod
    def _check_penalty(cls, name: str) -> str:
        if name not in FEATURE_TRANSFORMS:
            raise ValueError(f"penalty must be one of {format_list(FEATURE_TRANSFORMS)}")
        return name

    @abstractmethod
    def build_loss(self) -> Loss:
        """Return the solver of this loss."""

    def build_kernel(self) -> Kernel:
        return LINEAR_KERNEL

    def get_default_grid(self) -> tuple[float, ...]:
        return self.default_lambda2_grid

    @property
    def grid(self) -> tuple[float, ...]:
        return tuple(sorted({float(value) for value in self.lambda2 or self.get_default_grid()}))

    def is_at_grid_edge(self, lambda2: float) -> bool:
        """Return whether a better λ² might lie just outside the grid."""
        positive = [value for value in self.grid if value]
        upper_limit = self.model_copy(update={"penalty": "identity"}).get_default_grid()[-1]
        return len(positive) > 1 and (
            lambda2 == positive[0] or lambda2 == positive[-1] < upper_limit
        )

    def build_path(self, trials: Trials) -> RegularizationPath:
        is_continuous = isinstance(trials.target, RegressionTarget)
        transform_class = get_transform_class(self.penalty, trials.features, is_continuous)
        return RegularizationPath(
            transform_class, self.build_loss(), self.grid, self.build_kernel()
        )

    def fit(self, training_set: TrainingSet) -> FittedNetwork:
        if len(self.grid) == 1:
            return self.fit_at_lambda2(training_set.trials, self.grid[0])
        channel_order = np.arange(len(training_set.trials.channels))
        path, counts = self.build_path(training_set.trials), [len(channel_order)]
        (result,) = compute_path_results(
            path, training_set.trials, training_set.split, channel_order, counts
        )
        return self.fit_at_lambda2(training_set.trials, self.grid[result.best_index])

    def fit_at_lambda2(self, trials: Trials, lambda2: float) -> FittedNetwork:
        path, target, y = self.build_path(trials), trials.target, trials.y
        transform = path.transform_class.fit(trials.X, target.to_class_labels(y), trials.sfreq)
        design = Design(transform(trials.X), path.kernel)
        targets, weights = target.encode_targets(y), target.compute_weights(y)
        solution = next(path.loss.solve_path(design, targets, weights, [lambda2]))
        check_finite_weights({"coef": solution.coef, "intercept": solution.intercept})
        return FittedNetwork(transform, Readout.from_solution(design, solution))

    def describe_method(self, config: PreprocessingConfig) -> str:
        loss = self.loss_description.format(**self.model_dump())
        transform_class = get_transform_class(self.penalty, config.features, bool(config.target))
        penalty = transform_class.method_description
        return f"minimised {loss} plus {penalty} (λ² of {format_range(self.grid)})"

    def estimate_cost(self, data_shape: DataShape) -> ComputeCost:
        n_trials, n_features = data_shape.n_trials, data_shape.n_channels * data_shape.n_samples
        gram_size = min(n_trials, n_features) if self.build_kernel().name == "linear" else n_trials
        n_products = self.gram_product_count * len(self.grid) * (data_shape.n_classes + 20)
        flops = 2 * n_trials * gram_size * (n_features + n_products) + 12 * gram_size**3
        n_floats = (
            4 * gram_size**2 + 2 * n_trials * gram_size + 30 * n_trials * data_shape.n_classes
        )
        transform_cost = FEATURE_TRANSFORMS[self.penalty].estimate_cost(data_shape)
        return ComputeCost(flops, 8 * n_floats) + transform_cost

"""The approaches `combined` and `covariance`."""

from collections.abc import Iterator
from typing import ClassVar

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.targets import ClassificationTarget
from onelayer.core.trials import Trials
from onelayer.decoders.base import Decoder, OutOfFoldScores
from onelayer.decoders.calibration import Calibration
from onelayer.decoders.combined.fitted import FittedCombinedDecoder, fit_combined_decoder
from onelayer.features.oscillations import MAX_SPATIAL_FILTERS
from onelayer.model_selection.training_set import TrainingSet
from onelayer.utils.resources import ComputeCost, DataShape

FIT_COUNT = 5  # one per validation fold, and one on all trials
MAX_BANDS = 160  # an upper bound on the bands of all filter banks together
OSCILLATORY_DESCRIPTION = (
    "the matrix logarithms of each trial's spatial covariance in overlapping frequency bands, "
    "weighed by how clearly the training classes differed in them"
)


class CombinedDecoder(Decoder):
    decoder: str
    """`combined` is the weighted sum of an evoked and an oscillatory network, and `covariance` is
    the oscillatory network alone. A preset sets this key."""

    component_names: ClassVar[tuple[str, ...]] = ("evoked", "oscillatory")
    default_analysis = "contributions"

    def fit(self, training_set: TrainingSet) -> FittedCombinedDecoder:
        return self.fit_and_validate(training_set)[0]

    def fit_and_validate(
        self, training_set: TrainingSet
    ) -> tuple[FittedCombinedDecoder, OutOfFoldScores]:
        trials = training_set.trials
        folds = [(fold.train, fold.test) for fold in training_set.split.refit_folds]
        return fit_combined_decoder(
            self.component_names, trials.X, trials.y, trials.target, trials.sfreq, folds
        )

    def fit_calibration(self, training: Trials, validation: OutOfFoldScores) -> Calibration:
        if isinstance(training.target, ClassificationTarget):
            return Calibration()  # the mixing weights already give probabilities
        return super().fit_calibration(training, validation)

    def find_errors(self, config: PreprocessingConfig) -> Iterator[str]:
        if config.features == "spectrum":
            yield "computes its own spectra from the waveform. Leave out features: spectrum"

    def describe_method(self, config: PreprocessingConfig) -> str:
        return (
            "added two ridge regressions on all channels, with non-negative weights fitted to "
            "validation folds of the training trials: one on the waveform, whitened by each "
            f"trial's own noise, and one on {OSCILLATORY_DESCRIPTION}"
        )

    def estimate_cost(self, data_shape: DataShape) -> ComputeCost:
        n_trials, n_channels = data_shape.n_trials, data_shape.n_channels
        n_signals, n_bands = (
            min(n_channels, MAX_SPATIAL_FILTERS),
            min(data_shape.n_samples, MAX_BANDS),
        )
        n_features = max(
            n_signals * data_shape.n_samples, n_bands * n_signals * (n_signals + 1) // 2
        )
        gram_size = min(n_trials, n_features)
        ridge = FIT_COUNT * 2 * (2 * n_trials * gram_size * n_features + gram_size**3)
        per_band = FIT_COUNT * (20 + 4 * data_shape.n_classes) * n_channels**3
        covariances = 30 * data_shape.n_values * n_channels + n_bands * per_band
        overhead = 1e5 * n_trials * n_bands  # small matrices run far below peak FLOP/s
        n_floats = 8 * data_shape.n_values + 3 * n_trials * n_features + 4 * gram_size**2
        n_floats += 10 * n_bands * n_channels**2
        return ComputeCost(ridge + covariances + overhead, 8 * n_floats)


class CovarianceDecoder(CombinedDecoder):
    component_names = ("oscillatory",)

    def describe_method(self, config: PreprocessingConfig) -> str:
        return f"was ridge regression, on all channels, on {OSCILLATORY_DESCRIPTION}"

"""The data that one fit may use."""

from dataclasses import dataclass
from functools import cached_property

from onelayer.config.split import SplitConfig
from onelayer.core.trials import Trials
from onelayer.model_selection.splits import FINAL_SPLIT_INDEX, Split, make_split


@dataclass(frozen=True)
class TrainingSet:
    """Training trials only, so that no decoder can see a test trial.

    `Trials.take` makes the view to train on (rows, channels, window), and the views to test on.
    """

    trials: Trials
    split_config: SplitConfig

    @cached_property
    def split(self) -> Split:
        """Validation folds under the study's split keys, for decoders that tune anything."""
        return make_split(self.trials, self.split_config, FINAL_SPLIT_INDEX)

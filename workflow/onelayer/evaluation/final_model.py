"""Fit the model that is saved for a subject and an approach."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from onelayer.config.split import SplitConfig
from onelayer.core.trials import Trials
from onelayer.decoders.base import Decoder, FittedDecoder, SerializableDecoder
from onelayer.decoders.checks import estimate_amplitude
from onelayer.decoders.model import Model
from onelayer.decoders.network import Network
from onelayer.evaluation.channel_ranking import ChannelRanking
from onelayer.evaluation.subject_splits import SubjectSplits
from onelayer.evaluation.sweep import fit_without_sweep, run_sweep
from onelayer.model_selection.splits import FINAL_SPLIT_INDEX


def fit_final_model(
    trials: Trials,
    splits: SubjectSplits,
    ranking: ChannelRanking,
    decoder: Decoder,
    split_config: SplitConfig,
    names: Mapping[str, str],
    threads: int = 1,
) -> Model:
    """Select a setting on the final split, which ``ranking`` belongs to, and fit it to all trials.

    ``names`` has the keys ``subject`` and ``approach``, and is stored in the model.
    """
    split, metadata = splits.by_index[FINAL_SPLIT_INDEX], dict[str, Any](names)
    if isinstance(decoder, Network):
        sweep = run_sweep(trials, split, ranking, decoder, split_config, threads)
        picks = ranking.channel_order[: int(sweep.selected_row["n_channels"])]
        # In recorded order, so that an array of all channels means the same to the model.
        trials = trials.take(channels=np.sort(picks))
        metadata["lambda2"] = float(sweep.selected_row["lambda2"])
        fitted: FittedDecoder = decoder.fit_at_lambda2(trials, metadata["lambda2"])
    else:
        sweep, fitted = fit_without_sweep(trials, split, decoder, split_config)
    assert isinstance(fitted, SerializableDecoder)
    origin = trials.origin
    metadata["settings"] = decoder.model_dump(mode="json")
    metadata["confounded"] = splits.is_confounded
    metadata["checksums"] = sorted(origin.checksums.values())
    return Model(
        origin.recipe | {"channels": trials.channels},
        origin.sfreq or trials.sfreq,
        trials.axis,
        estimate_amplitude(trials.X) if trials.features == "waveform" else origin.amplitude,
        fitted,
        sweep.calibration,
        trials.classes,
        metadata,
    )

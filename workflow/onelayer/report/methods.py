"""Build the methods text of the report."""

from collections.abc import Iterator, Sequence

import pandas as pd

from onelayer.config.preprocessing import PreprocessingConfig
from onelayer.core.metrics import get_metric
from onelayer.decoders.network import Network
from onelayer.evaluation.subject_result import SubjectSummary
from onelayer.study.schema import Study
from onelayer.utils.errors import format_list
from onelayer.utils.formatting import format_range
from onelayer.utils.version import __version__


def build_methods_paragraphs(
    study: Study, summary: pd.DataFrame, subjects: Sequence[SubjectSummary]
) -> list[str]:
    """Return one paragraph each on the data, the decoding and the statistics."""
    paragraphs = [
        [*_describe_data(study, summary, subjects), *_describe_preprocessing(subjects)],
        list(_describe_decoding(study, summary, subjects)),
        list(_describe_statistics(study, summary, len(subjects) > 1)),
    ]
    return [" ".join(sentences) for sentences in paragraphs]


def _describe_data(
    study: Study, summary: pd.DataFrame, subjects: Sequence[SubjectSummary]
) -> Iterator[str]:
    verb = f"predicted {study.target} from" if study.target else "classified"
    trials = f"{format_range(summary['n_trials'])} trials"
    if not study.target:
        trials += f" in {format_range(summary['n_classes'])} classes"
    sample = (
        f"{len(subjects)} subjects ({trials} each" if len(subjects) > 1 else f"1 subject ({trials}"
    )
    channels = format_range(subject.n_channels for subject in subjects)
    yield (
        f"We {verb} single trials of {'simulated ' if study.simulation else ''}EEG from {sample}, "
        f"{channels} channels) with onelayer {__version__}."
    )
    if study.thielen2021:
        yield (
            "The data are those of Thielen, Marsman, Farquhar and Desain (2021), "
            "doi:10.1088/1741-2552/abecef, which also guided the design of the learned penalty."
        )


def _describe_preprocessing(subjects: Sequence[SubjectSummary]) -> Iterator[str]:
    """Describe the preprocessing that is recorded in the trials, rather than in the study."""
    config = PreprocessingConfig.model_validate(subjects[0].origin.recipe)
    yield f"The signals were {', '.join(_describe_signal_steps(config, subjects))}."
    if config.reject:
        yield f"Epochs spanning more than {config.reject:g} µV on any channel were rejected."
    if config.features == "spectrum":
        yield "The features were each channel's log power by Welch's method."


def _describe_signal_steps(
    config: PreprocessingConfig, subjects: Sequence[SubjectSummary]
) -> Iterator[str]:
    if reference := list(config.reference or ()):
        is_average = len(reference) > 2 and len(reference) >= subjects[0].n_channels
        yield f"re-referenced to {'their average' if is_average else format_list(reference)}"
    low, high = config.bandpass or (None, None)
    if low and high:
        yield f"band-pass filtered from {low:g} to {high:g} Hz (zero-phase FIR)"
    elif low or high:
        yield f"{'high' if low else 'low'}-pass filtered at {low or high:g} Hz (zero-phase FIR)"
    if config.notch:
        yield f"notch filtered at {format_list(f'{frequency:g}' for frequency in config.notch)} Hz"
    sfreq = format_range(subject.sfreq for subject in subjects)
    if any(subject.origin.sfreq not in (0, subject.sfreq) for subject in subjects):
        yield f"resampled to {sfreq} Hz with an anti-alias filter"
    else:
        yield f"sampled at {sfreq} Hz"
    if config.window:
        yield "cut into epochs from {:g} to {:g} s".format(*config.window)
    if config.baseline:
        yield "baseline-corrected over {:g} to {:g} s".format(*config.baseline)


def _describe_decoding(
    study: Study, summary: pd.DataFrame, subjects: Sequence[SubjectSummary]
) -> Iterator[str]:
    percent = format_range(round(100 * subject.test_fraction) for subject in subjects)
    split_count = format_range(subject.distinct_split_count for subject in subjects)
    yield (
        f"In each of {split_count} distinct splits, about "
        f"{percent}% of the trials were held out for testing, as "
        f"{' or '.join(summary['split'].unique())}; no split cut through a group, and training "
        "trials that shared samples with a test trial were left out, "
        f"which left {format_range(summary['n_train'])} training trials."
    )
    methods = (
        f"“{name}” {decoder.describe_method(study)}" for name, decoder in study.approaches.items()
    )
    yield f"The approach {'; '.join(methods)}."
    if any(isinstance(decoder, Network) for decoder in study.approaches.values()):
        outputs = "one output" if study.target else "an output per class and targets of ±ln 99"
        is_fixed = study.ranking == "given"
        order = "a fixed order" if is_fixed else "the order of their accuracy in validation"
        yield (
            f"The networks had one layer, with {outputs}, and were fitted to their global optimum "
            f"(Wong, Perreau Guimaraes, Uy and Suppes). Channels were added in {order}. λ² was "
            "chosen by validation within the training trials, and all channels were kept unless "
            "nested validation showed a gain from fewer."
        )


def _describe_statistics(study: Study, summary: pd.DataFrame, is_group: bool) -> Iterator[str]:
    metric = get_metric(summary)
    yield (
        f"We report the {metric.name} on test trials, averaged over the splits, with "
        f"{metric.interval_name}'s 95% interval widened for the overlap of the splits. "
        "For a one-sided test against chance, "
        "each trial's held-out scores were averaged over the splits, and their agreement with the "
        "labels was compared with its distribution under shuffles within runs, keeping groups and "
        "blocks whole and removing slow trends in time. Its variance was raised because each trial "
        "both trains and tests."
    )
    if is_group:
        yield (
            "Across subjects, p is the larger of those of a one-sided t-test and of Stouffer's "
            "combination of the subjects' own tests. Approaches were compared by paired t-tests "
            "under Holm's correction."
        )
    yield "A decoder that saw only the run and the time was run under the same splits."
    if names := list(summary.loc[summary["confounded"], "subject"].unique()):
        subjects = format_list(names)
        yield f"It beat chance in subject {subjects}, whose results are confounded with drift."
    else:
        yield "It did not beat chance."

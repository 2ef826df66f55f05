"""The measurements behind the paper's claims on the method page."""

from collections.abc import Iterator

import numpy as np

from benchmarks.common import (
    ROOT,
    Row,
    build_onelayer_command,
    format_markdown_table,
    load_ranked_subject,
    load_training_data,
    measure_process,
)
from onelayer import MinMaxClassifier, TikhonovClassifier
from onelayer.config.split import SplitConfig
from onelayer.features.scaling import RangeScaling
from onelayer.model_selection.splits import make_split
from onelayer.utils.serialization import read_result_table

N_SUBJECTS, N_SPLITS, N_CHANNELS = 5, 5, 8  # of the Thielen data
PAPER_LAMBDA2 = {"linear": 160, "minmax": 0.1}


def measure_unregularized_accuracy() -> Iterator[Row]:
    """Yield the accuracy at λ = 0 on the Thielen data, which has 126 features per channel."""
    for n_train in (125, 250, 375):
        accuracies = np.zeros((N_SUBJECTS, N_SPLITS, N_CHANNELS))
        for subject_index, split_index in np.ndindex(N_SUBJECTS, N_SPLITS):
            trials, _, ranking = load_ranked_subject("thielen2021", f"0{subject_index + 1}")
            split = make_split(trials, SplitConfig(test_fraction=0.2), split_index)
            train = np.random.default_rng(split_index).permutation(split.train)[:n_train]
            for k in range(N_CHANNELS):
                X = RangeScaling()(trials.X[:, ranking.channel_order[: k + 1]])
                model = TikhonovClassifier(0).fit(X[train], trials.labels[train])
                accuracy = model.score(X[split.test], trials.labels[split.test])
                accuracies[subject_index, split_index, k] = accuracy
        means = 100 * accuracies.mean(axis=(0, 1))
        yield (
            str(n_train),
            *(f"**{mean:.0f}**" if mean == means.min() else f"{mean:.0f}" for mean in means),
        )


def measure_default_study() -> Iterator[Row]:
    measure_process(build_onelayer_command("run", "default", "evaluate"))
    results = ROOT / "results/paper"
    accuracies = read_result_table(results / "rates.tsv")
    summary = read_result_table(results / "summary.tsv")
    means = accuracies.groupby(["approach", "n_channels", "lambda2"])["test_rate"].mean() * 100
    for approach, paper_lambda2 in PAPER_LAMBDA2.items():
        at_8_channels = means[approach, 8]
        validated = 100 * summary.set_index("approach")["test_rate"][approach]
        best_channel_count = means[approach].idxmax()[0]
        yield (
            f"`{approach}`",
            f"{at_8_channels[0]:.1f}",
            f"{at_8_channels[paper_lambda2]:.1f}",
            f"{at_8_channels.max():.1f} at λ² = {at_8_channels.idxmax():g}",
            str(best_channel_count),
            f"{validated:.1f}",
        )


def describe_least_norm_effect() -> str:
    trials, split, ranking = load_ranked_subject("default")
    X, y = load_training_data("default", 1)
    test = RangeScaling()(trials.X[np.ix_(split.test, ranking.channel_order[:1])])
    default_model = MinMaxClassifier(0, solver="piqp", least_norm=False).fit(X, y)
    least_norm_model = MinMaxClassifier(0, solver="piqp", least_norm=True).fit(X, y)
    agreement = np.mean(default_model.predict(test) == least_norm_model.predict(test))
    change = np.linalg.norm(default_model.coef_ - least_norm_model.coef_) / np.linalg.norm(
        default_model.coef_
    )
    return (
        f"With the best simulated channel, taking the least norm moves the weights by {change:.0%} "
        f"of their length, and leaves {agreement:.1%} of the test predictions as they were."
    )


def build_section() -> str:
    header = [
        "Simulated, % correct",
        "λ = 0, 8 ch.",
        "The paper's λ², 8 ch.",
        "Oracle, 8 ch.",
        "Best number of channels",
        "Validated",
    ]
    thielen_header = ["Training trials", *(f"{k} ch." for k in range(1, N_CHANNELS + 1))]
    blocks = [
        format_markdown_table(header, measure_default_study()),
        "On the Thielen data, % correct at λ = 0, averaged over five subjects and five splits. A "
        "channel has 126 features, chance is 5%, and the lowest rate of each row is bold.",
        format_markdown_table(thielen_header, measure_unregularized_accuracy()),
        describe_least_norm_effect(),
    ]
    return "\n\n".join(blocks)

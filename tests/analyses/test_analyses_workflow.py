"""Input errors, output files, report text and reruns of the analyses."""

from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest

import onelayer
from helpers.factories import (
    invoke_snakemake,
    list_planned_jobs,
    make_evoked_arrays,
    make_study_config,
    make_trials_from_arrays,
    write_study,
)
from onelayer.analyses.description import describe_analysis
from onelayer.analyses.registry import ANALYSES
from onelayer.api import decode
from onelayer.study.subjects import plan_subjects
from onelayer.utils.errors import InputError
from onelayer.utils.serialization import read_result_table

ALL_ANALYSES = {name: {} for name, cls in ANALYSES.items() if cls.required_input != "model"}
FAST_CONFIG = {
    "figures": {"formats": ["png"], "dpi": 50},
    "permutations": 2,
    "approaches": "structured",
}
EXPECTED_COLUMNS = {
    "time": "time test_rate auc p_value",
    "generalization": "train_time test_time test_rate",
    "transfer": "train test test_rate auc p_value",
    "learning_curve": "n_trials test_rate",
    "duration": "seconds test_rate bits_per_minute",
    "averaging": "n_averaged test_rate",
    "pairs": "class_a class_b test_rate distance",
}


def make_trials(seed=0, n_samples=8, **columns):
    X, y = make_evoked_arrays(seed, n_trials=60, n_samples=n_samples)
    return make_trials_from_arrays(X, y, **{"session": np.arange(60) // 30} | columns)


def make_regression_trials():
    return make_trials(target="rt", rt=make_trials().X[:, 1].mean(axis=1))


@pytest.mark.parametrize(
    ("data", "analyses", "reason"),
    [
        (make_trials(session=1), "transfer", "two levels of session, and subject 01 has 1"),
        (make_trials(), {"transfer": {"by": "day"}}, "lack that column.*session"),
        (make_trials(), {"transfer": {"by": "label"}}, "must hold every class"),
        (make_trials(), {"transfer": {"by": "onset"}}, "in each of 60 levels"),
        (make_trials(), {"transfer": {"by": "subject"}}, "has only one"),
        (
            [make_trials().take(channels=[0]), make_trials(1).take(channels=[1])],
            {"transfer": {"by": "subject"}},
            "a channel that all subjects have",
        ),
        (
            [make_trials(), make_trials_from_arrays(*make_evoked_arrays(n_classes=2, n_samples=8))],
            {"transfer": {"by": "subject"}},
            "02 lacks 2",
        ),
        ([make_trials(), make_trials(1, 9)], "time", "same times in all subjects"),
        (make_regression_trials(), "pairs", "target rt is a number"),
        (make_regression_trials(), "averaging", "rt has no classes"),
        (make_trials(features="spectrum"), "time", "time course"),
        (make_trials(features="spectrum"), "duration", "time course"),
        (make_trials(), {"time": {"window": 100}}, "a trial lasts 0.125 s"),
        (make_trials(), {"duration": {"seconds": 100}}, "cannot end a trial at 100 s"),
        (make_trials(), {"averaging": {"counts": 19}}, "cannot average 19"),
        (make_trials(), {"pairs": {"window": 0.1}}, "only with over_time"),
        (make_trials(n_samples=4000), "generalization", "analysis generalization would need about"),
    ],
)
def test_inapplicable_analysis_raises_input_error_before_any_fit(
    data, analyses, reason, monkeypatch
):
    monkeypatch.setattr(decode, "SubjectSplits", None)
    with pytest.raises(InputError, match=reason):
        onelayer.decode(data, analyses=analyses)


def test_workflow_validates_analyses_from_metadata():
    simulated = {"recordings": "data/generated/a/recordings.tsv", "window": [0, 2.8]}
    config = simulated | {"simulation": {"sessions": 1, "classes": 2}, "max_memory_gb": 16}
    with pytest.raises(InputError) as error:
        plan_subjects(make_study_config(analyses=["transfer", "generalization"], **config))
    assert "two levels of session" in str(error.value) and "GB" in str(error.value)
    assert plan_subjects(make_study_config(analyses={"generalization": {"step": 0.02}}, **config))


def test_group_tables_over_memory_limit_raise_input_error():
    simulation = {"subjects": 100, "classes": 2}
    config = {"recordings": "data/generated/a/recordings.tsv", "window": [0, 1.5]}
    with pytest.raises(InputError, match="join the tables of 100 subjects"):
        plan_subjects(make_study_config(analyses="generalization", simulation=simulation, **config))


def test_group_result_has_every_table_figure_sentence_and_method():
    names = np.array(["<b>$x$&", "=1+1", "_$\\frac{$"])
    group = [
        make_trials(seed, label=names[make_evoked_arrays(seed, n_trials=60)[1]])
        for seed in range(2)
    ]
    analyses = ALL_ANALYSES | {"pairs": {"over_time": True}}
    result = onelayer.decode(group, analyses=analyses, **FAST_CONFIG)
    page = result.save("saved").read_text("utf-8")
    assert "<b>$x$" not in page
    for name, analysis in result.study.analyses.items():
        tables = result.analysis_tables[name]
        assert set(tables) == set(analysis.get_table_keys(is_group=True))
        table = read_result_table(Path(f"saved/{name}.tsv"))
        assert {"subject", "approach", *EXPECTED_COLUMNS.get(name, "").split()} <= set(table)
        assert (read_result_table(Path(f"saved/{name}_group.tsv"))["n_subjects"] == 2).all()
        description = describe_analysis(analysis, tables, "structured")
        assert description.question in page and description.method[:25] in page
    assert set(read_result_table(Path("saved/pairs.tsv"))["class_a"]) < set(names)


def test_regression_target_supports_every_analysis_without_classes():
    names = [name for name in ALL_ANALYSES if name not in ("pairs", "averaging")]
    result = onelayer.decode(make_regression_trials(), analyses=names, **FAST_CONFIG)
    result.save("saved")
    for name in names:
        assert result.tables[name]["test_rate"].max() > 0.4
        analysis, tables = result.study.analyses[name], result.analysis_tables[name]
        assert "%" not in describe_analysis(analysis, tables, "structured").answer


def test_answer_reports_confound():
    X, y = make_evoked_arrays(n_classes=2)
    result = onelayer.decode(
        make_trials_from_arrays(X, np.sort(y), True), analyses="time", **FAST_CONFIG
    )
    assert result.tables["time"]["confounded"].all()
    analysis, tables = result.study.analyses["time"], result.analysis_tables["time"]
    assert describe_analysis(analysis, tables, "").answer.startswith("Confound")


COUNT_PACKAGE = {
    "compute": """
import pandas as pd
from onelayer.analyses.base import MAIN_TABLE, Analysis

class CountAnalysis(Analysis):
    builtin_approach = "none"

    def compute_tables(self, subjects, decoder):
        return {MAIN_TABLE: pd.DataFrame({"n": [len(subjects[0].trials)]})}
""",
    "plot": """
def plot_results(analysis, context, tables):
    return context.create_figure("Count")[0]
""",
    "text": """
QUESTION, CAPTION = "How many?", "The trials."

def summarize_results(analysis, tables, approach):
    return f"There were {tables['']['n'].sum()} trials."

def describe_method(analysis):
    return "We counted."
""",
}


def test_new_analysis_needs_one_package_and_one_registry_entry(monkeypatch, tmp_path):
    (tmp_path / "count_analysis").mkdir()
    for role, source in COUNT_PACKAGE.items():
        (tmp_path / f"count_analysis/{role}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(ANALYSES, "count", resolve_name("count_analysis.compute:CountAnalysis"))
    result = onelayer.decode(make_trials(), analyses="count", **FAST_CONFIG)
    page = result.save("saved").read_text("utf-8")
    assert "There were 60 trials." in page and "We counted." in page


def test_workflow_equals_decode_and_reruns_only_affected_jobs():
    for seed in range(2):
        X, y = make_evoked_arrays(seed, n_trials=48, n_samples=8)
        np.savez(f"{seed}.npz", X=X, y=y, sfreq=64, channels=["Cz", "Pz", "Oz"])
    manifest = pd.DataFrame({"subject": ["01", "02"], "path": ["0.npz", "1.npz"]})
    manifest.to_csv("recordings.tsv", sep="\t", index=False)
    analyses = {"time": {}, "transfer": {"by": "subject"}, "pairs": {}}  # one of each kind of job
    write_study(analyses=analyses, **FAST_CONFIG)
    invoke_snakemake(*analyses, cores=2)

    subjects = {name: onelayer.load_trials("study.yaml", name) for name in manifest["subject"]}
    result = onelayer.decode(subjects, study="test", analyses=analyses, **FAST_CONFIG)
    result.save("saved")
    files = [file for name in analyses for file in Path("saved").glob(f"{name}*.tsv")]
    assert len(files) == 8
    for file in [*files, *(Path(f"saved/{name}.png") for name in analyses)]:
        assert file.read_bytes() == Path("results/test", file.name).read_bytes(), file

    write_study(analyses=analyses, **FAST_CONFIG | {"figures": {"formats": ["png"], "dpi": 60}})
    assert list_planned_jobs(*analyses) == set(analyses)

    Path("results/test/time.tsv").unlink()
    assert list_planned_jobs(*analyses) == {*analyses, "aggregate_time"}

    analyses |= {"averaging": {}, "time": {"window": 0.05}}
    write_study(analyses=analyses, **FAST_CONFIG)
    jobs = {f"analyse {subject} time ridge" for subject in subjects}
    jobs |= {f"analyse {subject} averaging structured" for subject in subjects}
    assert list_planned_jobs(*analyses) == jobs | {
        "aggregate_time",
        "time",
        "aggregate_averaging",
        "averaging",
    }

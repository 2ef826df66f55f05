"""The resources, source dependencies and preloaded modules of jobs."""

from importlib.util import find_spec
from types import SimpleNamespace

import pytest

from helpers.factories import make_evoked_arrays, write_npz, write_recordings_table
from onelayer.pipeline.forkserver import PRELOADED_MODULES
from onelayer.pipeline.job_resources import ResourceEstimator
from onelayer.pipeline.plan import WorkflowPlan
from onelayer.utils.code_hash import find_source_files
from onelayer.utils.resources import CORE_FLOPS_PER_SECOND


@pytest.mark.parametrize(("classes", "refit_count"), [("aabb", 4), ("abcd", 0)])
def test_evaluation_estimate_covers_refits_only_for_merged_markers(classes, refit_count):
    X, y = make_evoked_arrays(n_trials=48, n_classes=4)
    write_recordings_table(write_npz("a.npz", X=X, y=y, channels=["C3", "Cz", "C4"]))
    config = {"study": "test", "recordings": "recordings.tsv", "approaches": ["linear", "minmax"]}
    plan = WorkflowPlan(config | {"events": dict(zip("0123", classes, strict=True))})
    estimator, wildcards = ResourceEstimator(plan), SimpleNamespace(subject="01")
    actual = estimator.estimate_evaluation_job(wildcards)
    without_refits = estimator.estimate_subject_plot_job(wildcards)

    data_shape = plan.subjects["01"].data_shape
    costs = [decoder.estimate_cost(data_shape) for decoder in plan.study.approaches.values()]
    minutes = refit_count * sum(cost.flops for cost in costs) / CORE_FLOPS_PER_SECOND / 60
    memory_mb = max(cost.peak_bytes for cost in costs) / 1e6 if refit_count else 0
    assert actual.runtime_minutes - without_refits.runtime_minutes == pytest.approx(minutes)
    assert actual.memory_mb - without_refits.memory_mb == pytest.approx(memory_mb)


@pytest.mark.parametrize(
    ("job", "expected"), [("make_splits", False), ("analyze", False), ("rank_channels", True)]
)
def test_splits_and_analyses_do_not_import_channel_ranking(job, expected):
    names = {path.name for path in find_source_files(f"onelayer.pipeline.jobs.{job}")}
    assert ("channel_ranking.py" in names) == expected


@pytest.mark.parametrize("module", PRELOADED_MODULES)
def test_preloaded_module_exists(module):
    """The fork server ignores import errors, so a wrong name would only make jobs slower."""
    assert find_spec(module)

"""The real workflow, on small studies."""

import html
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from helpers.factories import (
    ROOT,
    invoke_snakemake,
    list_planned_jobs,
    make_evoked_arrays,
    read_result_tables,
    run_subprocess,
    write_npz,
    write_recordings_table,
    write_study,
)
from onelayer.utils.serialization import read_result_table


def test_quick_study_runs_every_approach():
    shutil.copy(ROOT / "config/quick.yaml", "study.yaml")
    options = "--config", "permutations=2", "figures={dpi: 50}"
    output = invoke_snakemake("all", "losses", *options, cores=2)
    assert "Report: results/quick/report.html" in output
    assert "“structured”, which validation" in output
    summary = read_result_table(Path("results/quick/summary.tsv"))
    assert list(summary["approach"]) == ["linear", "minmax", "svr", "structured"]
    assert (summary["test_rate"] > 0.25).all() and (summary["gap"] <= 1e-3).all()

    linear_rate = pytest.approx(summary["test_rate"][0])
    rates = read_result_table(Path("results/quick/rates.tsv")).query("approach == 'linear'")
    assert rates.query("chosen")["test_rate"].mean() == linear_rate
    predictions = read_result_table(Path("results/quick/01/predictions.tsv"))
    predictions = predictions.query("approach == 'linear'")
    assert np.mean(predictions["label"] == predictions["predicted"]) == linear_rate
    curves = read_result_table(Path("results/quick/01/figure1.tsv"))
    plotted = curves.pivot(index="n_channels", columns="curve", values="test_rate")
    assert list(plotted["λ² = 160"]) == pytest.approx(
        list(rates.query("lambda2 == 160").groupby("n_channels")["test_rate"].mean())
    )
    assert (plotted.filter(like="oracle").squeeze() >= plotted["λ² = 160"]).all()
    for name in ("01/figure1.pdf", "01/figure2.png", "01/comparison.png", "losses.png"):
        assert Path("results/quick", name).stat().st_size > 5000
    invoke_snakemake("--report", "snakemake.html", *options)
    assert "figure1.png" in Path("snakemake.html").read_text()


def test_user_text_is_escaped_and_recordings_are_unchanged():
    names = np.array(["<b>$x$&", "=1+1", "$\\frac{$"])
    directory = Path('it\'s "here" [é] {x} $(touch ran)')
    directory.mkdir()
    files = [
        write_npz(
            directory / f"{seed}.npz", seed, y=names[make_evoked_arrays(seed, n_trials=48)[1]]
        )
        for seed in (0, 1)
    ]
    write_recordings_table(("../../`touch ran`", files[0]), ("=NA()", files[1]))
    rbf = {"loss": "epsilon", "kernel": "rbf", "lambda2": [0.1]}
    write_study(
        study="../out",
        approaches={"_a/$b$": rbf},
        figures={"formats": ["svg"], "dpi": 50},
        permutations=1,
    )
    before = [file.read_bytes() for file in files]
    invoke_snakemake(cores=2)
    (results,) = Path("results").iterdir()
    expected_names = {directory.name, "recordings.tsv", "study.yaml", "results", ".snakemake"}
    assert set(os.listdir()) == expected_names
    page = (results / "report.html").read_text()
    assert "<b>$x$&" not in page and "<b>$x$&" in html.unescape(page)
    assert 'src="http' not in page and "<script" not in page and "All 2 subjects" in page
    assert "\n'=NA()\t" in (results / "summary.tsv").read_text()
    assert "<!-- &lt;b&gt;$x$&amp; -->" in (results / "confusion.svg").read_text()
    invoke_snakemake("--delete-all-output")
    assert [file.read_bytes() for file in files] == before and not list(results.rglob("*.tsv"))


def test_methods_report_distinct_split_count():
    write_recordings_table(*(write_npz(f"{seed}.npz", seed) for seed in range(4)))
    write_study(split="blocks", permutations=5)
    invoke_snakemake(cores=2)
    page = Path("results/test/report.html").read_text()
    assert "4 distinct splits, about 25% of the trials" in page
    assert "<code>01/models/linear.npz</code>" in page and "0 (64), 1 (64)" in page


def test_invalid_config_stops_run_before_any_job():
    write_study(chanels=["Cz"])
    output = invoke_snakemake(expect_failure=True)
    assert "Did you mean 'channels'?" in output and "Traceback" not in output
    assert not Path("results").exists()


def test_default_study_loads_only_without_config():
    command = [sys.executable, "-m", "snakemake", "-s", ROOT / "Snakefile", "-n", "figure1"]
    output = run_subprocess(command)
    assert "results/paper/01/figure1.png" in output and "minmax" not in output
    write_recordings_table(write_npz("a.npz"))
    assert "results/custom/01" in run_subprocess(
        [*command, "--config", "study=custom", "recordings=recordings.tsv"]
    )


def test_each_stage_is_a_target():
    write_recordings_table(write_npz("a.npz"))
    write_study(approaches=["linear"])
    jobs = list_planned_jobs("preprocess", "rank", "sweep", "models")
    assert {job.split()[0] for job in jobs} == {
        *("preprocess", "rank", "sweep", "models"),
        *("cut_trials", "make_splits", "rank_channels", "sweep_lambda", "fit_model"),
    }
    assert {"draw_paper 01 figure1", "draw_subject 01"} <= list_planned_jobs("draw")


def test_one_core_and_two_give_the_same_tables():
    X, y = make_evoked_arrays(
        n_trials=240, n_classes=6, n_channels=3, n_samples=90, effect_size=0.3
    )
    write_recordings_table(write_npz("a.npz", X=X, y=y, channels=["C3", "Cz", "C4"]))
    write_study(approaches=["linear", "minmax"], permutations=1)
    invoke_snakemake("evaluate", cores=1)
    expected = read_result_tables()
    shutil.rmtree("results")
    invoke_snakemake("evaluate", "--set-threads", "sweep_lambda=2", cores=2)
    assert read_result_tables() == expected


def test_job_uses_one_blas_thread_regardless_of_environment():
    code = (
        "import onelayer.pipeline.jobs.__main__, scipy.linalg, threadpoolctl;"
        "print({pool['num_threads'] for pool in threadpoolctl.threadpool_info()})"
    )
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "8"}
    assert run_subprocess([sys.executable, "-c", code], env=environment) == "{1}\n"

"""Each job hashes only the analysis modules that it runs."""

import json
import shutil
import subprocess
import sys

import pytest

from onelayer.analyses.registry import ANALYSES
from onelayer.utils.code_hash import PACKAGE_DIRECTORY, find_source_files

FITTING_JOBS = ["preprocess", "rank_channels", "sweep", "fit_model", "evaluate"]
ANALYSIS_JOBS = ["analyze", "aggregate_analysis"]
PRESENTATION_MODULES = {"plot", "plotting", "figure", "text", "description"}
PRINT_DIGESTS = """
import json
from onelayer.analyses.registry import ANALYSES, identify_analysis_code
roles = "compute", "plot", "text"
print(json.dumps({name: identify_analysis_code(name, *roles) for name in ANALYSES}))
"""


def list_hashed_files(module):
    return {file.relative_to(PACKAGE_DIRECTORY) for file in find_source_files(module)}


@pytest.mark.parametrize(
    "module",
    [f"onelayer.pipeline.jobs.{job}" for job in FITTING_JOBS + ANALYSIS_JOBS]
    + [cls.get_module_name("compute") for cls in ANALYSES.values()]
    + ["onelayer.study.schema"],
)
def test_computation_hashes_no_plot_or_text_module(module):
    files = list_hashed_files(module)
    assert len(files) > 5
    assert not [file for file in files if file.parts[0] in ("viz", "report")]
    assert not {file.stem for file in files if file.parts[0] == "analyses"} & PRESENTATION_MODULES


@pytest.mark.parametrize("job", [*FITTING_JOBS, *ANALYSIS_JOBS, "plot_analysis"])
def test_job_module_hashes_no_specific_analysis(job):
    files = list_hashed_files(f"onelayer.pipeline.jobs.{job}")
    assert not {file.parent.name for file in files} & ANALYSES.keys()


def test_edit_changes_only_digests_of_modules_that_import_it(tmp_path):
    package = shutil.copytree(PACKAGE_DIRECTORY, tmp_path / "onelayer")

    def compute_digests():
        output = subprocess.check_output([sys.executable, "-c", PRINT_DIGESTS], cwd=tmp_path)
        return {(name, *item) for name, code in json.loads(output).items() for item in code.items()}

    before = compute_digests()
    for name in ["viz/style.py", "analyses/time/text.py", "analyses/pairs/compute.py"]:
        with (package / name).open("a", encoding="utf-8") as file:
            file.write("EDITED = True\n")
    changed = {(name, role) for name, role, _ in compute_digests() - before}
    expected = {("time", "text"), ("pairs", "compute"), ("pairs", "text")}
    assert changed == expected | {(name, "plot") for name in ANALYSES}

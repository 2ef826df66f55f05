"""Every command and code block of the manual runs, page by page, in a mock clone.

A block that cannot run here has `<!-- not run: reason -->` above it. Right under a page's title,
that comment holds for the whole page.
"""

import os
import re
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import yaml

from helpers import synthetic_recordings
from helpers.factories import ROOT, run_subprocess

pytestmark = pytest.mark.system

CODE_BLOCK_PATTERN = re.compile(
    r"^(<!-- not run: .+ -->\n+)?( *)```(\w*)\n((?:.*\n)*?)\2```$", re.MULTILINE
)
RECIPES_PAGE = ROOT / "docs/recipes.md"


def list_code_blocks(page):
    """Return the language and the code of each block that must run."""
    text = page.read_text()
    matches = [] if re.match(r"# .*\n+<!-- not run: ", text) else CODE_BLOCK_PATTERN.findall(text)
    return [
        (language, code)
        for skip_comment, _, language, code in matches
        if language != "text" and not skip_comment
    ]


PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if list_code_blocks(page)
]


@pytest.fixture(autouse=True)
def mock_clone(tmp_path):
    for name in "Snakefile", "config", "workflow", "environment.yml":
        Path(name).symlink_to(ROOT / name)
    Path("run").write_text(f'#!/bin/sh\nexec "{ROOT}/run" "$@"\n')
    Path("run").chmod(0o755)
    variables = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTEST_ADDOPTS": "--help",  # so that `./run pytest` does not start the tests again
        "_MNE_FAKE_HOME_DIR": str(tmp_path),  # MOABB writes to MNE's settings
        "MNE_DATA": str(tmp_path),
    }
    with mock.patch.dict(os.environ, variables), mock.patch("tempfile.tempdir", str(tmp_path)):
        yield


def run_study(config):
    """Run ``config``. Without the key `study` it is a fragment, which extends the faces study."""
    defaults = synthetic_recordings.FAST_CONFIG
    if "study" not in config:
        defaults = synthetic_recordings.FACES_CONFIG | {"study": "part"}
    Path("block.yaml").write_text(yaml.safe_dump(defaults | config, sort_keys=False))
    run_subprocess(["onelayer", "run", "block.yaml"])


def run_block(language, code, namespace):
    print(code)  # pytest shows it if the block fails
    if language == "sh":
        run_subprocess(["bash", "-e", "-o", "pipefail", "-c", code])
    elif language == "python":
        exec(code, namespace)
    elif language == "yaml":
        run_study(yaml.safe_load(code))
    else:
        pytest.fail("Mark this block as sh, python or yaml, or as text if it is not code.")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if p != RECIPES_PAGE], ids=lambda page: page.stem
)
def test_code_blocks_of_page_run(page):
    namespace = synthetic_recordings.write_faces_study(np.random.default_rng(0))
    code = "".join(code for _, code in list_code_blocks(page))
    if "onelayer init" in code:  # which writes these itself
        Path("study.yaml").unlink()
        Path("recordings.tsv").unlink()
    elif "results/faces/" in code:
        run_study(synthetic_recordings.FACES_CONFIG | {"analyses": ["pairs"]})
    for language, code in list_code_blocks(page):
        run_block(language, code, namespace)


def test_each_recipe_detects_simulated_effect(monkeypatch):
    synthetic_recordings.write_recipe_recordings(np.random.default_rng(0))
    fake = synthetic_recordings.make_fake_moabb_dataset()
    monkeypatch.setattr("moabb.datasets.BNCI2014_001", lambda: fake)
    for language, code in list_code_blocks(RECIPES_PAGE):
        run_block(language, code, {})
        if language == "yaml":
            study = yaml.safe_load(code)
            summary = pd.read_csv(f"results/{study['study']}/summary.tsv", sep="\t")
            assert set(summary["approach"]) == set(study["approaches"])
            assert summary["correlation" if "target" in study else "test_rate"].min() > 0.8
            assert summary["p_value"].max() < 0.001 and not summary["confounded"].any()

import re
import tomllib

import pytest
import yaml

from helpers.factories import ROOT, make_study_config
from onelayer import InputError
from onelayer.study import config_docs
from onelayer.study.schema import Study
from onelayer.utils.code_hash import find_source_files


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"permutatons": 3}, "Did you mean 'permutations'"),
        ({"approaches": {"minmax": {"lamda2": [1]}}}, "Did you mean 'lambda2'"),
        ({"approaches": {"minmx": {}}}, "Did you mean 'minmax'"),
        ({"approaches": {"linear": {"kernel": "rbf"}}}, "kernel does not apply"),
        ({"approaches": {"svr": {"lambda2": [0, 1]}}}, "λ² > 0"),
        ({"approaches": {"minmax": {"solver": "quadprog", "lambda2": [0]}}}, "singular"),
        ({"window": [1, 0]}, "below the second"),
        ({"exclude": {1: "asleep"}}, "in quotes"),
        ({"events": {1: True}}, "in quotes"),
        ({"simulation": {}}, "remove simulation"),
        ({"seed": -1, "ranking": "best"}, "2 problems"),
    ],
)
def test_invalid_config_raises_input_error(keys, message):
    with pytest.raises(InputError, match=message):
        make_study_config(**keys)


def test_yaml_and_command_line_values_are_coerced():
    keys = yaml.safe_load(
        "approaches: {minmax: {lambda2: [1e-3, 1], tol: 1e-6, least_norm: 'false'}}"
    )
    chosen = make_study_config(
        **keys, window=["0", "0.8"], decimate="4", bandpass=["1", "null"], reject="None"
    )
    settings = chosen.approaches["minmax"]
    assert (settings.grid, settings.tol, settings.least_norm) == ((0.001, 1.0), 1e-6, False)
    assert (chosen.window, chosen.decimate, chosen.bandpass, chosen.reject) == (
        (0, 0.8),
        4,
        (1, None),
        None,
    )


def test_default_grids_hold_the_papers_values():
    assert {0, 160} < set(make_study_config().approaches["linear"].grid)
    assert {0, 0.1} < set(make_study_config().approaches["minmax"].grid)


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/*.yaml")), ids=lambda path: path.name)
def test_shipped_studies_are_valid(path):
    keys = yaml.safe_load(path.read_text())
    assert list(Study.from_mapping(keys).approaches) == list(keys["approaches"])


def test_key_reference_is_complete_and_current():
    for group in config_docs.CONFIG_SECTIONS.values():
        assert config_docs.read_field_descriptions(group).keys() >= group.model_fields.keys()
    current = (ROOT / "config/README.md").read_text() == config_docs.render_config_reference()
    assert current, "run python -m onelayer.study.config_docs"


def test_dependency_lists_agree():
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    project = pyproject["project"]
    *conda, pip = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    listed = {name.replace("matplotlib-base", "matplotlib") for name in conda + pip["pip"]}
    python_version = (ROOT / ".python-version").read_text().strip()
    assert project["requires-python"] == f">={python_version}"
    assert listed == {*project["dependencies"], "pip", "immutables", f"python={python_version}"}
    pinned = {line.split("==")[0] for line in (ROOT / "requirements.txt").read_text().splitlines()}
    groups = pyproject["dependency-groups"]
    expected = project["dependencies"] + groups["build"] + groups["lint"] + groups["test"]
    assert {re.match(r"[\w-]+", name)[0] for name in expected} <= pinned


def test_job_hashes_only_its_own_imports():
    def list_hashed_files(job):
        files = find_source_files(f"onelayer.pipeline.jobs.{job}")
        return {f"{file.parent.name}/{file.name}" for file in files}

    sweep, preprocess = list_hashed_files("sweep"), list_hashed_files("preprocess")
    assert {"solvers/admm.py", "minmax/exact.py", "features/structured.py"} <= sweep
    assert {"readers/edf.py", "preprocessing/filtering.py"} <= preprocess
    assert "report/page.html" in list_hashed_files("write_report")
    assert not any(name.startswith(("viz/", "readers/", "report/")) for name in sweep)
    assert not any(name.startswith(("solvers/", "viz/")) for name in preprocess)


def test_method_page_names_existing_functions():
    links = re.findall(
        r"\[`([\w.]+)`\]\(\.\./(workflow/[^)]+)\)", (ROOT / "docs/method.md").read_text()
    )
    assert len(links) > 8
    for name, path in links:
        assert re.search(rf"(def|class) {name.split('.')[-1]}\b", (ROOT / path).read_text()), name

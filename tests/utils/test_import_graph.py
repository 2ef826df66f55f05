"""The rerun digest follows every form of import."""

from pathlib import Path

import pytest

from onelayer.utils.import_graph import find_imported_files

PACKAGE_FILES = {
    "__init__.py": (
        "from typing import TYPE_CHECKING\n"
        "if TYPE_CHECKING:\n"
        "    from app.core.target import value as lazy_value\n"
        "    from app.unused import other\n"
        "def __getattr__(name): ..."
    ),
    "unused.py": "other = 0",
    "core/__init__.py": "",
    "core/target.py": "value = 1",
    "facade/__init__.py": "from ..core.target import value",
    "facade/empty.py": "",
    "jobs/__init__.py": "",
    "jobs/sibling.py": "from app.core.target import value\nfrom . import job",
}


def find_dependencies(source):
    root = Path("app").resolve()
    for name, text in (PACKAGE_FILES | {"jobs/job.py": source}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return {file.relative_to(root).as_posix() for file in find_imported_files("app.jobs.job", root)}


@pytest.mark.parametrize(
    "source",
    [
        "from app.core.target import value",
        "from app.core import (  # a comment (with parentheses)\n    target as alias,\n)",
        "from app.core \\\n    import target",
        "from app.core.target import *",
        "from app.core import *",
        "import app.core.target",
        "import os, app.core.target as alias",
        "from ..core import target",
        "from .sibling import value",
        "from . import sibling",
        "from app.facade import value",
        "import app.facade.empty",
        "from app import lazy_value",
        "import app\nprint(app.lazy_value.real)",
        "from app import core\ncore.target.value",
        "x = 1; import app.core.target",
        "def run():\n    from app.core import target",
        "class A:\n    async def run(self):\n        with x: import app.core.target",
        "try: pass\nexcept OSError: import app.core.target",
        "try: pass\nfinally: import app.core.target",
        "match x:\n    case 1: import app.core.target",
        "if TYPE_CHECKING: pass\nelse: import app.core.target",
        "if not TYPE_CHECKING: import app.core.target",
        "importlib.import_module('app.core.target')",
        "import_module('..core.target', __package__)",
        "import_module(f'app.core.{name}')",
        "__import__('app.core.target')",
    ],
)
def test_import_form_is_followed(source):
    dependencies = find_dependencies(source)
    assert {"core/target.py", "core/__init__.py"} <= dependencies
    assert "unused.py" not in dependencies


@pytest.mark.parametrize(
    "source",
    [
        "if TYPE_CHECKING:\n    from app.core import target",
        "if typing.TYPE_CHECKING:\n    import app.core.target",
        '"""\nfrom app.core import target\n"""',
        "import application.core.target",
    ],
)
def test_import_that_never_runs_in_the_package_is_ignored(source):
    assert find_dependencies(source) == {"__init__.py", "jobs/__init__.py", "jobs/job.py"}

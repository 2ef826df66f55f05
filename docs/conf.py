"""Sphinx's settings. `docs/build` reads the Markdown where it lies, from the repository's root."""

import inspect
import re
from typing import Any

import onelayer

project = "onelayer"
release = onelayer.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]

root_doc = "README"
include_patterns = ["*.md", "config/README.md", "docs/*.md", "docs/api.rst"]
exclude_patterns = [".*", "data", "results", "docs/_site"]  # only to spare the search for pages
myst_heading_anchors = 4
myst_enable_extensions = ["html_image"]

default_role = "py:obj"
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings say more, with shapes
autosummary_generate = False
napoleon_use_ivar = True
napoleon_use_rtype = False
strip_signature_backslash = True  # without it, an attribute such as coef_ loses its underscore
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"onelayer {release}"
html_show_copyright = False
html_copy_source = False

PAGE_IN_TABLE = re.compile(r"^\| \[(.+?)\]\((\S+)\.md\) \|", re.MULTILINE)


def fill_in(app: Any, page: str, source: list[str]) -> None:
    """The README's table of pages is the site's menu, and `onelayer.__all__` its API."""
    if page == root_doc:
        manual = source[0].partition("\n## Manual\n")[2]
        menu = [f"{title} <{path}>" for title, path in PAGE_IN_TABLE.findall(manual)]
        source[0] += "\n".join(["\n```{toctree}", ":hidden:", *menu, "docs/api", "```"])
    if page == "docs/api":
        source[0] = source[0].replace("PUBLIC_NAMES", "\n   ".join(onelayer.__all__))


def is_left_out(app: Any, kind: str, name: str, member: Any, *_: Any) -> bool | None:
    """Methods that scikit-learn adds, and a transformer's `step`. None lets Sphinx decide."""
    is_foreign = inspect.isfunction(member) and not member.__module__.startswith("onelayer")
    return True if is_foreign or name == "step" else None


def drop_the_tagline(app: Any, kind: str, name: str, obj: Any, options: Any, lines: list) -> None:
    if kind == "module":
        lines.clear()


def setup(app: Any) -> None:
    app.connect("source-read", fill_in)
    app.connect("autodoc-skip-member", is_left_out)
    app.connect("autodoc-process-docstring", drop_the_tagline)

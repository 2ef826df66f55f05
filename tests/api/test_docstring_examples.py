"""The examples in the docstrings run, and print what they show."""

import doctest
from importlib import import_module

import pytest

import onelayer
from helpers.factories import ROOT

SOURCE = ROOT / "workflow"
MODULES = [
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(SOURCE.rglob("*.py"))
    if ">>> " in path.read_text()
]


@pytest.mark.parametrize("module", MODULES)
def test_docstring_examples_pass(module):
    outcome = doctest.testmod(import_module(module), optionflags=doctest.NORMALIZE_WHITESPACE)
    assert outcome.attempted and not outcome.failed


@pytest.mark.parametrize("name", sorted(set(onelayer.__all__) - {"InputError"}))
def test_each_public_name_has_an_example(name):
    assert ">>> " in getattr(onelayer, name).__doc__

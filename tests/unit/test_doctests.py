"""Runs the examples in the package's docstrings."""

import doctest
import importlib

import pytest

from tests.helpers.paths import REPOSITORY_ROOT

pytestmark = pytest.mark.unit

MODULE_NAMES = [
    ".".join(path.relative_to(REPOSITORY_ROOT).with_suffix("").parts)
    for path in sorted(REPOSITORY_ROOT.glob("lbpnet_jax/**/*.py"))
    if ">>>" in path.read_text()
]


@pytest.mark.parametrize("module_name", MODULE_NAMES)
def test_docstring_examples_pass(module_name):
    results = doctest.testmod(importlib.import_module(module_name))
    assert results.attempted > 0
    assert results.failed == 0

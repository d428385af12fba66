"""The registry is the one place that knows the methods by name."""

import ast
import subprocess
import sys

import pytest
from helpers import ROOT

from oomdp_lang.methods.registry import METHODS, NAMES

PACKAGE = ROOT / "oomdp_lang"
COMMON_WORDS = ("auto", "value", "plan")
"""These also name other things, so they count only in a comparison or a table that speaks of methods."""


def names_in(text):
    """The names of methods that a text has as string constants."""
    for statement in ast.walk(ast.parse(text)):
        if isinstance(statement, ast.Constant) and statement.value in NAMES and statement.value not in COMMON_WORDS:
            yield statement.value
        elif isinstance(statement, ast.Compare | ast.Dict | ast.Match) and "method" in ast.unparse(statement).lower():
            yield from (n.value for n in ast.walk(statement) if isinstance(n, ast.Constant) and n.value in COMMON_WORDS)


def test_no_other_folder_names_a_method():
    assert list(names_in("x = job.method == 'auto' or y in ('opt',)")) == ["auto", "opt"]
    outside = [path for path in PACKAGE.rglob("*.py") if PACKAGE / "methods" not in path.parents]
    assert [(path.name, name) for path in outside for name in names_in(path.read_text(encoding="utf-8"))] == []


def test_listing_the_methods_imports_no_numpy():
    code = "import sys, oomdp_lang.methods.registry as r; r.vocabulary(); print('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


@pytest.mark.parametrize("name", METHODS)
def test_a_builder_is_found(name):
    assert callable(METHODS[name].build)

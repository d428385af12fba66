"""Folders import only those before them. Imports inside functions and for type checking count too."""

import ast
from graphlib import TopologicalSorter

import pytest
from helpers import ROOT

import oomdp_lang as oomdp

PACKAGE = ROOT / "oomdp_lang"
ORDER = [
    *("version", "limits", "errors", "arguments", "entry_points", "progress", "files", "cache", "archive", "cores"),
    *("value_classes", "syntax", "model", "check", "native", "codegen", "runtime", "api"),
]
"""The front half. All other folders come after these, in any order that has no circle."""


def imports_of(path):
    """The full name of all that a file imports from the package, as in `syntax.tree.Name`."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        names = []
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        yield from (name.partition(".")[2] for name in names if name.partition(".")[0] == "oomdp_lang")


def files_of(layer):
    return sorted((PACKAGE / layer).rglob("*.py")) or [PACKAGE / f"{layer}.py"]


@pytest.mark.parametrize("layer", ORDER)
def test_a_layer_imports_only_earlier_ones(layer):
    allowed = ORDER[: ORDER.index(layer) + 1]
    imports = [(path.name, name) for path in files_of(layer) for name in imports_of(path)]
    assert [(file, name) for file, name in imports if name.partition(".")[0] not in allowed] == []


def test_only_the_checker_knows_its_files():
    outside = [path for path in PACKAGE.rglob("*.py") if path not in files_of("check")]
    used = {name for path in outside for name in imports_of(path) if name.startswith("check.")}
    assert used and all(name.count(".") == 1 and not (PACKAGE / "check" / f"{name[6:]}.py").exists() for name in used)


def test_imports_inside_functions_are_seen():
    assert "runtime.canonical.Search" in set(imports_of(PACKAGE / "runtime" / "keys.py"))


def test_no_imports_go_in_a_circle_across_folders():
    needs = {}
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        needs.setdefault(layer, set()).update({name.partition(".")[0] for name in imports_of(path)} - {layer})
    assert "task_mapping" in needs["methods"]
    TopologicalSorter(needs).prepare()  # It raises an error that lists a circle.


def test_no_folder_has_a_public_name():
    """Importing it would replace the function of that name."""
    assert {path.stem for path in PACKAGE.iterdir()} & set(oomdp.__all__) == set()

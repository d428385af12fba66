"""All that users can name has a docstring, and so has every public name of the learning half."""

import ast
import inspect
import textwrap

import pytest
from helpers import ROOT

import oomdp_lang as oomdp

FOLDERS = ("values", "learning", "task_mapping", "methods", "spectral")
FILES = [path for folder in FOLDERS for path in sorted((ROOT / "oomdp_lang" / folder).rglob("*.py"))]


def public(body):
    return [node for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("_")]


def tree_of(thing):
    """The source tells, since a dataclass or a named tuple makes up a docstring of its own."""
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


@pytest.mark.parametrize("name", oomdp.__all__)
def test_a_public_name_and_its_members_are_documented(name):
    thing = getattr(oomdp, name)
    assert ast.get_docstring(tree_of(thing))
    own = [cls for cls in getattr(thing, "__mro__", ()) if cls.__module__.startswith("oomdp_lang")]
    members = {member.name for cls in own for member in public(tree_of(cls).body)}
    assert [member for member in members if not inspect.getdoc(getattr(thing, member))] == []


def test_the_learning_half_is_documented():
    """A method that a protocol or an abstract class describes needs no more."""
    modules = {path: ast.parse(path.read_text(encoding="utf-8")) for path in FILES}
    named = [node for module in modules.values() for node in public(module.body)]
    classes = [node for node in named if isinstance(node, ast.ClassDef)]
    seams = [cls for cls in classes if any(ast.unparse(base).startswith(("Protocol", "ABC")) for base in cls.bases)]
    described = {member.name for cls in seams for member in public(cls.body) if ast.get_docstring(member)}
    named += [member for cls in classes for member in public(cls.body) if member.name not in described]
    assert len(named) > 200
    assert [node.name for node in named if not ast.get_docstring(node)] == []
    assert [path.name for path, module in modules.items() if not ast.get_docstring(module)] == []

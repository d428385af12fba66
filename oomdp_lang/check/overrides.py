"""Finds the declarations that hold in one task: the nearest of `--set`, the task, its parents and the top level."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from oomdp_lang import limits
from oomdp_lang.check.steps import declare_counter
from oomdp_lang.errors import OomdpError, suggestion, unknown
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.diagnostics import Diagnostic
from oomdp_lang.syntax.parser import ParsedFile, parse_formula
from oomdp_lang.syntax.program import DEFAULT_TASK, Program, tasks_of
from oomdp_lang.syntax.reserved import RESERVED, SETTINGS
from oomdp_lang.syntax.source import Source

_CAPACITY = re.compile(r"capacity[ .]+(\S+)")
"""How `--set` names the capacity of a class."""


@dataclass
class Declarations:
    """The declarations that hold in one task, by kind."""

    names: dict[str, tree.Declaration] = field(default_factory=dict)
    """The shared namespace. An enum's members lead to the enum."""
    actions: dict[str, tree.Action] = field(default_factory=dict)
    settings: dict[str, tree.Setting] = field(default_factory=dict)
    capacities: dict[str, tree.Capacity] = field(default_factory=dict)
    """By the name of the class."""
    inits: list[tree.Init] = field(default_factory=list)
    after: tree.After | None = None
    options: dict[str, tree.Option] = field(default_factory=dict)
    policies: dict[str, tree.Policy] = field(default_factory=dict)
    features: tree.Features | None = None
    view: tree.View | None = None
    counter: tree.Object | None = None
    """The object that holds `steps`, where a rule reads that."""
    own: set[str] = field(default_factory=set)
    """The names and settings that the task or a parent gives."""
    errors: list[Diagnostic] = field(default_factory=list)


def declarations_of(program: Program, task: str, overrides: Mapping[str, str]) -> Declarations:
    """The top level's declarations, overridden by each ancestor's, by the task's, and by the caller's."""
    found = Declarations()
    _add_level(found, program.declarations, is_top=True)
    for ancestor in reversed(_lineage(program, task, found.errors)):
        _add_level(found, ancestor.settings, is_top=False)
        found.own.update(map(_key, ancestor.settings))
    constants = [name for name, node in found.names.items() if isinstance(node, tree.Const)]
    for name, text in overrides.items():
        capacity = _CAPACITY.fullmatch(name)
        if name not in constants and name not in SETTINGS and not capacity:
            raise OomdpError(unknown("constant or setting", name, [*constants, *SETTINGS]))
        value = parse_formula(Source.of(f"<{name}>", text))
        if capacity:
            found.capacities[capacity[1]] = tree.Capacity(value.span, tree.Name(value.span, capacity[1]), value)
        elif name in SETTINGS and (name not in constants or name in RESERVED):
            found.settings[name] = tree.Setting(value.span, tree.Name(value.span, name), value)
        else:
            found.names[name] = tree.Const(value.span, tree.Name(value.span, name), value)
    declare_counter(found)
    return found


def capacity_name(class_name: str) -> str:
    """The name by which `--set`, `set` and `sweep` replace a class's capacity."""
    return f"capacity.{class_name}"


def _key(setting: tree.Declaration) -> str:
    return capacity_name(setting.name.text) if isinstance(setting, tree.Capacity) else setting.name.text


def twice(name: tree.Name, first: tree.Name) -> Diagnostic:
    """The error for a second declaration of a name."""
    place = f"line {first.span.line}" if first.span.source is name.span.source else first.span
    return Diagnostic(name.span, f"`{name.text}` is declared twice; the first is at {place}")


def _lineage(program: Program, name: str, errors: list[Diagnostic]) -> list[tree.Task]:
    tasks = tasks_of(program)
    lineage = list(filter(None, [tasks[name]]))
    while lineage and (parent := lineage[-1].parent):
        task = tasks.get(parent.text)
        if task is None and parent.text == DEFAULT_TASK and any(map(_has_no_task, program.files)):
            break
        if task is None:
            errors.append(Diagnostic(parent.span, f"there is no task `{parent.text}`{suggestion(parent.text, tasks)}"))
            break
        if task in lineage:
            errors.append(Diagnostic(parent.span, f"the task `{parent.text}` extends itself"))
            break
        lineage.append(task)
    return lineage


def _has_no_task(file: ParsedFile) -> bool:
    return not any(isinstance(node, tree.Task) for node in file.declarations)


def _add_level(found: Declarations, nodes: Iterable[tree.Declaration], is_top: bool) -> None:
    seen: dict[tuple[type, str], tree.Name] = {}
    for node in nodes:
        if len(found.errors) > limits.ERRORS:
            return
        is_shared = isinstance(node, tree.Const | tree.Enum | tree.Class | tree.Function | tree.Effect | tree.Object)
        for name in (node.name, *(node.members if isinstance(node, tree.Enum) else ())):
            is_source = isinstance(node, tree.Task | tree.Option | tree.Policy)
            space = tree.Declaration if is_shared else tree.Task if is_source else type(node)
            first = seen.setdefault((space, name.text), name)
            if first is not name and not isinstance(node, tree.DomainLine):
                found.errors.append(twice(name, first))
            elif is_shared:
                _add_name(found, name, node, is_top)
            elif isinstance(node, tree.Action):
                found.actions[name.text] = node
            elif isinstance(node, tree.Setting):
                found.settings[name.text] = node
            elif isinstance(node, tree.Capacity):
                found.capacities[name.text] = node
            elif isinstance(node, tree.Init):
                found.inits.append(node)
            elif isinstance(node, tree.After):
                found.after = node
            elif isinstance(node, tree.Option):
                found.options[name.text] = node
            elif isinstance(node, tree.Policy):
                found.policies[name.text] = node
            elif isinstance(node, tree.Features):
                found.features = node
            elif isinstance(node, tree.View):
                found.view = node


def _add_name(found: Declarations, name: tree.Name, node: tree.Declaration, is_top: bool) -> None:
    replaced = found.names.get(name.text)
    if name.text in RESERVED:
        found.errors.append(Diagnostic(name.span, f"`{name.text}` is a reserved word; pick another name"))
    elif replaced and type(replaced) is not type(node):
        found.errors.append(twice(name, replaced.name))
        return
    elif not is_top and isinstance(node, tree.Const) and not replaced:
        constants = [known for known, other in found.names.items() if isinstance(other, tree.Const)]
        message = f"there is no top-level constant `{name.text}` to replace{suggestion(name.text, constants)}"
        found.errors.append(Diagnostic(name.span, message))
    found.names[name.text] = node

"""Dominance between tasks (MacGlashan, 2013, section 4.1): which sources can be mapped into a target, and which help.

A task's signature counts its objects by class, task classes aside. One dominates another if no count is lower.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from oomdp_lang.model import ir, types
from oomdp_lang.model.task import TaskModel


@dataclass(frozen=True)
class Verdict:
    """Whether a source is used, and why."""

    name: str
    is_kept: bool
    reason: str

    def __str__(self) -> str:
        return f"{self.name}: {'kept' if self.is_kept else 'dropped'}, {self.reason}"


def incompatibility(source: TaskModel, target: TaskModel, loosely: bool = False) -> str | None:
    """Why no mapping leads from the target's states to the source's, if none does. Loose ones can make up objects."""
    if differences := _differences(source, target):
        return "its domain differs: " + "; ".join(differences)
    if not loosely and not target.signature.dominates(source.signature):
        return f"the target's signature {target.signature} does not dominate its {source.signature}"
    return None


def state_incompatibility(source: TaskModel, target: TaskModel, loosely: bool = False) -> str | None:
    """Why the target's states cannot be read as the source's. Their actions do not matter for that."""
    return incompatibility(replace(source, actions=()), target, loosely)


def counterpart(attribute: ir.Attribute, class_name: str, target: TaskModel) -> ir.Attribute | None:
    """The attribute of that name which objects of a class have in the target."""
    cls = target.classes.get(class_name)
    return next((a for a in target.attributes if cls and a.name == attribute.name and cls.extends(a.owner)), None)


def _differences(source: TaskModel, target: TaskModel) -> list[str]:
    found = []
    for name in source.signature:
        if name not in target.classes or target.classes[name].is_task:
            found.append(f"the target has no ordinary class {name}")
            continue
        for attribute in source.attributes_of(source.population.exactly(name)[0]):
            other = counterpart(attribute, name, target)
            if other is None:
                found.append(f"the target's {name} has no `{attribute.name}`")
            elif _form(attribute.axes, attribute.type) != _form(other.axes, other.type):
                forms = _form(attribute.axes, attribute.type), _form(other.axes, other.type)
                found.append(f"`{name}.{attribute.name}` is {forms[0]} there, but {forms[1]} in the target")
            elif any(_is_wider(*pair) for pair in zip(attribute.axes, other.axes, strict=True)):
                found.append(f"the array `{name}.{attribute.name}` has cells there that the target lacks")
    actions = {action.name: action for action in target.actions}
    for action in source.actions:
        if action.name not in actions:
            found.append(f"the target has no action `{action.name}`")
        elif _parameters(action) != _parameters(actions[action.name]):
            forms = _parameters(action), _parameters(actions[action.name])
            found.append(
                f"`{action.name}` takes {forms[0] or 'nothing'} there, but {forms[1] or 'nothing'} in the target"
            )
    return list(dict.fromkeys(found))


def _parameters(action: ir.Action) -> str:
    return f"[{', '.join(_form(field.axes, field.type) for field in action.fields)}]" if action.fields else ""


def _form(axes: Sequence[ir.Axis], type_: types.Type | None = None) -> str:
    def described(type_: types.Type) -> str:
        members = f" {{{', '.join(type_.members)}}}" if isinstance(type_, types.Enum) else ""
        return f"{types.unbounded(type_)}{members}"

    indexes = f"[{', '.join(described(axis.type) for axis in axes)}]" if axes else ""
    return f"{indexes} {described(type_) if type_ else ''}".strip()


def _is_wider(axis: ir.Axis, other: ir.Axis) -> bool:
    ends = (axis.values[0], axis.values[-1]) if axis.values else ()
    return isinstance(axis.type, types.Number) and any(end not in other.values for end in ends)


def task_object_values(model: TaskModel, id_: int) -> tuple[str, ...]:
    """Its class and its fixed values."""
    values = (f"{a.name}={model.show(model.fixed_values.get((id_, a), 0), a.type)}" for a in model.attributes_of(id_))
    return model.population.classes[id_].name, *values


def task_objects(model: TaskModel) -> Counter[tuple[str, ...]]:
    """How many there are with each class and values."""
    return Counter(task_object_values(model, id_) for id_, cls in enumerate(model.population.classes) if cls.is_task)


def drop_redundant(sources: Sequence[tuple[str, TaskModel]], target: TaskModel) -> list[Verdict]:
    """A source is redundant beside one with equal task objects that sees more of the target's objects."""
    verdicts = []
    for name, model in sources:
        larger = [
            (sum(other.signature.values()), other_name)
            for other_name, other in sources
            if other.signature.strictly_dominates(model.signature) and task_objects(other) == task_objects(model)
            if other.subgoal == model.subgoal and target.signature.dominates(other.signature)
        ]
        reason = f"{max(larger)[1]} dominates it with equal task objects" if larger else f"signature {model.signature}"
        verdicts.append(Verdict(name, not larger, reason))
    return verdicts

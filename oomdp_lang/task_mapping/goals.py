"""Whether two tasks have the same goal.

Goals are compared as checked formulas, with constants replaced by their values, calls by their bodies and variables by
their depth. Tasks of different sizes are first brought to one size, so `goal w.x == length` with `x: int[0..length]`
is the same goal at every length.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from oomdp_lang.check import check_task, size_constants
from oomdp_lang.errors import OomdpError
from oomdp_lang.model import ir, types
from oomdp_lang.model.task import TaskModel

_COMMUTATIVE = ("==", "!=", "+", "*")
_MIRRORED = {">": "<", ">=": "<="}


def has_goal(model: TaskModel) -> bool:
    """Whether any state can be a goal, as far as the text tells."""
    return not isinstance(model.goal.body, ir.Const) or bool(model.goal.body.value)


def have_same_goal(first: TaskModel, second: TaskModel) -> bool:
    """Whether the goals are one formula, as they stand or with one task at the other's size."""
    if _are_equal(first, second):
        return True
    for ours, theirs in ((first, second), (second, first)):
        with suppress(OomdpError):  # A task's other settings may not fit the other size.
            resized = check_task(ours.program, ours.name, {**ours.overrides, **size_constants(theirs)})
            return _are_equal(resized.for_subgoal(ours.subgoal) if ours.subgoal else resized, theirs)
    return False


def _are_equal(first: TaskModel, second: TaskModel) -> bool:
    numbers: dict[Any, int] = {}
    return _number(first, numbers) == _number(second, numbers)


def _number(model: TaskModel, numbers: dict[Any, int]) -> int:
    """Numbers the goal and its parts so that equal formulas get one number (hash-consing)."""

    def number(part: Any, bound: Mapping[ir.Local, int], depth: int) -> int:
        def inner(child: Any) -> int:
            return number(child, bound, depth)

        form: Any
        match part:
            case ir.Var():
                return bound[part.local]
            case ir.Narrow():
                return inner(part.value)
            case ir.Bind():
                return number(part.body, {**bound, part.local: inner(part.value)}, depth)
            case ir.Call():
                arguments = zip(part.function.parameters, map(inner, part.arguments), strict=True)
                return number(part.function.body, dict(arguments), depth)
            case ir.Fold():
                within, domains = dict(bound), list[int]()
                for local, domain in ir.binders(part.local, part.domain):
                    domains.append(number(domain, within, depth + len(domains)))
                    within[local] = inner(("variable", depth + len(domains)))
                rest = number((part.condition, part.element, part.weight), within, depth + len(domains))
                form = part.kind, *domains, rest
            case ir.Interval(item_type=types.Ref(cls)) if ir.constant_range(part) == model.population.extents[cls.name]:
                form = "every", cls.name
            case ir.Const():
                form = "value", part.value if isinstance(part.type, types.Number) else model.show(part.value, part.type)
            case ir.Op(name=name) if name in _COMMUTATIVE:
                form = name, *sorted(map(inner, part.arguments))
            case ir.Op(name=name):
                operands = part.arguments[::-1] if name in _MIRRORED else part.arguments
                form = _MIRRORED.get(name, name), *map(inner, operands)
            case ir.Attribute():
                form = "attribute", part.name
            case ir.Node():
                left_out = ("span", "type", "item_type", "message")
                form = type(part), *(inner(child) for field, child in vars(part).items() if field not in left_out)
            case tuple():
                form = tuple(map(inner, part))
            case _:
                form = repr(part)
        return numbers.setdefault(form, len(numbers))

    return number(model.goal.body, {}, 0)

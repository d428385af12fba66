"""The primitive features: expressions of the language about at most two objects.

They are a class's attributes, comparisons of like attributes, and whatever the domain's own rules work out.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache, reduce
from itertools import combinations_with_replacement, islice
from typing import NamedTuple

from oomdp_lang.check import check_formula
from oomdp_lang.codegen.chance import Generator
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.unit import BIT, DOUBLE, WORD, Unit
from oomdp_lang.errors import OomdpError
from oomdp_lang.model import ir, types
from oomdp_lang.model.task import TaskModel
from oomdp_lang.runtime.compiled import Compiled
from oomdp_lang.runtime.task import Task

_MOST_FORMULAS, _MOST_NAMED, _MOST_CELLS, _LONGEST_TEXT = 200, 6, 8, 200


class Formula(NamedTuple):
    """A condition or a number. Each binder is a variable and its class."""

    binders: tuple[tuple[str, str], ...]
    text: str
    is_condition: bool
    size: float = 1.0
    """More for a comparison that is as likely to be noise as to mean something."""

    def about(self, *names: str) -> str:
        """The text with other names for its variables."""
        renamed = dict(zip((variable for variable, _ in self.binders), names, strict=False))
        return re.sub(r"(?<![.\w])\w+", lambda word: renamed.get(word[0], word[0]), self.text)


class CompiledFormula(NamedTuple):
    """`formula(context, state, 2³² x + y, result)` writes a double."""

    code: Compiled
    cost: float


def _checked(task: Task, formula: Formula) -> tuple[list[ir.Local], ir.Expr] | None:
    text = f"(if {formula.text} then 1.0 else 0.0)" if formula.is_condition else f"1.0 * ({formula.text})"
    for variable, cls in reversed(formula.binders):
        text = f"sum({text} for {variable} in {cls})"
    try:
        body = check_formula(task.model, text)
    except OomdpError:
        return None
    variables = []
    for _ in formula.binders:
        if not isinstance(body, ir.Fold) or not ir.is_over_objects(body.domain):
            return None
        variables.append(body.local)
        body = body.element
    return (variables, body) if types.is_real(body.type) else None


@lru_cache(maxsize=256)
def compiled_formula(task: Task, formula: Formula) -> CompiledFormula:
    """It raises an error if the formula has no meaning in the task."""
    if not (checked := _checked(task, formula)):
        raise OomdpError(f"`{formula.text}` has no meaning in the task `{task.name}`")
    code = Emitter(Unit(), "formula", task.layout, Generator)
    code.locals.update(
        zip(checked[0], (code.lshr(code.number, WORD(32)), code.and_(code.number, WORD(2**32 - 1))), strict=False)
    )
    classes = [(code.locals[local], local.type.cls) for local in checked[0] if isinstance(local.type, types.Ref)]
    exist = reduce(code.and_, (code.references.is_taken(*pair) for pair in classes), BIT(1))
    value = code.either(exist, lambda: code.value(checked[1]), lambda: DOUBLE(0.0))
    code.put(code.bitcast(code.output, DOUBLE.as_pointer()), 0, value)
    code.ret(WORD(0))
    return CompiledFormula(Compiled(code.unit, task.model), cost_of(checked[1]))


def cost_of(piece: ir.Piece) -> float:
    """About how many simple operations it takes. It counts, so that budgets do not depend on the machine."""

    @cache
    def cost(node: ir.Node) -> float:
        inner = (5 if isinstance(node, ir.Draw | ir.Random) else 0.2) + sum(map(cost, ir.children(node)))
        if isinstance(node, ir.Fold | ir.For):
            return inner * max(1, len(ir.constant_range(node.domain) or range(10)))
        return inner

    return sum(map(cost, ir.children((piece,))))


def primitives(tasks: Sequence[Task]) -> list[Formula]:
    """Those that have a meaning in all of these tasks, the plainest first."""
    model = tasks[0].model
    found = sorted(dict.fromkeys([*_of_attributes(tasks), *_of_rules(model)]), key=lambda formula: formula.size)
    return list(
        islice((formula for formula in found if all(_checked(task, formula) for task in tasks)), _MOST_FORMULAS)
    )


class _Reading(NamedTuple):
    """A scalar or tuple that an object holds. The object is a variable of a class, or else has a name."""

    cls: str | None
    name: str
    path: str
    type: types.Type


def _of_attributes(tasks: Sequence[Task]) -> Iterator[Formula]:
    model = tasks[0].model
    x, y = islice((name for name in ("x", "y", "x1", "y1", "x2", "y2") if name not in model.declared_names), 2)
    population = model.population
    # An object that is one of many, and that no rule names, has its name by accident.
    singles = [
        group
        for group in population.groups.values()
        if group.is_single
        and not population.varies(group.ids)
        and (group.name in model.first_named or len(population.exactly(group.cls.name)) == 1)
    ][:_MOST_NAMED]
    in_use = {t.cls.name for t in _types_in_use(model) if isinstance(t, types.Ref)}
    ranged = [
        cls
        for cls in model.classes
        if cls in in_use
        or population.varies(population.extents[cls])
        or any(len(task.model.population.extents[cls]) > 1 for task in tasks)
    ]
    readings = [_Reading(cls, "", "", types.Ref(model.classes[cls])) for cls in ranged]
    readings += [_Reading(None, group.name, "", types.Ref(group.cls)) for group in singles]
    for subject in list(readings):
        assert isinstance(subject.type, types.Ref)
        for attribute in model.class_attributes(subject.type.cls):
            if subject.cls in (None, attribute.owner.name) or attribute.owner.name not in ranged:
                readings += [subject._replace(path=path, type=type_) for path, type_ in _paths(attribute, model)]
                if [isinstance(axis.type, types.Ref) for axis in attribute.axes] == [True]:
                    own, other = [(x, subject.cls)] if subject.cls else [], (y, str(attribute.axes[0].type))
                    yield Formula(
                        (*own, other), f"{subject.name or x}.{attribute.name}[{y}]", attribute.type == types.BOOL
                    )

    def formula(
        text: str, is_condition: bool, first: _Reading, second: _Reading | None = None, apart: bool = True
    ) -> Formula:
        parts = [(first, x), *([(second, y if apart else x)] if second else [])]
        binders = tuple(dict.fromkeys((variable, part.cls) for part, variable in parts if part.cls))
        return Formula(
            binders, text.format(*(f"{part.name or variable}{part.path}" for part, variable in parts)), is_condition
        )

    for reading in readings:
        size = 1.0 if reading.path else 0.3  # Being of a class at all says next to nothing.
        yield from (formula(*test, reading)._replace(size=size) for test in _tests(reading))
    for first, second in combinations_with_replacement(readings, 2):
        for text, is_condition in _comparisons(first, second):
            is_plain = isinstance(first.type, types.Ref) or (first.path == second.path and "==" in text)
            size = 1.0 if is_plain else 1.4 if first.path == second.path else 1.8
            if first != second or first.cls:
                yield formula(text, is_condition, first, second)._replace(size=size)
            if first != second and first.cls and first.cls == second.cls:
                yield formula(text, is_condition, first, second, apart=False)._replace(size=size)
    subjects = [reading for reading in readings if not reading.path]
    for first, second in combinations_with_replacement(subjects, 2):
        coordinates = [_coordinates(subject, readings) for subject in (first, second)]
        shared = [path for path in coordinates[0] if path in coordinates[1]][:2]
        if len(shared) == 2 and (first != second or first.cls):
            yield formula(" + ".join(f"abs({{0}}{path} - {{1}}{path})" for path in shared), False, first, second)


def _types_in_use(model: TaskModel) -> list[types.Type]:
    axes = [
        *(axis for each in model.actions for axis in each.axes),
        *(axis for each in model.attributes for axis in each.axes),
    ]
    return [axis.type for axis in axes] + [attribute.type for attribute in model.attributes]


def _coordinates(subject: _Reading, readings: list[_Reading]) -> list[str]:
    return [each.path for each in readings if each[:2] == subject[:2] and isinstance(each.type, types.Number)]


def _paths(attribute: ir.Attribute, model: TaskModel) -> Iterator[tuple[str, types.Type]]:
    paths = [f".{attribute.name}"]
    for axis in attribute.axes:
        is_listed = (
            len(attribute.axes) == 1 and len(axis.values) <= _MOST_CELLS and not isinstance(axis.type, types.Ref)
        )
        paths = [f".{attribute.name}[{model.show(value, axis.type)}]" for value in axis.values] if is_listed else []
    for path in paths:
        yield path, attribute.type
        if isinstance(attribute.type, types.Tuple):
            yield from ((f"{path}[{position}]", item) for position, item in enumerate(attribute.type.items))


def _tests(reading: _Reading) -> Iterator[tuple[str, bool]]:
    match reading.type:
        case types.BOOL:
            yield "{}", True
        case types.Enum(members=members):
            yield from ((f"{{}} == {member}", True) for member in members[:_MOST_CELLS])
        case types.Number():
            yield "{}", False
        case types.Ref(optional=optional) if optional or (reading.cls and not reading.path):
            yield "{} != none", True


def _comparisons(first: _Reading, second: _Reading) -> Iterator[tuple[str, bool]]:
    one, other = first.type, second.type
    if isinstance(one, types.Ref) and isinstance(other, types.Ref):
        if (one.cls.extends(other.cls) or other.cls.extends(one.cls)) and (
            first.path or second.path or first.cls != second.cls
        ):
            yield "{} == {}", True
    elif isinstance(one, types.Number) and isinstance(other, types.Number):
        if one == other or first.path == second.path:
            yield from (("{} == {}", True), ("{} < {}", True), ("{} > {}", True), ("abs({} - {})", False))
    elif one != types.BOOL and types.unbounded(one) == types.unbounded(other):
        yield "{} == {}", True


def _of_rules(model: TaskModel) -> Iterator[Formula]:
    """The parts of the rules that are about at most two objects. Those that only a `policy` uses are not among them."""
    found = []
    for node in ir.walk((model.goal, model.terminal, model.reward, *model.actions, *model.after)):
        if not isinstance(node, ir.Op | ir.Fold | ir.Call | ir.Select | ir.Place):
            continue
        text, below = " ".join(node.span.text.split()), list(ir.walk(node))
        bound = {part.local for part in below if isinstance(part, ir.Fold | ir.Bind)}
        bound |= {local for part in below if isinstance(part, ir.Function) for local in part.parameters}
        free = {part.local for part in below if isinstance(part, ir.Var)} - bound
        binders = sorted((local.name, local.type.cls.name) for local in free if isinstance(local.type, types.Ref))
        is_scalar = node.type == types.BOOL or isinstance(node.type, types.Number)
        if is_scalar and len(binders) == len(free) <= 2 and len(text) <= _LONGEST_TEXT and "#" not in text:
            found.append(Formula(tuple(binders), text, node.type == types.BOOL))
    return iter(sorted(found, key=lambda formula: (len(formula.text), formula)))

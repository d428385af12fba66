"""The checked model of one task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from oomdp_lang.model import ir, types
from oomdp_lang.model.features import Subset
from oomdp_lang.model.population import Population
from oomdp_lang.model.program import Program
from oomdp_lang.model.signature import Signature
from oomdp_lang.model.usage import Use
from oomdp_lang.model.views import View
from oomdp_lang.model.world import World
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.diagnostics import Diagnostic, OomdpError, unknown

SUBGOAL_DISCOUNT = 0.99


@dataclass(frozen=True, eq=False)
class TaskModel:
    program: Program
    name: str
    overrides: Mapping[str, str]
    world: World
    """The task's names, for checking further formulas."""
    population: Population
    attributes: tuple[ir.Attribute, ...]
    fixed_values: Mapping[tuple[int, ir.Attribute], Any]
    """The values of task objects. An array's fills every cell."""
    unset: frozenset[ir.Attribute]
    """The attributes that some object gets only from `init`."""
    object_lines: tuple[ir.For, ...]
    init: ir.Block
    actions: tuple[ir.Action, ...]
    after: ir.Block
    goal: ir.Function
    terminal: ir.Function
    reward: ir.Expr
    discount: float
    horizon: int
    named: tuple[str | None, ...]
    """For each object, the name by which rules know it or its group."""
    options: Mapping[str, ir.Function]
    """The goal of each subgoal option."""
    features: tuple[Subset, ...] | Diagnostic
    """None for a table. A diagnostic says why the task cannot be learned as it is."""
    view: View | None
    subgoal: str | None = None
    """The option whose goal stands in for the task's. Only reaching it is rewarded."""

    def for_subgoal(self, name: str) -> "TaskModel":
        if name not in self.options:
            raise OomdpError(unknown("option", name, self.options))
        goal, span = self.options[name], self.options[name].span
        ends = ir.Select(span, types.BOOL, self.goal.body, ir.Const(span, types.BOOL, True), self.terminal.body)
        paid, unpaid = ir.Const(span, types.REAL, 1.0), ir.Const(span, types.REAL, 0.0)
        reward = ir.Select(span, types.REAL, ir.Call(span, types.BOOL, goal, ()), paid, unpaid)
        terminal = replace(self.terminal, body=ends)
        return replace(self, goal=goal, terminal=terminal, reward=reward, discount=SUBGOAL_DISCOUNT, subgoal=name)

    @property
    def domain_name(self) -> str:
        return self.program.domain_line.name.text if self.program.domain_line else ""

    @cached_property
    def signature(self) -> Signature:
        return Signature(cls.name for cls in self.population.classes if not cls.is_task)

    @cached_property
    def classes(self) -> dict[str, types.Class]:
        return {cls.name: cls for cls in self.world.classes()}

    @cached_property
    def cells(self) -> tuple[tuple[int, ...], ...]:
        """The sets of objects that may be renamed among themselves, each in ascending order."""
        cells: dict[object, list[int]] = {}
        for id_, cls in enumerate(self.population.classes):
            settled = [self.fixed_values.get((id_, a)) for a in self.attributes_of(id_) if self.is_settled(id_, a)]
            cells.setdefault((cls.name, self.named[id_], *settled), []).append(id_)
        return tuple(map(tuple, cells.values()))

    def attributes_of(self, id_: int) -> list[ir.Attribute]:
        return [attribute for attribute in self.attributes if id_ in self.owners(attribute)]

    def owners(self, attribute: ir.Attribute) -> range:
        return self.population.extents[attribute.owner.name]

    def is_settled(self, id_: int, attribute: ir.Attribute) -> bool:
        """Whether the value is the same in every state, under every renaming."""
        return self.population.classes[id_].is_task and not isinstance(attribute.type, types.Ref)

    def choices(self, axis: ir.Axis) -> Sequence[int]:
        """The values of an action's parameter, in the order of the ground actions."""
        return self.population.as_declared(axis.values) if isinstance(axis.type, types.Ref) else axis.values

    @cached_property
    def action_starts(self) -> tuple[int, ...]:
        """The index of each action's first ground action, and then their number."""
        starts = [0]
        for action in self.actions:
            starts.append(starts[-1] + action.ground_count)
        return tuple(starts)

    def groundable_props(self) -> list[tuple[ir.Function, list[ir.Axis]]]:
        """The props about one state whose arguments can be listed."""
        world, found = self.world, []
        for node in (node for node in world.declared.values() if isinstance(node, tree.Function) and node.is_prop):
            prop, usage = world.function(node.name)
            if Use.OLD not in usage.uses and all(
                world.values_of(p.type, node.span) is not None for p in prop.parameters
            ):
                found.append((prop, [world.axis(parameter.type, node.span) for parameter in prop.parameters]))
        return found

    def show(self, value: Any, type_: types.Type) -> str:
        return types.show(value, type_, self.population.names)

"""The checked model of one task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from oomdp_lang.model import ir, types
from oomdp_lang.model.population import Population
from oomdp_lang.model.program import Program
from oomdp_lang.model.signature import Signature
from oomdp_lang.model.world import World


@dataclass(frozen=True, eq=False)
class TaskModel:
    program: Program
    domain_name: str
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
    subgoal: str | None = None
    """The option whose goal stands in for the task's."""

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

    def show(self, value: Any, type_: types.Type) -> str:
        return types.show(value, type_, self.population.names)

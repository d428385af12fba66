"""The checked model of one task."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property

from oomdp_lang import limits
from oomdp_lang.errors import OomdpError, unknown
from oomdp_lang.model import ir, types
from oomdp_lang.model.features import Subset
from oomdp_lang.model.marks import View
from oomdp_lang.model.policies import DecisionList
from oomdp_lang.model.schema import Schema
from oomdp_lang.model.signature import Signature
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.diagnostics import CheckError, Diagnostic
from oomdp_lang.syntax.program import Program
from oomdp_lang.syntax.source import Span

SUBGOAL_DISCOUNT = 0.99


@dataclass(frozen=True, eq=False, repr=False)
class TaskModel(Schema):
    """One task once it is checked: its schema, its rules and its settings."""

    program: Program
    name: str
    overrides: Mapping[str, str]
    declared_names: tuple[str, ...]
    """Constants, types, enum members, functions, effects and objects."""
    settings: Mapping[str, tree.Setting]
    """The text of those of `goal`, `terminal`, `reward`, `discount`, `horizon` and `objective` that are given."""
    own_settings: frozenset[str]
    """The constants and settings that the task or a parent gives, and not the top level."""
    fixed_values: Mapping[tuple[int, ir.Attribute], types.Constant]
    """The values of task objects. An array's fills every cell."""
    defaults: Mapping[ir.Attribute, types.Constant]
    """The defaults that are constant, for the objects of spare room."""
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
    objective: str
    """One of "discounted", "finite", "average", "goal_chance" and "goal_cost"."""
    first_named: Mapping[str, Span]
    """Where a rule first names an object or a group."""
    first_indexed: Mapping[str, Span]
    """Where a rule first indexes a group."""
    props: tuple[tuple[ir.Function, tuple[ir.Axis, ...]], ...]
    """The props about one state whose arguments can be listed."""
    options: Mapping[str, ir.Function]
    """The goal of each subgoal option."""
    policies: Mapping[str, DecisionList]
    """The `policy` blocks that fit this task."""
    misfits: Mapping[str, tuple[Diagnostic, ...]]
    """Why each other one does not, as when it names an object that only other tasks have."""
    features: tuple[Subset, ...] | Diagnostic
    """None for a table. A diagnostic says why the task cannot be learned as it is."""
    view: View | None
    subgoal: str | None = None
    """The option whose goal stands in for the task's. Only reaching it is rewarded."""
    told_apart: tuple[str | None, ...] = ()
    """For exact work on a policy that names objects: what `named` is for each object."""

    def for_subgoal(self, name: str) -> "TaskModel":
        """The task of reaching an option's goal, which pays 1 there and nothing else."""
        if name not in self.options:
            raise OomdpError(unknown("option", name, self.options))
        goal, span = self.options[name], self.options[name].span
        ends = ir.Select(span, types.BOOL, self.goal.body, ir.Const(span, types.BOOL, True), self.terminal.body)
        paid, unpaid = ir.Const(span, types.REAL, 1.0), ir.Const(span, types.REAL, 0.0)
        reward = ir.Select(span, types.REAL, ir.Call(span, types.BOOL, goal, ()), paid, unpaid)
        terminal = replace(self.terminal, body=ends)
        reaching = replace(self, goal=goal, terminal=terminal, reward=reward, subgoal=name)
        return replace(reaching, discount=SUBGOAL_DISCOUNT, objective="discounted")

    @property
    def policy_names(self) -> tuple[str, ...]:
        """Those of all `policy` blocks, whether or not they fit this task."""
        return tuple(node.name.text for node in self.program.declarations if isinstance(node, tree.Policy))

    def policy(self, name: str) -> DecisionList:
        """The rules of a `policy` block, which must fit this task."""
        if name in self.misfits:
            note = f"so the policy `{name}` cannot act in the task `{self.name}`"
            raise CheckError([replace(error, notes=(*error.notes, note)) for error in self.misfits[name]])
        if name not in self.policies:
            raise OomdpError(unknown("policy", name, self.policy_names))
        return self.policies[name]

    @property
    def domain_name(self) -> str:
        """The name in the `domain` line."""
        return self.program.domain_line.name.text if self.program.domain_line else ""

    @cached_property
    def signature(self) -> Signature:
        """The capacity of each class, task classes left out."""
        return Signature(
            {name: n for name, n in self.population.capacities.items() if n and not self.classes[name].is_task}
        )

    @cached_property
    def named(self) -> tuple[str | None, ...]:
        """For each object, the name by which rules know it or its group."""
        return self.told_apart or self._known_as(self.first_named.keys(), self.first_indexed.keys())

    def telling_apart(self, policy: DecisionList) -> "TaskModel":
        """The model in which what the policy names keeps its identity too; this one, if that changes nothing."""
        named, indexed = self.first_named.keys() | policy.first_named, self.first_indexed.keys() | policy.first_indexed
        finer = replace(self, told_apart=self._known_as(named, indexed))
        return self if finer.cells == self.cells else finer

    def _known_as(self, named: Set[str], indexed: Set[str]) -> tuple[str | None, ...]:
        population = self.population
        names: list[str | None] = [None] * len(population.names)
        for name in named & population.groups.keys():
            for id_ in population.groups[name].ids:
                names[id_] = population.names[id_] if name in indexed else name
        return tuple(names)

    @cached_property
    def cells(self) -> tuple[tuple[int, ...], ...]:
        """The sets of objects that may be renamed among themselves, each in ascending order."""
        cells: dict[object, list[int]] = {}
        for id_, cls in enumerate(self.population.classes):
            settled = [self.fixed_values.get((id_, a)) for a in self.attributes_of(id_) if self.is_settled(id_, a)]
            cells.setdefault((cls.name, self.named[id_], *settled), []).append(id_)
        return tuple(map(tuple, cells.values()))

    def is_settled(self, id_: int, attribute: ir.Attribute) -> bool:
        """Whether the value is the same in every state, under every renaming."""
        return self.population.classes[id_].is_task and not isinstance(attribute.type, types.Ref)

    def choices(self, axis: ir.Axis) -> Sequence[int]:
        """The values of an action's parameter, in the order of the ground actions."""
        return self.population.as_declared(axis.values) if isinstance(axis.type, types.Ref) else axis.values

    @cached_property
    def record_words(self) -> int:
        """The words that the record of any action fits in."""
        return max((action.record_words for action in self.actions), default=1)

    @cached_property
    def has_plain_actions(self) -> bool:
        """Whether each choice of arguments has a number: there are no arrays or reals, and not too many choices."""
        count = sum(action.ground_count for action in self.actions)
        return all(action.is_plain for action in self.actions) and count <= limits.GROUND_ACTIONS

    def expect_finite_actions(self, consequence: str, *advice: str) -> None:
        """Refuses, with the line, if an action has a real or unbounded argument."""
        for action in self.actions:
            for field in (field for field in action.fields if field.values is None):
                message = f"`{field.local.name}` of `{action.name}` is {field.type}, so {consequence}"
                raise CheckError([Diagnostic(field.span, message, advice)])

    def expect_plain_actions(self, tool: str) -> None:
        """Refuses, with the line, unless the actions are plain."""
        if not self.has_plain_actions:
            action = max(self.actions, key=lambda action: (not action.is_plain, action.ground_count))
            field = next((field for field in action.fields if field.axes or field.values is None), None)
            cause = (
                f"`{field.local.name}` is {field.local.type}" if field else f"it has {action.ground_count:,} choices"
            )
            message = f"{tool} cannot take the action `{action.name}`, as {cause}"
            raise CheckError([Diagnostic(field.span if field else action.span, message)])

    @cached_property
    def action_starts(self) -> tuple[int, ...]:
        """The index of each action's first ground action, and then their number. The actions must be plain."""
        self.expect_plain_actions("this tool")
        starts = [0]
        for action in self.actions:
            starts.append(starts[-1] + action.ground_count)
        return tuple(starts)

"""Checks `experiment` blocks."""

from collections.abc import Callable, Mapping
from dataclasses import field, replace
from typing import Any

from oomdp_lang import limits
from oomdp_lang.check.overrides import capacity_name
from oomdp_lang.check.scope import Scope
from oomdp_lang.check.symbols import SymbolTable
from oomdp_lang.entry_points import entry_point
from oomdp_lang.errors import unknown
from oomdp_lang.model import types
from oomdp_lang.model.policies import AS_METHOD
from oomdp_lang.model.vocabulary import Vocabulary
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.diagnostics import Diagnostic
from oomdp_lang.syntax.program import Program, tasks_of
from oomdp_lang.syntax.reserved import OBJECTIVES, SETTINGS
from oomdp_lang.value_classes import value_class

COUNTS = {
    "episodes": limits.EPISODES,
    "steps": limits.STEPS,
    "source_episodes": limits.EPISODES,
    "trials": limits.TRIALS,
    "checkpoints": limits.CHECKPOINTS,
}
WORDS = ("learner", "source_method")
BOTH_BUDGETS = "give a budget in `episodes` or in `steps`, not in both"
_OF_A_SOURCE = ("episodes", "steps", "source_method", "from", "set", "param")
_OF_A_METHOD = ("from", "learner", "param", "map")
_OF_AN_EXPERIMENT = ("target", "method", *COUNTS, "seed", "from", *WORDS, "param", "set", "sweep", "threshold")


@value_class
class Request:
    """What a block, or the command line, asks for: an experiment, or one of its methods or sources.

    What is None is left to the level above, or to the defaults.
    """

    name: str = ""
    target: str | None = None
    method: str | None = None
    learner: str | None = None
    episodes: int | None = None
    steps: int | None = None
    source_episodes: int | None = None
    source_method: str | None = None
    checkpoints: int | None = None
    trials: int | None = None
    seed: int | None = None
    threshold: float | None = None
    sources: "tuple[Request, ...] | None" = None
    methods: "tuple[Request, ...] | None" = None
    parameters: Mapping[str, float] = field(default_factory=dict)
    overrides: Mapping[str, str] = field(default_factory=dict)
    sweeps: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    mappings: tuple[Mapping[str, str], ...] = ()
    inherited: frozenset[str] = frozenset()
    """The parameters, and `learner`, that only an experiment which this one extends has set."""

    def over(self, base: "Request") -> "Request":
        """This request, with the base's answer wherever it has none."""
        own = {name: value for name, value in vars(self).items() if value is not None and value != ""}
        merged = {name: {**getattr(base, name), **own[name]} for name in ("parameters", "overrides", "sweeps")}
        fixed = {*self.parameters, *self.overrides} - set(self.sweeps)
        merged["sweeps"] = {name: values for name, values in merged["sweeps"].items() if name not in fixed}
        if self.episodes or self.steps:
            own |= {"episodes": self.episodes, "steps": self.steps}
        return replace(base, **{**own, **merged})


def check_experiments(program: Program, symbols: SymbolTable) -> tuple[dict[str, Request], list[Diagnostic]]:
    """The experiments by name, the default one first, and their errors. The symbol table is the default task's."""
    nodes = {node.name.text: node for node in program.declarations if isinstance(node, tree.Experiment)}
    reader = _Reader(Scope(symbols), list(tasks_of(program)))

    def resolved(node: tree.Experiment, heirs: tuple[tree.Experiment, ...] = ()) -> Request:
        own = reader.block(node.name.text, node.entries, _OF_AN_EXPERIMENT)
        if node.parent is None:
            return own
        if node.parent.text not in nodes:
            reader.scope.fail(node.parent.span, unknown("experiment", node.parent.text, nodes))
        if node in heirs:
            reader.scope.fail(node.parent.span, f"the experiment `{node.name.text}` extends itself")
        parent = resolved(nodes[node.parent.text], (*heirs, node))
        return replace(own.over(parent), inherited=_names_set(parent) - _names_set(own))

    requests = symbols.each(resolved, nodes.values())
    errors = [error for error in symbols.diagnostics if any(node.span.contains(error.span) for node in nodes.values())]
    return {request.name: request for request in requests}, errors


def _names_set(request: Request) -> frozenset[str]:
    return frozenset([*request.parameters, *request.sweeps, *["learner"] * bool(request.learner)])


class _Reader:
    def __init__(self, scope: Scope, tasks: list[str]) -> None:
        self.scope, self._symbols = scope, scope.symbols
        self._tasks = tasks
        self._known: Vocabulary = entry_point("vocabulary")()
        self._policies = scope.symbols.declarations.policies
        self._sources = [*tasks, *scope.symbols.declarations.options, *self._policies]
        capacities = map(capacity_name, scope.symbols.names_of(tree.Class))
        self._settable = [*scope.symbols.names_of(tree.Const), *SETTINGS, *capacities]

    def block(self, name: str, entries: tuple[tree.Entry, ...] | None, keys: tuple[str, ...]) -> Request:
        found: dict[str, Any] = {}
        self._symbols.each(lambda entry: self._entry(entry, keys, found), entries or ())
        return Request(name, **found)

    def _entry(self, entry: tree.Entry, keys: tuple[str, ...], found: dict[str, Any]) -> None:
        key = self._word(entry.key, "entry", keys)
        lists: dict[str, tuple[str, Callable[[tree.Item], Any]]] = {
            "from": ("sources", self._source),
            "method": ("methods", self._method),
        }
        tables: dict[str, tuple[str, Callable[[tree.Item], Any]]] = {
            "param": ("parameters", self._parameter),
            "set": ("overrides", self._override),
            "sweep": ("sweeps", self._sweep),
        }
        if key in lists:
            name, read = lists[key]
            found[name] = (*found.get(name, ()), *self._symbols.each(read, entry.items))
            labels = [request.name for request in found[name]]
            if key == "method" and len(set(labels)) < len(labels):
                self.scope.fail(entry.span, "two methods have one name; name one, as in `method slow = opt { … }`")
        elif key in tables:
            name, read = tables[key]
            found[name] = {**found.get(name, {}), **dict(self._symbols.each(read, entry.items))}
        elif key == "map":
            pairs = {item.subject.span.text: self._value(item).span.text for item in entry.items}
            found["mappings"] = (*found.get("mappings", ()), pairs)
        elif key in found or len(entry.items) > 1 or entry.items[0].value or entry.items[0].entries is not None:
            self.scope.fail(entry.span, f"`{key}` takes one value, once")
        else:
            found[key] = self._single(key, entry.items[0].subject)
            if key in ("episodes", "steps") and "episodes" in found and "steps" in found:
                self.scope.fail(entry.span, BOTH_BUDGETS)

    def _single(self, key: str, node: tree.Expr) -> Any:
        if key == "target":
            return self._word(node, "task", self._tasks)
        if key in WORDS:
            return self._word(node, key.replace("_", " "), self._known.words[key])
        bounds = (1, COUNTS[key]) if key in COUNTS else (0, types.INT_MAX)
        return self._symbols.evaluate(
            node, f"`{key}`", types.REAL if key == "threshold" else types.Number(False, bounds)
        ).value

    def _word(self, node: tree.Expr, what: str, known: Any) -> str:
        if node.span.text not in known:
            self.scope.fail(node.span, unknown(what, node.span.text, known))
        return node.span.text

    def _value(self, item: tree.Item) -> tree.Expr:
        if item.value is None or item.entries is not None:
            self.scope.fail(item.span, f"expected `{item.subject.span.text} = value`")
        return item.value

    def _source(self, item: tree.Item) -> Request:
        if item.value:
            self.scope.fail(item.span, "expected the name of a task, an option or a policy")
        self._refuse_settings_of_rules(item.subject, item)
        return self.block(self._word(item.subject, "task, option or policy", self._sources), item.entries, _OF_A_SOURCE)

    def _method(self, item: tree.Item) -> Request:
        method = self._word(item.value or item.subject, "method", [*self._known.methods, *self._policies])
        self._refuse_settings_of_rules(item.value or item.subject, item)
        method = AS_METHOD * (method in self._policies) + method
        if not isinstance(item.subject, tree.Name):
            self.scope.fail(item.subject.span, "expected a name for the method")
        return replace(self.block(item.subject.text, item.entries, _OF_A_METHOD), method=method)

    def _refuse_settings_of_rules(self, name: tree.Expr, item: tree.Item) -> None:
        if name.span.text in self._policies and item.entries:
            self.scope.fail(item.entries[0].span, f"the policy `{name.span.text}` is fixed, so it takes no settings")

    def _parameter(self, item: tree.Item) -> tuple[str, float]:
        name = self._word(item.subject, "parameter", self._known.parameters)
        return name, self._number(name, self._value(item))

    def _number(self, name: str, node: tree.Expr) -> float:
        value = self._symbols.evaluate(node, f"`{name}`", types.REAL).value
        if error := self._known.parameter_error(name, value):
            self.scope.fail(node.span, error)
        return value

    def _override(self, item: tree.Item) -> tuple[str, str]:
        return self._word(item.subject, "constant or setting", self._settable), self._text(
            item.subject, self._value(item)
        )

    def _text(self, name: tree.Expr, value: tree.Expr) -> str:
        if name.span.text == "objective" and "objective" not in self._symbols.names_of(tree.Const):
            return self._word(value, "objective", OBJECTIVES)
        if name.span.text not in ("goal", "terminal", "reward"):
            self._symbols.evaluate(value, "a constant")
        return value.span.text

    def _sweep(self, item: tree.Item) -> tuple[str, tuple[str, ...]]:
        match item:
            case tree.Item(subject=tree.Comparison(operators=("in",), operands=(subject, values)), value=None):
                name = self._word(subject, "parameter or constant", [*self._known.parameters, *self._settable])
                if isinstance(values, tree.ListOf) and values.items and name not in self._settable:
                    return name, tuple(f"{self._number(name, value):.12g}" for value in values.items)
                if isinstance(values, tree.ListOf) and values.items:
                    return name, tuple(self._text(subject, value) for value in values.items)
                if isinstance(values, tree.Range):
                    low, high = (
                        self._symbols.evaluate(end, "a bound", types.INT).value for end in (values.low, values.high)
                    )
                    if 0 <= high - low < limits.ARMS:
                        return name, tuple(map(str, range(low, high + 1)))
        self.scope.fail(
            item.span, "expected a name and its values, as in `sweep tau in [0.1, 0.5]` or `sweep n in 1..3`"
        )

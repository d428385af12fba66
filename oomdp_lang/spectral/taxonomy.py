"""Which of Ferguson's seven situations hold between two tasks, and which kinds of transfer apply."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from oomdp_lang import limits
from oomdp_lang.arguments import A_TASK, expect, expect_function, whole
from oomdp_lang.errors import counted
from oomdp_lang.methods.registry import AUTO, OPT, RTPI, VALUE
from oomdp_lang.model import ir, types
from oomdp_lang.model.likeness import are_alike, cells_read, cells_written, moves_alike
from oomdp_lang.model.task import TaskModel
from oomdp_lang.planning.graph import explore
from oomdp_lang.progress import Progress, show_progress
from oomdp_lang.runtime.compiled import Fault
from oomdp_lang.runtime.task import Task
from oomdp_lang.spectral.alignment import Alignment
from oomdp_lang.spectral.differences import Differences
from oomdp_lang.spectral.samples import samples_of, why_not_discrete
from oomdp_lang.spectral.witnesses import witnesses
from oomdp_lang.syntax.diagnostics import LocatedError
from oomdp_lang.task_mapping.dominance import incompatibility, state_incompatibility
from oomdp_lang.task_mapping.enumeration import MappingEnumeration
from oomdp_lang.task_mapping.mappings import mappings

SITUATIONS = ("goal", "dynamics", "action", "scaling", "topological", "hierarchical", "cross-domain")
_OF_THE_SPACE = ("scaling", "topological", "hierarchical")
_ENDS, _MOVES = ("goal", "terminal", "reward"), ("actions", "after")


class Finding(NamedTuple):
    """Whether one of Ferguson's situations holds, and the evidence."""

    holds: bool | None
    """None where it cannot be told."""
    evidence: str
    read_from: str = "models"


class Kind(NamedTuple):
    """Whether a kind of transfer applies and why, and the method that does it."""

    applies: bool
    reason: str
    method: str | None = None


@dataclass(frozen=True, repr=False)
class Comparison:
    """How two tasks differ, and which kinds of transfer apply. `compare` makes one."""

    source: Task
    target: Task
    findings: dict[str, Finding]
    kinds: dict[str, Kind]
    mappings: int

    @property
    def situations(self) -> list[str]:
        """The names of the situations that hold."""
        return [name for name, finding in self.findings.items() if finding.holds]

    @property
    def dominance(self) -> str:
        """Whose signature dominates: "target", "source", "equal" or "neither"."""
        ours, theirs = self.source.signature, self.target.signature
        if ours == theirs:
            return "equal"
        return "target" if theirs.dominates(ours) else "source" if ours.dominates(theirs) else "neither"

    def to_json(self) -> dict[str, Any]:
        """What `oomdp compare --json` prints, less the commands."""
        tasks = {"source": self.source, "target": self.target}
        return {
            **{
                side: {"domain": task.model.domain_name, "task": task.label, "signature": dict(task.signature)}
                for side, task in tasks.items()
            },
            "dominance": self.dominance,
            "mappings": self.mappings,
            "situations": self.situations,
            "undecided": [name for name, finding in self.findings.items() if finding.holds is None],
            "findings": {name: finding._asdict() for name, finding in self.findings.items()},
            "transfer": {name: kind._asdict() for name, kind in self.kinds.items()},
        }

    def __repr__(self) -> str:
        return f"Comparison({self.source} to {self.target}: {', '.join(self.situations) or 'no situation'})"


def compare(
    source: Task, target: Task, max_states: int = limits.STATES, progress: Progress = show_progress
) -> Comparison:
    """Reads the models, and lists the states of both tasks only for what those leave open."""
    for task in (source, target):
        expect(task, Task, A_TASK)
    whole(max_states, "max_states", 1)
    expect_function(progress, "progress")
    found = _from_models(source.model, target.model)
    if not found["cross-domain"].holds and any(finding.holds is None for finding in found.values()):
        graphs = _differences(source, target, max_states, progress)
        told = _from_graphs(graphs, found) if isinstance(graphs, Differences) else _from_walks(source, target)
        for name, finding in found.items():
            # The graphs overrule the signatures: further objects that never vary leave the states as many as before.
            if name == "scaling" and finding.holds:
                found[name] = told.get(name, finding)
            elif finding.holds is None:
                why = graphs if isinstance(graphs, str) else "their states cannot be set side by side"
                found[name] = told.get(name, finding._replace(evidence=f"{finding.evidence}, and {why}"))
    kinds = _kinds(source, target, bool(found["cross-domain"].holds))
    return Comparison(source, target, {name: found[name] for name in SITUATIONS}, kinds, mappings(source, target).count)


def _from_models(source: TaskModel, target: TaskModel) -> dict[str, Finding]:
    if reason := _why_foreign(source, target):
        unmatched = Finding(None, "no state of one task is a state of the other")
        return dict.fromkeys(SITUATIONS, unmatched) | {"cross-domain": Finding(True, reason)}

    has_same_objects, has_same_moves = source.signature == target.signature, moves_alike(source, target)
    starts_alike = not has_same_objects or _alike(source, target, "object_lines", "init")

    def settled(is_same: bool, names: tuple[str, ...], what: str) -> Finding:
        """An ordinary object that never moves may be a wall or an exit, so another start may be another world."""
        if not is_same:
            return Finding(None, f"{what} differ")
        if not starts_alike and _reads_still_cells(target, tuple(getattr(target, name) for name in names)):
            return Finding(None, f"{what} read objects that start differently")
        return Finding(False, f"{what} are the same")

    is_same_pay = _pay_alike(source, target) and (has_same_moves or not _payments(target))
    is_same_space = has_same_moves and (_bounds(source) == _bounds(target) or not has_same_objects)
    found = {
        "goal": settled(is_same_pay, _ENDS, "the rules of goal and reward"),
        "dynamics": settled(has_same_moves, _MOVES, "the rules of motion"),
        "action": _actions(source, target),
        "cross-domain": Finding(False, "the classes and attributes of one task are the other's too"),
    } | dict.fromkeys(_OF_THE_SPACE, settled(is_same_space, _MOVES, "the types and the rules of motion"))
    if not has_same_objects:
        found["scaling"] = Finding(True, f"the signatures are {source.signature} and {target.signature}")
        found["hierarchical"] = Finding(False, "the tasks differ in their objects, not by repeating a part")
    if not has_same_objects and _extras_are_still(source, target) and _extras_are_still(target, source):
        found["topological"] = Finding(None, "the further objects never move, so they may be obstacles")
    return found


def _alike(source: TaskModel, target: TaskModel, *names: str) -> bool:
    ours, theirs = (tuple(getattr(model, name) for name in names) for model in (source, target))
    return are_alike(source, ours, target, theirs)


def _pay_alike(source: TaskModel, target: TaskModel) -> bool:
    return _alike(source, target, *_ENDS) and are_alike(source, _payments(source), target, _payments(target))


def _payments(model: TaskModel) -> tuple[ir.Reward, ...]:
    return tuple(node for node in ir.walk((model.actions, model.after)) if isinstance(node, ir.Reward))


def _reads_still_cells(model: TaskModel, part: Any) -> bool:
    return bool(cells_read(model, part) - cells_written(model, (model.actions, model.after)) - set(model.fixed_values))


def _extras_are_still(model: TaskModel, other: TaskModel) -> bool:
    """Whether the classes of which it has more objects are placed by their lines, for good."""
    written = {
        model.population.classes[i].name for i, _ in cells_written(model, (model.actions, model.after, model.init))
    }
    return not any(count > other.signature.get(name, 0) and name in written for name, count in model.signature.items())


def _why_foreign(source: TaskModel, target: TaskModel) -> str | None:
    reason = state_incompatibility(source, target, loosely=True)
    if reason and (state_incompatibility(target, source, loosely=True) or source.domain_name != target.domain_name):
        return reason.removeprefix("its domain differs: ").replace(" there,", " in the source,")
    return None


def _bounds(model: TaskModel) -> list[tuple[str, str]]:
    return [(a.name, str(a.type)) for a in model.attributes]


def _actions(source: TaskModel, target: TaskModel) -> Finding:
    ours, theirs = (
        {
            f"{a.name}({', '.join(_parameter(local.type) for local in a.parameters)})".removesuffix("()")
            for a in model.actions
        }
        for model in (source, target)
    )
    if ours != theirs:
        sides = ("source", ours - theirs), ("target", theirs - ours)
        return Finding(True, "; ".join(f"only the {side} has {', '.join(sorted(own))}" for side, own in sides if own))
    guards = (tuple((a.name, a.requires) for a in model.actions) for model in (source, target))
    if are_alike(source, next(guards), target, next(guards)):
        return Finding(False, "the actions have the same names, parameters and preconditions")
    return Finding(None, "the preconditions differ")


def _parameter(type_: types.Type) -> str:
    if isinstance(type_, types.Array):
        return f"[{', '.join(map(_parameter, type_.indexes))}] {_parameter(type_.item)}"
    return "|".join(sorted(type_.members)) if isinstance(type_, types.Enum) else str(types.unbounded(type_))


def _differences(source: Task, target: Task, max_states: int, progress: Progress) -> Differences | str:
    """Or else why there are no graphs to compare."""
    first, second = (target, source) if state_incompatibility(source.model, target.model) else (source, target)
    if state_incompatibility(first.model, second.model):
        return "neither task has all the objects of the other"
    if reason := why_not_discrete(first) or why_not_discrete(second):
        return f"there is no state graph, as {reason}"
    try:
        return Differences(*(samples_of(explore(task, max_states, progress=progress)) for task in (first, second)))
    except Fault:
        raise
    except LocatedError as error:
        return f"there is no state graph: {error.diagnostics[0].message}"


def _from_graphs(graphs: Differences, models: dict[str, Finding]) -> dict[str, Finding]:
    def told(evidence: str | None, otherwise: str) -> Finding:
        return Finding(bool(evidence), evidence or otherwise, "graphs")

    counts = f"{len(graphs.first):,} and {len(graphs.second):,} states"
    if not graphs.is_one_to_one:
        return {}
    resizing = graphs.resizing
    copies = _copies(graphs) if resizing else 0
    is_reshaped = bool(resizing and not copies and graphs.is_reshaped)
    repeated = f"the smaller state graph, walled in, is {counted(copies, 'time')} in the larger; {counts}"
    found = {
        "hierarchical": told(repeated if copies else None, "neither graph holds a walled-in copy of the other"),
        "scaling": told(
            None if copies or is_reshaped else resizing,
            "the space changes by more than its size" if resizing else f"{counts} over the same ranges",
        ),
    }
    if graphs.shares_states:
        found["dynamics"] = told(graphs.dynamics(), "the odds agree wherever the links do")
        # Other odds of a `reward` statement change a move's mean reward, though not its prices.
        is_by_odds = found["dynamics"].holds and _pay_alike(graphs.first.task.model, graphs.second.task.model)
        repricing = None if is_by_odds else graphs.prices()
        found["goal"] = told(graphs.ends() or repricing, "ends and rewards agree in the states that correspond")
        found["action"] = told(graphs.legality(), "the same actions are legal in the shared states")
        found["topological"] = told(graphs.topology(), "the shared states have the same neighbours")
    if is_reshaped:
        found["topological"] = told(resizing, "")
    elif resizing and not copies and found.get("topological", models["topological"]).holds:
        found["topological"] = Finding(None, "the links differ, which may come of the scaling alone", "graphs")
    return found


def _from_walks(source: Task, target: Task) -> dict[str, Finding]:
    if source.signature != target.signature or state_incompatibility(source.model, target.model):
        return {}
    return {name: Finding(True, evidence, "walks") for name, evidence in witnesses(source, target).items()}


def _copies(graphs: Differences) -> int:
    first, second = graphs.first, graphs.second
    if len(first) < len(second) or state_incompatibility(second.task.model, first.task.model):
        return len(graphs.alignment.copies)
    return len(Alignment(second, first, next(MappingEnumeration(second.task.model, first.task.model).each())).copies)


def _kinds(source: Task, target: Task, is_foreign: bool) -> dict[str, Kind]:
    ours, theirs = source.model, target.model
    continuous = why_not_discrete(source) or why_not_discrete(target)
    objections: dict[str, str | None]
    if is_foreign:
        unlisted = why_not_discrete(target)
        objections = dict.fromkeys(("knowledge", "value", "behaviour"), unlisted) | {"representation": continuous}
    else:
        objections = {
            "knowledge": incompatibility(ours, theirs, loosely=True),
            "value": incompatibility(ours, theirs),
            "behaviour": incompatibility(ours, theirs),
            "representation": continuous or state_incompatibility(ours, theirs),
        }
    if theirs.objective == "average":
        objections = dict.fromkeys(objections, "no learner pursues the objective `average`")
    elif theirs.objective != "discounted":
        objections["representation"] = f"LSPI does not pursue the objective `{theirs.objective}`"
    uses = {
        "knowledge": ("the classes and relations say which objects stand for the source's", AUTO.name),
        "value": ("the source's action values start the target's", VALUE.name),
        "behaviour": ("the source's policy serves as an option", OPT.name),
        "representation": ("the source's proto-value functions serve as the target's basis", RTPI.name),
    }
    through = ", through a mapping that you write" * is_foreign
    return {
        name: Kind(False, objection) if (objection := objections[name]) else Kind(True, use + through, method)
        for name, (use, method) in uses.items()
    }

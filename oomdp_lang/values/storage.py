"""Policy files. A table is stored by its states, not by their keys, so that keys may change between releases."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from oomdp_lang import archive
from oomdp_lang.arguments import as_path
from oomdp_lang.codegen.numbering import ActionTable
from oomdp_lang.entry_points import entry_point
from oomdp_lang.errors import OomdpError, unknown
from oomdp_lang.files import writing
from oomdp_lang.model import types
from oomdp_lang.runtime.domain import Domain
from oomdp_lang.runtime.rows import Words, words_of
from oomdp_lang.runtime.shared_data import SharedLayout
from oomdp_lang.runtime.task import Task, task_from_sources
from oomdp_lang.syntax.source import Source
from oomdp_lang.values.linear.store import LinearValues
from oomdp_lang.values.policy import Experience, GreedyPolicy, TaskPolicy, TransferPolicy, Values
from oomdp_lang.values.rule_policy import RulePolicy
from oomdp_lang.values.tabular.rows import legal_cells
from oomdp_lang.values.tabular.schedule import Schedule, ScheduledValues
from oomdp_lang.values.tabular.values import TableValues, ranked_actions, states_of_table, table_of_states
from oomdp_lang.version import __version__

SUFFIX = ".policy"
PLAN = "plan"
BASIS_SUFFIX = ".basis"
VERSION, _WHOLE_STATES = 3, 2
"""Version 2 adds the kinds `schedule`, `rules`, `generalized` and `transfer`, and tables that list only the legal
actions. Version 3 adds states that leave out the fixed data which they share. A file gets the least that fits."""
_ADAPTED = "an adapted policy cannot be saved; save the original, and adapt it again after loading"


def task_header(task: Task) -> dict[str, Any]:
    """All that is needed to build a task again, and the order of the words in its states."""
    model = task.model
    return {
        "files": [{"name": Path(source.name).name, "text": source.text} for source in model.program.sources],
        "task": model.name,
        "overrides": dict(model.overrides),
        "subgoal": model.subgoal,
        "objects": list(model.population.names),
        "attributes": [f"{a.owner.name}.{a.name}" for a in model.attributes],
    }


def task_of_header(header: Mapping[str, Any], name: str) -> Task:
    """The task that `task_header` described. Messages give the name as its folder."""
    sources = tuple(Source.of(f"{name}/{file['name']}", file["text"]) for file in header["files"])
    task = task_from_sources(sources, header["task"], header["overrides"], header["subgoal"])
    if any(task_header(task)[key] != header[key] for key in ("objects", "attributes")):
        raise ValueError("its objects do not fit its text")
    return task


def policy_bytes(policy: TaskPolicy) -> bytes:
    """The contents of a policy's file."""
    if isinstance(policy, RulePolicy):
        if policy.home is not policy.task:
            raise OomdpError(_ADAPTED)
        facts = {"kind": policy.kind, "written_by": __version__, "policy": policy.block}
        return archive.pack("policy", _WHOLE_STATES, facts | task_header(policy.task), {})
    if policy.kind == "generalized":
        facts, parts = entry_point("pack_generalized")(policy)
        facts |= {"kind": policy.kind, "written_by": __version__}
        return archive.pack("policy", _WHOLE_STATES, facts | task_header(policy.task), parts)
    if isinstance(policy, TransferPolicy) and policy.acting.kind == "transfer":
        facts, parts = entry_point("pack_transfer")(policy.learned, policy.acting)
        return archive.pack("policy", _WHOLE_STATES, facts | {"kind": "transfer", "written_by": __version__}, parts)
    if policy.kind == "planner":
        raise OomdpError("a planner cannot be saved, since it searches anew at each step; the same seed makes it again")
    if not isinstance(policy, GreedyPolicy):
        raise OomdpError("a function cannot be saved, since loading a file never runs code")
    values, arrays = policy.values, dict[str, np.ndarray]()
    header: dict[str, Any] = {"kind": values.kind, "written_by": __version__, "experience": asdict(policy.experience)}
    arrays |= _numbering_of(policy.task)
    if isinstance(values, ScheduledValues):
        header["horizon"], arrays, values = values.horizon, arrays | values.schedule._asdict(), values.table
    if isinstance(values, TableValues):
        states, q = states_of_table(policy.task, values)
        is_small = np.abs(states).max(initial=0) < 2**15 and states.min(initial=0) > -(2**15)
        arrays |= {
            "states": states.astype(np.int16) if is_small else states,
            "q": q.values if q.rows.is_packed else q.dense(),
            "frequencies": values.frequencies,
        }
        if q.rows.is_packed:
            arrays |= {"counts": np.diff(q.rows.starts), "actions": q.rows.columns}
    elif isinstance(values, LinearValues):
        arrays |= {f"{number}.{name}": a for number, subset in enumerate(values.subsets) for name, a in subset.items()}
        arrays |= {"q": values.q, "frequencies": values.frequencies}
    else:
        raise OomdpError(_ADAPTED)
    is_newer = policy.horizon or "counts" in arrays
    version = VERSION if "states" in arrays and policy.task.layout.shared else _WHOLE_STATES if is_newer else 1
    return archive.pack("policy", version, header | task_header(policy.task), arrays)


def save_policy(policy: TaskPolicy, path: Path, overwrite: bool) -> None:
    """Writes a policy's file atomically."""
    with writing(path, overwrite) as file:
        file.write(policy_bytes(policy))


def load_policy(path: str | Path) -> TaskPolicy:
    """The policy in a file, with the task that it was made for. Loading runs no code from the file."""
    return policy_of_bytes(archive.read_bytes(as_path(path)), str(path))


def find_policy(name: str, task: Task | None) -> TaskPolicy:
    """The `policy` block of that name in a task's file, or else the saved policy at that path.

    Failing both, `plan` is the planner.
    """
    if task and name in task.model.policy_names:
        return RulePolicy(name, task)
    if task and name == PLAN and not Path(name).is_file():
        return entry_point("planner")(task)
    if not os.path.lexists(name) and not name.endswith(SUFFIX):
        message = unknown("policy or policy file", name, task.model.policy_names if task else ())
        raise OomdpError(message if task else f"{message}; the name of a `policy` block needs its FILE")
    return load_policy(name)


def find_sources(names: Sequence[str], task: Task) -> list[str | TaskPolicy]:
    """The names of its file's tasks as they are, and the policy for each other name."""
    tasks = Domain(task.model.program).tasks
    return [name if name in tasks else find_policy(name, task) for name in names]


def policy_of_bytes(data: bytes, name: str) -> TaskPolicy:
    """The policy in the contents of a file of that name."""
    with archive.unpack(data, "policy", VERSION, name) as (header, arrays):
        if header["kind"] == RulePolicy.kind:
            return _named(RulePolicy(header["policy"], task_of_header(header, name)), name)
        if header["kind"] == "generalized":
            return _named(entry_point("unpack_generalized")(task_of_header(header, name), header, arrays, name), name)
        if header["kind"] == "transfer":
            return _named(entry_point("unpack_transfer")(header, arrays, name), name)
        task, q, frequencies = (
            task_of_header(header, name),
            np.ascontiguousarray(arrays["q"], np.float64),
            arrays["frequencies"],
        )
        if not all(np.array_equal(arrays[key], part) for key, part in _numbering_of(task).items()):
            raise ValueError("its actions are not those of its task")
        is_packed = "counts" in arrays and header["kind"] != LinearValues.kind
        shape = arrays["actions"].shape if is_packed else (len(frequencies), task.action_count)
        if q.shape != shape or frequencies.ndim != 1 or not (q < np.inf).all():
            raise ValueError("its values do not fit its actions")
        experience = Experience(**{key: float(value) for key, value in header["experience"].items()})
        if not np.isfinite(list(vars(experience).values())).all():
            raise ValueError("its statistics are not numbers")
        if header["kind"] == "schedule":
            values = _scheduled(task, q, arrays, header["horizon"])
        else:
            values = {"table": _table, "features": _linear}[header["kind"]](task, q, arrays)
        return _named(GreedyPolicy(task, values, experience), name)


def _numbering_of(task: Task) -> dict[str, np.ndarray]:
    """What each number means, where that takes a search or a grid to say."""
    table = task.action_space.numbering
    if not isinstance(table, ActionTable):
        return {}
    return {"table_actions": table.actions, "table_positions": table.positions, "table_words": table.words}


def _named(policy: TaskPolicy, name: str) -> TaskPolicy:
    policy.name = Path(name).name.removesuffix(SUFFIX)
    return policy


def checked_states(task: Task, stored: np.ndarray, count: int) -> np.ndarray:
    """Compiled code trusts every value to be within its type."""
    states = np.ascontiguousarray(stored.astype(np.int64, casting="safe"))
    layout = task.layout
    if isinstance(layout, SharedLayout) and states.shape != (count, layout.size):
        return layout.compact(layout.of_whole(_admitted(states, count, words_of(task, layout.whole))))
    return _admitted(states, count, words_of(task))


def _admitted(states: np.ndarray, count: int, words: Words) -> np.ndarray:
    if states.shape != (count, len(words.names)) or not words.admit(states).all():
        raise ValueError("its states do not fit its classes")
    if not np.isfinite(states.view(np.float64)[:, np.array(list(map(types.is_real, words.types)), bool)]).all():
        raise ValueError("its states hold reals that are not finite")
    return states


def _table(task: Task, q: np.ndarray, arrays: Mapping[str, np.ndarray]) -> TableValues:
    frequencies = arrays["frequencies"].astype(np.float64)
    states = checked_states(task, arrays["states"], len(frequencies))
    counts, actions, q = (arrays["counts"], arrays["actions"], q) if "counts" in arrays else legal_cells([q])
    return table_of_states(task, states, *_checked_actions(task, len(states), counts, actions), q, frequencies)


def _checked_actions(task: Task, rows: int, counts: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """So many ground actions for each row. Compiled code trusts them."""
    counts = counts.astype(np.int64, casting="safe")
    if counts.shape != (rows,) or ((counts < 0) | (counts > actions.size)).any() or actions.shape != (counts.sum(),):
        raise ValueError("its actions do not fit its states")
    if actions.dtype.kind != "i" or ((actions < 0) | (actions >= task.action_count)).any():
        raise ValueError("it has actions that its task lacks")
    return counts, actions


def _scheduled(task: Task, q: np.ndarray, arrays: Mapping[str, np.ndarray], horizon: int) -> Values:
    starts, steps_left, actions = (arrays[name].astype(np.int64, casting="safe") for name in Schedule._fields)
    table = _table(task, q, arrays)
    states = checked_states(task, arrays["states"], len(table.keys))
    counts, actions = _checked_actions(task, len(states), np.diff(starts), actions)
    if starts[0] or steps_left.shape != actions.shape:
        raise ValueError("its schedule does not fit its states")
    if type(horizon) is not int or not 1 <= horizon < 2**63 or (steps_left < 1).any():
        raise ValueError("its schedule does not fit its horizon")
    columns = ranked_actions(task, states, counts, actions)[1].astype(np.int64)
    return ScheduledValues(table, Schedule(starts, steps_left, columns), horizon)


def _linear(task: Task, q: np.ndarray, arrays: Mapping[str, np.ndarray]) -> Values:
    count = len(task.model.features) if isinstance(task.model.features, tuple) else 0
    subsets = [
        {name.partition(".")[2]: arrays[name] for name in arrays if name.startswith(f"{n}.")} for n in range(count)
    ]
    for subset in subsets:
        rows = subset["rows"] = subset["rows"].astype(np.int64, casting="safe")
        if rows.ndim != 1 or (rows < 0).any() or (rows >= len(q)).any():
            raise ValueError("its features do not fit its values")
    if not subsets or not len(q):
        raise ValueError("it has no features")
    values = LinearValues(q, arrays["frequencies"].astype(np.int64), subsets)
    values.q_function(task)
    return values

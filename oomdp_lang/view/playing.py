"""Plays a task by hand: turns each typed line into the text that answers it."""

import re
from contextlib import suppress
from functools import cached_property
from itertools import compress, islice
from typing import TYPE_CHECKING

import numpy as np

from oomdp_lang.check import check_formula
from oomdp_lang.codegen.chance import Generator
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.layout import decode
from oomdp_lang.codegen.observations import Propositions
from oomdp_lang.codegen.unit import Unit
from oomdp_lang.errors import OomdpError, printable, shortened, suggestion
from oomdp_lang.model import ir, types
from oomdp_lang.runtime.actions import Action
from oomdp_lang.runtime.compiled import Compiled
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task
from oomdp_lang.runtime.values import to_text
from oomdp_lang.view import pictures
from oomdp_lang.view.episodes import Moment, generator_of
from oomdp_lang.view.scene import value_text

if TYPE_CHECKING:
    from oomdp_lang.values.policy import TaskPolicy

HELP = """\
ACTION   take it: by its number, its name (`stack(a, b)` or `stack a b`), or the start of its name;
         with reals and arrays as in `torque 0.5`, `press a b` or `fill({a: 2.5, b: 1})`
Enter    take the last action again, or with --policy the policy's
FORMULA  evaluate it here, as in `goal`, `agent.x + 1` or an object's name; `= FORMULA` is never an action
undo     go back one step
reset    start a new episode
look     show the picture again
state    list all objects
actions  list all legal actions
props    list all true propositions
quit     leave; so does Ctrl-D
Where an action has a command's name, write the command with a colon: `:reset`."""
COMMANDS = ("undo", "reset", "look", "state", "actions", "props", "help", "quit")
_ALIASES = {"?": "help", "q": "quit", "exit": "quit"}
_HINTS = 3
_ENDINGS = {"goal": "the goal is reached", "terminal": "the state is terminal", "horizon": "the horizon is reached"}
_LISTED, _COMPLETED = 24, 10_000
_WIDTH = 78


class Game:
    def __init__(self, task: Task, seed: int | None, has_colour: bool, policy: "TaskPolicy | None" = None) -> None:
        self._policy = policy
        self._advised: tuple[Moment, Action] | None = None
        self.task, self.is_over, self._has_colour = task, False, has_colour
        self._generator = generator_of(seed)
        self._moments = [Moment(task.reset(seed))]

    @property
    def _now(self) -> Moment:
        return self._moments[-1]

    def answer(self, line: str) -> str:
        line, action_names = line.strip(), [action.name for action in self.task.model.actions]
        if line.startswith("="):
            return self._evaluate(line[1:])
        if not line and self._policy:
            self._refuse_if_ended()
            return self._take(self._advice(self._policy))
        if not line:
            return self._take(self._now.action) if self._now.action else "type an action, or `help`"
        word = line.removeprefix(":")
        command = _ALIASES.get(word, word) if word != line or word not in self.task.model.declared_names else word
        if command in COMMANDS and line not in action_names:
            return getattr(self, command)()
        if line.startswith(":"):
            raise OomdpError(f"there is no command `{word}`{suggestion(word, COMMANDS) or '; `help` lists them'}")
        action = self._action(line, action_names)
        return self._take(action) if action else self._evaluate(line)

    def completions(self, typed: str) -> list[str]:
        words = [*map(str, self._actions_at(self._legal()[:_COMPLETED])), *COMMANDS, *self.task.model.declared_names]
        return [word for word in dict.fromkeys(words) if word.startswith(typed)]

    def look(self) -> str:
        now, lines = self._now, []
        for part in (
            lambda: pictures.text(now.state, self._has_colour),
            lambda: self.props(_LISTED),
            self._choices,
            self._offer,
        ):
            try:
                lines.append(part())
            except OomdpError as fault:  # The player can still undo, and ask what went wrong.
                lines.append(str(fault))
        return "\n".join(filter(None, lines))

    def undo(self) -> str:
        if len(self._moments) == 1:
            raise OomdpError("there is no step to undo")
        undone = self._moments.pop()
        return f"undid {undone.action}: step {self._now.step}, return {self._now.total:g}\n{self.look()}"

    def reset(self) -> str:
        self._moments = [Moment(self.task.reset(self._generator))]
        return f"a new episode\n{self.look()}"

    def state(self) -> str:
        return "\n".join(map(repr, self._now.state.objects))

    def actions(self, most: int | None = None) -> str:
        legal, space = self._legal(), self.task.action_space
        if not len(legal) and not self._now.ending:
            example = space.sample(self._now.state, 0)
            return f"{_listing('actions', space.heads, 0, '')}\nfor example: {shortened(str(example))}"
        numbered = [f"{number} {action}" for number, action in enumerate(self._actions_at(legal[:most]), 1)]
        return _listing("actions", numbered, len(legal), "actions")

    def props(self, most: int | None = None) -> str:
        if not self.task.model.props:
            return "" if most else "this domain has no `prop` whose arguments can be listed"
        propositions, compiled = self._propositions
        state, truth = self._now.state, np.empty(propositions.size, np.float32)
        compiled.run("observe", state.words, 0, truth, lambda: self.task.notes(state))
        count = int(np.count_nonzero(truth))
        names = islice(compress(propositions.columns(), truth), min(count, most or count))
        return _listing("true", [name for name, _, _ in names], count, "props")

    def help(self) -> str:
        return HELP

    def quit(self) -> str:
        self.is_over = True
        return ""

    @cached_property
    def _propositions(self) -> tuple[Propositions, Compiled]:
        propositions, code = Propositions(self.task.layout), Emitter(Unit(), "observe", self.task.layout, Generator)
        propositions.emit(code)
        return propositions, Compiled(code.unit, self.task.model)

    def _legal(self) -> np.ndarray:
        """The legal actions' numbers or records, as an `Action` for each might take long; none if they are endless."""
        task, state = self.task, self._now.state
        if self._now.ending or task.model.has_plain_actions:
            return np.flatnonzero([] if self._now.ending else task.action_mask(state))
        with suppress(OomdpError):  # If it is a fault of the task, drawing an example will meet it too.
            return task.action_space.legal_records(state, _COMPLETED)
        return np.zeros(0, np.int64)

    def _actions_at(self, indexes: np.ndarray) -> list[Action]:
        space = self.task.action_space
        return list(map(space.from_record, indexes) if indexes.ndim > 1 else map(space.at, indexes.tolist()))

    def _choices(self) -> str:
        ending = self._now.ending
        return f"{_ENDINGS[ending]}: undo, reset or quit" if ending else self.actions(_LISTED)

    def _advice(self, policy: "TaskPolicy") -> Action:
        """Ties break once for each state, so that Enter takes what was shown."""
        now = self._now
        if self._advised is None or self._advised[0] is not now:
            self._advised = now, now.choice_of(policy, self._generator)
        return self._advised[1]

    def _offer(self) -> str:
        if not self._policy or self._now.ending:
            return ""
        offer = f"Enter takes {self._advice(self._policy)}"
        values = self._policy.q(self._now.state) if self._policy.kind == "planner" else {}
        best = sorted(values, key=lambda action: -values[action])[:_HINTS]
        return offer + f"; its values: {', '.join(f'{action} {values[action]:.4g}' for action in best)}" * bool(best)

    def _action(self, line: str, action_names: list[str]) -> Action | None:
        """The action that a line means, or None for a formula."""
        words, declared = _words(line), self.task.model.declared_names
        if re.fullmatch("[0-9]{1,9}", line):
            self._refuse_if_ended()
            legal = self._legal()
            if not 1 <= int(line) <= len(legal):
                raise OomdpError(
                    f"the actions are numbered from 1 to {len(legal)}"
                    if len(legal)
                    else f"these actions are too many to number, so type one out\n{self.actions()}"
                )
            return self._actions_at(legal[int(line) - 1 :][:1])[0]
        if not words:
            return None
        names = [words[0]] if words[0] in action_names else [n for n in action_names if n.startswith(words[0])]
        for action in (a for a in self.task.model.actions if not a.is_plain and names == [a.name]):
            if action.name == words[0] or not (words[0] in declared or self._is_formula(line)):
                self._refuse_if_ended()
                return self._with_arguments(action, line.removeprefix(words[0]).strip())
        if not re.fullmatch(r"\w+(?:[\s(,]+-?\w+(?:\[\d+\])?)*[\s(),]*", line):
            return None
        if words[0] not in action_names and (not names or words[0] in declared or self._is_formula(line)):
            if not words[1:] and (near := suggestion(line, [*action_names, *COMMANDS])) and not self._is_formula(line):
                raise OomdpError(f"there is no action, command or name `{line}`{near}")
            return None
        self._refuse_if_ended()
        if not names[1:] and len(words) > len(self.task.model.actions[action_names.index(names[0])].fields):
            return self.task.action(names[0], *map(_argument, words[1:]))
        actions = self._actions_at(self._legal())
        fitting = [a for a in actions if a.name in names and _words(str(a))[1 : len(words)] == words[1:]]
        if len(fitting) > 1:
            choices = _listing("choose", list(map(str, fitting[:_LISTED])), len(fitting), "actions")
            raise OomdpError(f"`{line}` fits {len(fitting):,} actions\n{choices}")
        if not fitting and names[1:]:
            raise OomdpError(f"no legal action starts with `{line}`")
        return fitting[0] if fitting else self.task.action(names[0], *map(_argument, words[1:]))

    def _with_arguments(self, action: ir.Action, text: str) -> Action:
        """Spaces may stand for the parentheses and commas, and the names of the true cells for one array of bools."""
        text = text[1:-1] if text.startswith("(") and text.endswith(")") else text
        if "{" not in text and not re.search(r"(?<!\w)\[", text):
            text = ", ".join(_words(text))
            if text and len(action.fields) == 1 and action.fields[0].type == types.BOOL:
                text = f"{{{text}}}"
        return self.task.action_space.action(f"{action.name}({text})")

    def _is_formula(self, line: str) -> bool:
        try:
            check_formula(self.task.model, line)
        except OomdpError:
            return False
        return True

    def _refuse_if_ended(self) -> None:
        if self._now.ending:
            raise OomdpError(self._choices())

    def _take(self, action: Action) -> str:
        self._refuse_if_ended()
        before, now = self._now.state, self._now.after(action, self._generator)
        self._moments.append(now)
        changes, count = _changes(before, now.state)
        summary = f"step {now.step}: {action}, reward {now.reward:g}, return {now.total:g}"
        return "\n".join([summary, _listing("changed", changes, count, "state"), self.look()])

    def _evaluate(self, text: str) -> str:
        state, population, text = self._now.state, self.task.model.population, text.strip()
        if text in population.ids and text not in state:
            raise OomdpError(f"`{text}` does not exist in this state")
        if text in population.groups or text in population.ids or text in population.extents:
            found = state[text]
            return "\n".join(map(repr, found if isinstance(found, tuple) else [found]))
        if isinstance(formula := check_formula(self.task.model, text), ir.Const):
            shown = self.task.model.show(formula.value, formula.type)
        else:
            shown = to_text(self.task.evaluate(text, state))
        return "\n".join(map(printable, shown.split("\n")))


def _words(text: str) -> list[str]:
    return re.findall(r"[^\s(),]+", text)


def _argument(word: str) -> object:
    return int(word) if re.fullmatch("-?[0-9]{1,20}", word) else {"true": True, "false": False}.get(word, word)


def _changes(before: State, after: State) -> tuple[list[str], int]:
    """The first values that differ, and how many do."""
    model, layout, differs = before.task.model, before.task.layout, before.array != after.array
    existed, exists = layout.existing(before.array), layout.existing(after.array)
    names = model.population.names
    turnover = [f"{'new' if exists[id_] else 'deleted'} {names[id_]}" for id_ in np.flatnonzero(existed != exists)]
    changes, count = turnover[:_LISTED], len(turnover)
    for attribute in (
        attribute for attribute in model.attributes if attribute.width and attribute not in layout.shared
    ):
        words, owners = layout.words(attribute), model.owners(attribute)
        shape = len(owners), *(len(axis.values) for axis in attribute.axes)
        scalars = attribute.width // attribute.cell_count
        is_lasting = layout.in_use(attribute, existed & exists).ravel()
        cells = np.flatnonzero(differs[words.start : words.stop].reshape(-1, scalars).any(axis=1) & is_lasting)
        count += len(cells)
        for cell in cells[: _LISTED - len(changes)].tolist():
            owner, *indexes = np.unravel_index(cell, shape)
            index = ", ".join(model.show(a.values[i], a.type) for i, a in zip(indexes, attribute.axes, strict=True))
            old, new = (
                value_text(decode(state.array[words.start + cell * scalars :], attribute.type), attribute.type, model)
                for state in (before, after)
            )
            name = f"{model.population.names[owners[owner]]}.{attribute.name}" + f"[{index}]" * bool(indexes)
            changes.append(f"{name} {old} -> {new}")
    return changes, count


def _listing(title: str, items: list[str], count: int, command: str) -> str:
    """Wraps between items, never inside one."""
    rest = [f"and {count - len(items):,} more (see `{command}`)"] * (count > len(items))
    lines = [f"{title}:"]
    for item in [*items, *rest] or ["nothing"]:
        if len(lines[-1]) + len(item) > _WIDTH:
            lines.append(" " * len(lines[0].partition(":")[0]) + " ")
        lines[-1] += f" {item} "
    return "\n".join(line.rstrip() for line in lines)

"""The features of a legal action. Each lies between 0 and 1, whatever the number of objects.

A feature is a concept read at the action's arguments, the action's own name, a small task's advice, or what one step
of the task's rules changes. A number is scaled between its least and its greatest over an action's legal choices.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.generalization.advice import Advice, Advisor, consult, new_advice
from oomdp_lang.generalization.concepts import FAR, Compilation, Concept, Program, cell, concept_of_json, work_out
from oomdp_lang.generalization.formulas import cost_of
from oomdp_lang.model import ir, types
from oomdp_lang.model.task import TaskModel
from oomdp_lang.native import abi
from oomdp_lang.native.intrinsics import as_real, call, mix
from oomdp_lang.native.kernel import helper
from oomdp_lang.runtime.numbering import action_table, grids_of, has_entry, no_table
from oomdp_lang.runtime.task import Task
from oomdp_lang.values.entry_maps import axes_of

KINDS = ("concept", "action", "argument", "advice", "change", "effect")
_CONCEPT, _ACTION, _ARGUMENT, _ADVICE, _CHANGE, _EFFECT = range(6)
FORMS = ("plain", "above", "below", "scaled", "least", "greatest")
_PLAIN, _ABOVE, _BELOW, _SCALED, _LEAST, _GREATEST = range(6)
SELECTORS = ("soonest", "best", "worst", "mean", "least")
_SOONEST, _BEST, _WORST, _MEAN, _LOWEST = range(5)
EFFECTS = ("reward", "reaches the goal", "ends in failure", "changes nothing")
MOST_LOOKED_AHEAD, _LOOKS = 16, 3


class Feature(NamedTuple):
    """The label is an action's name or text, a selector of mappings, or an effect."""

    kind: str
    form: str = "plain"
    concept: Concept | None = None
    positions: tuple[int, ...] = ()
    """Which of the action's objects the concept is read at."""
    label: str = ""
    threshold: float = 0.0

    @property
    def size(self) -> float:
        """How complex it is. Of two that explain as much, the smaller is likelier to hold at other sizes."""
        return (
            (self.concept.size if self.concept else 0.5)
            + (self.kind in ("advice", "change"))
            + 0.5 * bool(self.threshold)
        )

    def to_json(self) -> dict[str, Any]:
        """What `feature_of_json` reads."""
        return self._asdict() | {"concept": self.concept and self.concept.to_json()}

    def __str__(self) -> str:
        concept = self.concept
        match self.kind:
            case "action":
                return self.label
            case "advice" if concept:
                which = {"soonest": "nearest errand", "best": "highest value", "worst": "lowest value"}.get(self.label)
                among = f"o in {concept.rows} with {concept.about('o')}".removesuffix(" with o != none")
                text = f"advice({f'{which} of ' if which else f'{self.label} over '}{among})"
            case "concept" | "change" if concept:
                row, column = (*("xyz"[position % 3] for position in self.positions), "", "")[:2]
                text = concept.about(row, column)
                text = f"change({text})" if self.kind == "change" else text
            case _:
                text = self.label or "argument"
        forms = {"plain": text, "above": f"{text} > {self.threshold:g}", "below": f"{text} < {self.threshold:g}"}
        return forms.get(self.form, f"{self.form}({text})")


def feature_of_json(data: dict[str, Any], model: TaskModel) -> Feature:
    """The feature that `to_json` wrote. It raises ValueError where that is not whole."""
    concept, positions = data["concept"] and concept_of_json(data["concept"], model), tuple(map(int, data["positions"]))
    feature = Feature(data["kind"], data["form"], concept, positions, str(data["label"]), float(data["threshold"]))
    arity = concept and (bool(concept.rows), bool(concept.columns))
    wanted = {"concept": (len(positions) > 0, len(positions) > 1), "advice": (True, False), "change": (False, False)}
    labels = {"advice": SELECTORS, "effect": EFFECTS}.get(feature.kind, (feature.label,))
    if feature.kind not in KINDS or feature.form not in FORMS or feature.label not in labels:
        raise ValueError("a feature is of an unknown kind")
    if arity != wanted.get(feature.kind) or min(positions, default=0) < 0:
        raise ValueError("a feature does not fit its concept")
    return feature


def variants(action: ir.Action, model: TaskModel) -> list[str]:
    """The action with each choice of the arguments that are not objects or arrays, as in `move(_, north)`."""
    choices = [
        ["_"] if values is None else [model.show(value, field.type) for value in values]
        for field in action.fields
        for values in [_varied(field, model)]
    ]
    return [f"{action.name}({', '.join(each)})" for each in product(*choices)]


def classes_taken(action: ir.Action) -> list[types.Class]:
    """Of the objects that an action takes: its arguments, and then those of the first cells that its arrays set."""
    scalars = [axis.type.cls for axis in action.axes if isinstance(axis.type, types.Ref)]
    cells = [axis.type.cls for f in action.fields if f.axes for axis in axes_of(f) if isinstance(axis.type, types.Ref)]
    return scalars + [cls for cls in cells for _ in range(_CELLS_SEEN)]


def _varied(field: ir.Field, model: TaskModel) -> Sequence[Any] | None:
    if field.axes or isinstance(field.type, types.Ref):
        return None
    return grids_of(model)[field] if field.values is None else field.values


_CELLS_SEEN = 2
_FEATURE = np.dtype([(name, "i8") for name in ("kind", "form", "number", "first", "second")] + [("threshold", "f8")])
_GROUND = np.dtype([(name, "i4") for name in ("schema", "variant", "look")] + [("argument", "f4")])


class _Lookahead(NamedTuple):
    """For the actions that take no objects: the means over a few draws of each effect, and of each count's change."""

    step: int
    actions: np.ndarray
    program: Program
    counts: np.ndarray
    before: np.ndarray
    following: np.ndarray
    means: np.ndarray


class Reader(NamedTuple):
    """What a kernel needs to work out features."""

    features: np.ndarray
    program: Program
    advice: Advice
    lookahead: _Lookahead
    legal: int
    context: np.ndarray
    ground: np.ndarray
    objects: np.ndarray
    """By ground action, the objects that it takes, and then -1."""
    mask: np.ndarray
    listed: np.ndarray
    places: np.ndarray
    """By legal ground action, its place among those listed."""
    tallies: np.ndarray
    extremes: np.ndarray


class Features:
    """Some features for one task. It holds all that its reader points to."""

    def __init__(self, features: Sequence[Feature], task: Task, advisor: Advisor | None) -> None:
        model, count = task.model, task.action_count
        present = Compilation((f.concept for f in features if f.concept and f.kind != "change"), task)
        counts = list(dict.fromkeys(f.concept for f in features if f.concept and f.kind == "change"))
        future = Compilation(counts, task)
        advice, held, advice_cost = new_advice(advisor if any(f.kind == "advice" for f in features) else None, task)
        ground, objects, labels = _ground_actions(model)
        looked = np.flatnonzero(objects[:, 0] < 0)[
            : MOST_LOOKED_AHEAD * any(f.kind in KINDS[_CHANGE:] for f in features)
        ]
        ground["look"][looked] = np.arange(len(looked))

        def compiled(feature: Feature) -> tuple[Any, ...]:
            first, second = (*(min(position, objects.shape[1] - 1) for position in feature.positions), -1, -1)[:2]
            if feature.kind == "change" and feature.concept:
                number = len(EFFECTS) + counts.index(feature.concept)
            elif feature.concept:
                number, first = (
                    present.numbers[feature.concept],
                    SELECTORS.index(feature.label) if feature.label else first,
                )
            else:
                number = EFFECTS.index(feature.label) if feature.kind == "effect" else labels.get(feature.label, -1)
            return KINDS.index(feature.kind), FORMS.index(feature.form), number, first, second, feature.threshold

        cells = np.array([future.cells(concept)[0] for concept in counts], np.int64)
        buffers = (
            np.zeros(len(counts)),
            np.zeros(task.layout.size, np.int64),
            np.zeros((len(looked), len(EFFECTS) + len(counts))),
        )
        lookahead = _Lookahead(task.simulator.address("step"), looked, future.program, cells, *buffers)
        programs = np.array(list(map(compiled, features)), _FEATURE), present.program, advice, lookahead
        scratch = (
            np.zeros(count, np.bool_),
            *np.zeros((2, count), np.int64),
            np.zeros(count),
            np.zeros((len(model.actions), 2)),
        )
        self.reader = Reader(
            *programs, task.simulator.address("legal"), task.simulator.new_context(), ground, objects, *scratch
        )
        self._held = present, future, held
        legal_cost = sum(a.ground_count * (1 + cost_of(a.requires or ())) for a in model.actions)
        step_cost = task.layout.size + cost_of((model.goal, model.terminal, model.reward, model.after))
        step_cost += max((cost_of(action.body) for action in model.actions), default=0)
        looks = _LOOKS * len(looked)
        self.cost = (
            legal_cost
            + present.cost
            + advice_cost
            + (1 + looks) * (step_cost + future.cost)
            + count * len(features) / 4
        )
        """Of a step under a policy on these features, in simple operations."""


def _ground_actions(model: TaskModel) -> tuple[np.ndarray, np.ndarray, dict[str, int]]:
    """Their descriptions, their objects, and the numbers of the actions' names and then of their variants."""
    if (table := action_table(model)) is None:
        raise no_table(model, "a generalized policy")
    width = 1 + max((len(classes_taken(action)) for action in model.actions), default=0)
    ground, objects = np.zeros(len(table), _GROUND), np.full((len(table), width), -1, np.int32)
    labels, ground["look"] = {action.name: number for number, action in enumerate(model.actions)}, -1
    for number, action in enumerate(model.actions):
        rows = np.flatnonzero(table.actions == number)
        positions, words, variant, taken = table.positions[rows], table.words[rows], np.zeros(len(rows), np.int64), []
        for field in sorted(action.fields, key=lambda field: bool(field.axes)):
            is_own = has_entry(field, positions)
            values = np.where(is_own, words.view(np.float64) if types.is_real(field.type) else words, 0).sum(axis=1)
            if field.axes:
                taken += _objects_of_cells(field, positions, words)
            elif (choices := _varied(field, model)) is None:
                taken.append(values)
            else:
                index = values - choices.start if isinstance(choices, range) else np.searchsorted(choices, values)
                variant = variant * len(choices) + index
            if not isinstance(field.type, types.Ref):
                ground["argument"][rows] = values
        for column, ids in enumerate(taken):
            objects[rows, column] = ids
        ground["schema"][rows], ground["variant"][rows] = number, len(labels) + variant
        labels |= {text: len(labels) + offset for offset, text in enumerate(variants(action, model))}
    return ground, objects, labels


def _objects_of_cells(field: ir.Field, positions: np.ndarray, words: np.ndarray) -> list[np.ndarray]:
    """For each axis of objects and each of the first cells that are set, the object in each row, or -1."""
    is_own, found, stride = has_entry(field, positions), [], field.size
    for number, axis in enumerate(axes_of(field)):
        stride //= max(1, len(axis.values))
        index = (positions - field.offset) // max(1, stride) % max(1, len(axis.values)) + axis.values.start
        for nth in range(_CELLS_SEEN if isinstance(axis.type, types.Ref) else 0):
            is_nth = is_own & (is_own.cumsum(axis=1) == nth + 1)
            found.append(np.where(is_nth, index if number < len(field.axes) else words, -1).max(axis=1, initial=-1))
    return found


@helper
def read_state(reader: Reader, state: np.ndarray) -> int:
    """Works out all that the features need. Gives the number of legal actions, which is negative at a fault."""
    count = call(reader.legal, reader.context, state, 0, reader.mask)
    if count < 0:
        return count
    place = 0
    for action in range(len(reader.mask)):
        if reader.mask[action]:
            reader.listed[place], reader.places[action], place = action, place, place + 1
    work_out(reader.program, state)
    consult(reader.advice, state)
    if len(reader.lookahead.actions):
        _look_ahead(reader, reader.lookahead, state)
    return count


@helper
def _look_ahead(reader: Reader, ahead: _Lookahead, state: np.ndarray) -> None:
    """Every action gets the same draws, which go by the state alone."""
    seed, registers = 0, ahead.program.registers
    for word in state:
        seed = mix(seed + word)
    for turn in range(-1, len(ahead.actions) * _LOOKS):
        look, status = turn // _LOOKS, 0
        if turn >= 0:
            if not reader.mask[ahead.actions[look]]:
                continue
            reader.context[abi.RANDOM] = mix(seed + turn % _LOOKS)
            status = call(ahead.step, reader.context, state, ahead.actions[look], ahead.following)
        if status >= 0:
            work_out(ahead.program, state if turn < 0 else ahead.following)
        if turn < 0:
            for number in range(len(ahead.counts)):
                ahead.before[number] = registers[ahead.counts[number]]
            continue
        means, is_same = ahead.means[look], True
        for number in range(len(means) * (turn % _LOOKS == 0)):
            means[number] = 0.0
        for position in range(len(state)):
            is_same &= state[position] == ahead.following[position]
        if status >= 0:
            means[0] += as_real(reader.context[abi.REWARD]) / _LOOKS
            for number in range(len(ahead.counts)):
                means[4 + number] += (registers[ahead.counts[number]] - ahead.before[number]) / _LOOKS
        means[1] += (status == abi.GOAL) / _LOOKS
        means[2] += (status < 0 or status == abi.TERMINAL) / _LOOKS
        means[3] += is_same / _LOOKS


@helper
def read_feature(reader: Reader, number: int, out: np.ndarray) -> None:
    """One feature of each listed action of the state that was read last."""
    feature = reader.features[number]
    if feature.kind == _ADVICE:
        _read_advice(reader, feature, out)
    else:
        for place in range(len(out)):
            out[place] = _raw_value(reader, feature, reader.listed[place])
    form, extremes, is_apart = feature.form, reader.extremes, feature.kind <= _ARGUMENT
    if form >= _SCALED:
        for schema in range(len(extremes)):
            extremes[schema, 0], extremes[schema, 1] = np.inf, -np.inf
        for place in range(len(out)):
            value, schema = out[place], reader.ground[reader.listed[place]].schema * is_apart
            if abs(value) < FAR / 10:
                extremes[schema, 0], extremes[schema, 1] = (
                    min(extremes[schema, 0], value),
                    max(extremes[schema, 1], value),
                )
    for place in range(len(out)):
        value, schema = out[place], reader.ground[reader.listed[place]].schema * is_apart
        low, high = extremes[schema, 0], extremes[schema, 1]
        if np.isnan(value):
            value = 0.0
        elif form in (_ABOVE, _BELOW):
            value = value > feature.threshold if form == _ABOVE else value < feature.threshold
        elif form in (_LEAST, _GREATEST):
            value = value <= low and low < np.inf if form == _LEAST else value == high
        elif form == _SCALED:
            value = 0.9 * (value - low) / (high - low) if low < value <= high else value >= FAR / 10
        out[place] = value


@helper
def _raw_value(reader: Reader, feature: np.record, action: int) -> float:
    """NaN where the feature does not apply to the action."""
    ground = reader.ground[action]
    if feature.kind == _CONCEPT:
        view = reader.program.views[feature.number]
        row = reader.objects[action, feature.first] - view.first_row if feature.first >= 0 else 0
        column = reader.objects[action, feature.second] - view.first_column if feature.second >= 0 else 0
        return (
            cell(reader.program, view, row, column) if 0 <= row < view.rows and 0 <= column < view.columns else np.nan
        )
    if feature.kind == _ACTION:
        return 1.0 if feature.number == ground.schema or feature.number == ground.variant else 0.0
    if feature.kind == _ARGUMENT:
        return ground.argument
    return reader.lookahead.means[ground.look, feature.number] if ground.look >= 0 else np.nan


@helper
def _read_advice(reader: Reader, feature: np.record, out: np.ndarray) -> None:
    """Each action's merit, over the mappings around the selected objects that have it."""
    advice, view, selector = reader.advice, reader.program.views[feature.number], feature.first
    for place in range(len(out)):
        out[place], reader.tallies[place] = selector == _LOWEST, 0.0
    least, first, end = np.inf, view.first_row, min(view.first_row + view.rows, len(advice.values))
    for is_adding in (False, True):
        for focus in range(first, end):
            value = advice.values[focus]
            if np.isnan(value) or not cell(reader.program, view, focus - first, 0):
                continue
            key = advice.steps[focus] if selector == _SOONEST else -value if selector == _BEST else value
            least = min(least, key)
            if is_adding and (selector >= _MEAN or key <= least + 1e-9 * abs(least)):
                for action in range(advice.images.shape[1]):
                    image = advice.images[focus, action]
                    if image >= 0 and reader.mask[image]:
                        place, merit = reader.places[image], advice.merits[focus, action]
                        # Among tied objects any one will do, and a mean could cancel their advice.
                        extreme = min(out[place], merit) if selector == _LOWEST else max(out[place], merit)
                        out[place] = out[place] + merit if selector == _MEAN else extreme
                        reader.tallies[place] += selector == _MEAN
    for place in range(len(out)):
        out[place] /= max(1.0, reader.tallies[place])

"""States of the small tasks, with how good each legal action is there, and its features."""

from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from oomdp_lang.generalization.advice import Advisor
from oomdp_lang.generalization.concepts import FAR, Compilation, Concept
from oomdp_lang.generalization.features import (
    EFFECTS,
    MOST_LOOKED_AHEAD,
    SELECTORS,
    Feature,
    Features,
    Reader,
    classes_taken,
    read_feature,
    read_state,
    variants,
)
from oomdp_lang.generalization.pool import values_of
from oomdp_lang.generalization.shield import PENALTY
from oomdp_lang.generalization.teachers import Teacher
from oomdp_lang.native.kernel import kernel
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task

_STRAYING = 0.2
_PATIENCE, _STARTS = 4, 8
_MOST_ADVISED, _MOST_CHANGES, _MOST_LEVELS = 24, 150, 12
_RUINOUS = 0.1
"""The merit of an action that loses about ten gaps."""


class Examples(NamedTuple):
    """One task's states. The legal actions of all follow each other in `losses`."""

    task: Task
    states: np.ndarray
    counts: np.ndarray
    losses: np.ndarray
    """What an action loses against the best, in gaps. An unsafe one loses infinitely many."""
    gap: float
    """What a slightly worse action loses."""

    @property
    def has_unsafe(self) -> bool:
        """Whether any action is unsafe."""
        return bool(np.isinf(self.losses).any())


def collect(teacher: Teacher, actions: int, generator: np.random.Generator) -> Examples:
    """Distinct states with about so many legal actions in all, from episodes that now and then stray from a teacher."""
    task, found, total, fruitless = teacher.policy.task, dict[State, np.ndarray](), 0, 0
    state, steps = task.reset(generator), 0
    while total < actions and fruitless < _PATIENCE * (len(found) + 200):
        legal, fruitless = task.action_space.legal_indexes(state), fruitless + 1
        if not len(legal) or steps == min(task.horizon, 200):
            state, steps = task.reset(generator), 0
            continue
        scores = teacher.policy.scores(state)
        losses = (
            np.zeros(len(legal))
            if scores is None
            else np.nan_to_num(scores[legal].max() - scores[legal], nan=0.0, posinf=FAR)
        )
        losses[losses < 1e-9 * (0.0 if scores is None else abs(scores[legal].max()))] = 0.0
        losses[losses > teacher.penalty / 2] = np.inf
        if losses.any() and state not in found:
            found[state], total = losses, total + len(legal)
        choices = legal[np.isfinite(losses) if generator.random() < _STRAYING else losses == 0]
        state, steps = task.step(state, int(generator.choice(choices)), generator)[0], steps + 1
    gaps = [least for losses in found.values() if (least := losses[losses > 0].min()) < np.inf]
    gap = float(np.quantile(gaps, 0.5)) if gaps else 1.0
    states = np.array([state.array for state in found], np.int64).reshape(len(found), task.layout.size)
    counts = np.array([len(losses) for losses in found.values()], np.int64)
    return Examples(task, states, counts, np.concatenate([np.zeros(0), *found.values()]) / gap, gap)


def start_examples(task: Task, generator: np.random.Generator) -> Examples:
    """A few start states, of whose actions nothing is known."""
    states = [state for state in (task.reset(generator) for _ in range(_STARTS)) if not task.is_terminal(state)]
    counts = np.array([len(task.action_space.legal_indexes(state)) for state in states], np.int64)
    words = np.array([state.array for state in states], np.int64).reshape(len(states), task.layout.size)
    return Examples(task, words, counts, np.zeros(counts.sum()), 1.0)


def candidate_features(concepts: Sequence[Concept], examples: Examples, has_advice: bool) -> Iterator[Feature]:
    """Each concept at each choice of an action's objects that fits it, in each form that suits it."""
    model, signatures, levels = examples.task.model, set(), _levels(concepts, examples)
    for action in model.actions:
        yield Feature("action", label=action.name)
        if 1 < len(texts := variants(action, model)) <= MOST_LOOKED_AHEAD:
            yield from (Feature("action", label=text) for text in texts)
        taken = classes_taken(action)
        signatures.add(tuple(list(cls.lineage())[-1].name for cls in taken))
    yield from (Feature("argument", form) for form in ("scaled", "least", "greatest"))
    for concept in concepts:
        classes = tuple(filter(None, (concept.rows, concept.columns)))
        places = {
            p
            for each in signatures
            for p in permutations(range(len(each)), len(classes))
            if tuple(each[i] for i in p) == classes
        }
        for positions in sorted(places):
            feature = Feature("concept", concept=concept, positions=positions)
            if concept.is_condition:
                yield feature
                continue
            yield from (feature._replace(form=form) for form in ("scaled", "least", "greatest") if positions)
            thresholds = levels.get(concept, (0, 1))
            yield from (feature._replace(form="above", threshold=threshold) for threshold in thresholds)
    if () in signatures:
        yield Feature("effect", "scaled", label=EFFECTS[0])
        yield from (Feature("effect", label=label) for label in EFFECTS[1:])
        counts = [concept for concept in concepts if not concept.rows and not concept.columns]
        for concept in sorted(counts, key=lambda concept: concept.size)[:_MOST_CHANGES]:
            yield from (Feature("change", form, concept) for form in ("above", "below", "scaled"))
    if has_advice:
        tests = [concept for concept in concepts if concept.is_condition and concept.rows and not concept.columns]
        for concept in tests[:_MOST_ADVISED]:
            yield from (Feature("advice", concept=concept, label=selector) for selector in SELECTORS[:-1])
            label, threshold = ("least", 10 / PENALTY) if examples.has_unsafe else ("mean", _RUINOUS)
            yield Feature("advice", "below", concept, label=label, threshold=threshold)


def _levels(concepts: Sequence[Concept], examples: Examples) -> dict[Concept, list[float]]:
    """For each number that a formula gives, some of the values that it takes."""
    numbers = [concept for concept in concepts if concept.operation == "formula" and not concept.is_condition]
    compilation, shares = Compilation(numbers, examples.task), np.linspace(0, 1, _MOST_LEVELS, endpoint=False)
    values = values_of(compilation, examples.states[:: 1 + len(examples.states) // 500])
    distinct = {concept: np.unique(values[:, compilation.cells(concept)]) for concept in numbers}
    return {each: np.unique(np.quantile(own, shares, method="lower")).tolist() for each, own in distinct.items()}


def feature_table(features: Sequence[Feature], examples: Examples, advisor: Advisor | None) -> np.ndarray:
    """By feature and legal action."""
    compiled, table = (
        Features(features, examples.task, advisor),
        np.empty((len(features), len(examples.losses)), np.float32),
    )
    _tabulate(compiled.reader, examples.states, np.zeros(examples.task.action_count), table)
    return table


@kernel
def _tabulate(reader: Reader, states: np.ndarray, values: np.ndarray, table: np.ndarray) -> None:
    first = 0
    for row in range(len(states)):
        count = read_state(reader, states[row])
        for number in range(len(table)):
            read_feature(reader, number, values[:count])
            for place in range(count):
                table[number, first + place] = values[place]
        first += count

"""What guides a search: a policy that ranks the legal actions, and perhaps a value for the rest of an episode."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from oomdp_lang.generalization.policy import VETO, GeneralizedPolicy
from oomdp_lang.native.intrinsics import call, mix
from oomdp_lang.native.kernel import helper
from oomdp_lang.runtime.task import Task
from oomdp_lang.search.encoding import NO_ENCODING, Encoding, encode
from oomdp_lang.search.network import Network, Perceptron, run
from oomdp_lang.search.pruning import Candidates
from oomdp_lang.search.simulation import Model, Simulator, list_legal, mark_legal
from oomdp_lang.task_mapping.goals import has_goal
from oomdp_lang.values.policy import TaskPolicy
from oomdp_lang.values.revisits import Revisits, new_revisits, strays
from oomdp_lang.values.rule_policy import RulePolicy

_CACHED, _TIES, _MOST_SHARED = 2**18, 5, 128
_KNOWN = np.dtype([("code", "i8"), ("count", "i4"), ("actions", "i4", _TIES)])


class Estimator(NamedTuple):
    """Two networks. A state's value is `unit × output + rate × (the discounted number of steps left)`."""

    encoding: Encoding
    advantages: Network
    value: Network
    candidates: np.ndarray
    """The ground action of each advantage. It is empty where nothing was learned."""
    preconditions: np.ndarray
    is_active: np.ndarray
    scales: np.ndarray
    """The unit and the rate."""
    durations: np.ndarray
    """By the steps left, their discounted number."""


class Networks:
    """An advantage for each candidate action, and a value."""

    def __init__(
        self, model: Model, encoding: Encoding, candidates: Candidates, generator: np.random.Generator
    ) -> None:
        self.encoding, (self.candidates, self._preconditions), self.scales = encoding, candidates, np.array([1.0, 0.0])
        active = 2 + len(self.encoding.numbers) + len(self.encoding.bools) / 3
        self.advantages, self.value = (
            Perceptron(encoding.size, active, parts, generator)
            for parts in (_shared_arguments(model.task, self.candidates), np.zeros((1, 0), np.float32))
        )
        self.durations = np.cumsum([0.0, *model.payoff.discount ** np.arange(model.depth * bool(len(self.candidates)))])

    def estimator(self) -> Estimator:
        """With scratch space for one thread."""
        candidates = self.candidates, self._preconditions, np.zeros(self.encoding.size, np.bool_)
        networks = self.advantages.network(), self.value.network()
        return Estimator(self.encoding.with_own_scratch(), *networks, *candidates, self.scales, self.durations)


def _shared_arguments(task: Task, actions: np.ndarray) -> np.ndarray:
    """A column for each value of an argument, or of a cell that is not blank, which marks the actions that have it."""
    space, having = task.action_space, defaultdict(list)
    for row, number in enumerate(actions.tolist()):
        record = space.record(number)
        for field in task.model.actions[record[0]].fields:
            words = record[field.offset : field.offset + field.size]
            for cell in np.flatnonzero((words != field.blank) | (not field.axes)):
                having[record[0], field.offset + cell, words[cell]].append(row)
    shared = sorted((rows for rows in having.values() if len(rows) > 1), key=len, reverse=True)[:_MOST_SHARED]
    parts = np.zeros((len(actions), len(shared)), np.float32)
    for column, rows in enumerate(shared):
        parts[rows, column] = 1
    return parts


Guidance = TaskPolicy | Networks | None
"""None ranks the actions at random."""


class Guide(NamedTuple):
    """Guidance as kernels use it."""

    estimator: Estimator
    q_function: int
    q_context: int
    marks_illegal: bool
    choices: int
    chooser: np.ndarray
    q_values: np.ndarray
    listed: np.ndarray
    scores: np.ndarray
    cache: np.ndarray
    """A hash table of the best actions by state, for rules and generalized policies. Others have one unused row."""
    revisits: Revisits
    """A generalized policy's way out of cycles, which the cache would bypass."""
    code: np.ndarray


def new_guide(guidance: Guidance, model: Model) -> tuple[Guide, object]:
    """With what must be kept alive."""
    untrained = NO_ENCODING, Candidates(*np.zeros((2, 0), np.int64)), np.random.default_rng(0)
    networks = guidance if isinstance(guidance, Networks) else Networks(model, *untrained)
    policy, count = guidance if isinstance(guidance, TaskPolicy) else None, model.task.action_count
    q_function, chooser = (policy.q_function(), policy.chooser()) if policy else (None, None)
    entry: tuple[int, int] = (q_function.function, q_function.context) if q_function else (0, 0)
    short_cut: tuple[int, np.ndarray] = (
        (chooser.address("choices"), chooser.new_context()) if chooser else (0, np.zeros(0, np.int64))
    )
    scratch = np.zeros(count + 1), np.zeros(count + 1, np.int64), np.zeros(count + 1)
    is_generalized = isinstance(policy, GeneralizedPolicy)
    cache = np.zeros(_CACHED if is_generalized or isinstance(policy, RulePolicy) else 1, _KNOWN)
    revisits, code = new_revisits(is_generalized and has_goal(model.task.model)), np.zeros(1, np.int64)
    marks_illegal = bool(policy and policy.marks_illegal)
    guide = Guide(networks.estimator(), *entry, marks_illegal, *short_cut, *scratch, cache, revisits, code)
    return guide, (q_function, chooser)


@helper
def value_of(estimator: Estimator, state: np.ndarray, steps_left: int) -> float:
    """Of a state that is not terminal; 0 without a network."""
    if not steps_left or not len(estimator.candidates):
        return 0.0
    encoding, steps_left = estimator.encoding, min(steps_left, estimator.encoding.depth)
    run(estimator.value, encoding.active, encoding.levels, encode(encoding, state, steps_left))
    return estimator.scales[0] * estimator.value.outputs[0] + estimator.scales[1] * estimator.durations[steps_left]


@helper
def favourite(guide: Guide, simulator: Simulator, state: np.ndarray, code: int, steps_left: int, seed: int) -> int:
    """The best action, or -1 at a fault. The code is the state's hash. Ties break by that and the seed alone."""
    listed, scores, guide.code[0] = guide.listed, guide.scores, code
    is_stuck = strays(guide.revisits, guide.code, steps_left)
    known, count = guide.cache[code & (len(guide.cache) - 1)], 0
    if known.code == code and known.count and not is_stuck:
        count = known.count
        for place in range(count):
            listed[place] = known.actions[place]
    else:
        count = call(guide.choices, guide.chooser, state, 0, listed) if guide.choices else 0
        if count <= 0:
            legal, count, least = score(guide, simulator, state, steps_left), 0, -np.inf
            for place in range(legal):
                least = max(least, scores[place])
            for place in range(legal):
                listed[count] = listed[place]
                count += scores[place] >= least or (is_stuck and scores[place] > VETO / 2)
        if len(guide.cache) > 1 and count <= _TIES and not is_stuck:
            known.code, known.count = code, count
            for place in range(count):
                known.actions[place] = listed[place]
    best = listed[0] if count else -1
    for place in range(1, count):
        best = listed[place] if mix(code + seed + listed[place]) > mix(code + seed + best) else best
    return best


@helper
def sort_best(guide: Guide, count: int, seed: int, wanted: int) -> None:
    """Of the listed actions, it puts the best so many first. Ties break by the seed alone."""
    listed, scores = guide.listed, guide.scores
    for first in range(min(wanted, count)):
        best = first
        for place in range(first + 1, count):
            if scores[place] >= scores[best] and (
                scores[place] > scores[best] or mix(seed + listed[place]) > mix(seed + listed[best])
            ):
                best = place
        listed[first], listed[best] = listed[best], listed[first]
        scores[first], scores[best] = scores[best], scores[first]


@helper
def score(guide: Guide, simulator: Simulator, state: np.ndarray, steps_left: int) -> int:
    """Lists the legal actions with their scores, and gives their number."""
    estimator, listed, scores, count = guide.estimator, guide.listed, guide.scores, 0
    if len(estimator.candidates) and mark_legal(simulator, state) > 0:
        encoding = estimator.encoding
        active = encoding.active[: encode(encoding, state, steps_left)]
        run(estimator.advantages, active, encoding.levels, len(active))
        for number in active:
            estimator.is_active[np.uint64(number)] = True
        for output, action in enumerate(estimator.candidates):
            listed[count], scores[count] = action, estimator.advantages.outputs[output]
            count += simulator.mask[np.uint64(action)] & estimator.is_active[np.uint64(estimator.preconditions[output])]
        for number in active:
            estimator.is_active[np.uint64(number)] = False
    told = steps_left * (len(guide.cache) == 1)  # What goes into the cache must depend on the state alone.
    is_known = guide.q_function and not call(guide.q_function, guide.q_context, state, told, guide.q_values)
    if is_known and guide.marks_illegal:
        for action in range(len(simulator.mask)):
            listed[count], scores[count] = action, guide.q_values[action]
            count += guide.q_values[action] > -np.inf
    if not count:
        count = list_legal(simulator, state, listed)
        for place in range(count):
            scores[place] = guide.q_values[listed[place]] if is_known else 0.0
    return max(count, 0)

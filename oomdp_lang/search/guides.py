"""What guides a search: a policy that ranks the legal actions, and perhaps a value for the rest of an episode."""

from typing import NamedTuple

import numpy as np

from oomdp_lang.native.intrinsics import call, mix
from oomdp_lang.native.kernel import helper
from oomdp_lang.search.encoding import NO_ENCODING, Encoding, encode
from oomdp_lang.search.network import Network, Perceptron, run
from oomdp_lang.search.pruning import Candidates
from oomdp_lang.search.simulation import Model, Simulator, list_legal, mark_legal
from oomdp_lang.values.policy import TaskPolicy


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
            Perceptron(encoding.size, active, outputs, generator) for outputs in (len(self.candidates), 1)
        )
        self.durations = np.cumsum([0.0, *model.payoff.discount ** np.arange(model.depth * bool(len(self.candidates)))])

    def estimator(self) -> Estimator:
        """With scratch space for one thread."""
        candidates = self.candidates, self._preconditions, np.zeros(self.encoding.size, np.bool_)
        networks = self.advantages.network(), self.value.network()
        return Estimator(self.encoding.with_own_scratch(), *networks, *candidates, self.scales, self.durations)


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
    guide = Guide(networks.estimator(), *entry, bool(policy and policy.marks_illegal), *short_cut, *scratch)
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
def rank(guide: Guide, simulator: Simulator, state: np.ndarray, steps_left: int, seed: int, wanted: int) -> int:
    """Lists the legal actions, the best so many first, and gives their number. Ties break by the seed alone.

    Where only one is wanted, the list may stop after the best.
    """
    listed, scores = guide.listed, guide.scores
    count = call(guide.choices, guide.chooser, state, 0, listed) if guide.choices and wanted == 1 else 0
    for place in range(count):
        scores[place] = 0.0
    if count <= 0:
        count = _score(guide, simulator, state, steps_left)
    for first in range(min(wanted, count)):
        best = first
        for place in range(first + 1, count):
            if scores[place] >= scores[best] and (
                scores[place] > scores[best] or mix(seed + listed[place]) > mix(seed + listed[best])
            ):
                best = place
        listed[first], listed[best], scores[first], scores[best] = (
            listed[best],
            listed[first],
            scores[best],
            scores[first],
        )
    return max(count, 0)


@helper
def _score(guide: Guide, simulator: Simulator, state: np.ndarray, steps_left: int) -> int:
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
    is_known = guide.q_function and not call(guide.q_function, guide.q_context, state, steps_left, guide.q_values)
    if is_known and guide.marks_illegal:
        for action in range(len(simulator.mask)):
            listed[count], scores[count] = action, guide.q_values[action]
            count += guide.q_values[action] > -np.inf
    if not count:
        count = list_legal(simulator, state, listed)
        for place in range(count):
            scores[place] = guide.q_values[listed[place]] if is_known else 0.0
    return count

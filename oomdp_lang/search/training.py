"""Learns a guide from the model alone, by approximate policy iteration (Bertsekas and Tsitsiklis, 1996).

In each state a few actions take one step on the same random numbers, which gives each `q = r + γ V(s')`. Then

    A(s, a) − mean A  is fitted to  q(a) − mean q,        V(s)  to Watkins's λ-return of the policy `argmax A`.

Some episodes start from an archive, as in Go-Explore (Ecoffet et al., 2021). It has a state for each input, and one for
each distance from the start or the goal. So a rare state is explored from, once it is found.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oomdp_lang.native import abi
from oomdp_lang.native.intrinsics import random_below, random_unit
from oomdp_lang.native.kernel import helper, kernel
from oomdp_lang.search.encoding import Encoding, encode
from oomdp_lang.search.goal_count import NO_COUNTER, Counter, unmet
from oomdp_lang.search.guides import Guide, Networks, new_guide, score, sort_best, value_of
from oomdp_lang.search.simulation import Model, Simulator, advance, copy, hash_of, paid, start

_TRIED, _RANKED = 6, 3
"""Actions in a state; and those of them that go by their advantages, and not by chance."""
_BATCH, _MINIBATCH = 1024, 64
_RATE, _TRACE = 3e-3, 0.8
_BY_INPUT, _BY_DISTANCE = 0.25, 0.2
"""The shares of the episodes that start from each half of the archive."""
_STAYS, _MANY_OUTPUTS = 3, 512


class _Batch(NamedTuple):
    """A row for each step. The first action tried is the greedy one."""

    inputs: np.ndarray
    steps_left: np.ndarray
    actions: np.ndarray
    """Those tried, and then -1."""
    q: np.ndarray
    values: np.ndarray
    targets: np.ndarray
    continuations: np.ndarray
    """The value of the next state, or NaN if the next row does not follow on the greedy action."""


class _Explorer(NamedTuple):
    origin: np.ndarray
    counter: Counter
    generator: np.ndarray
    state: np.ndarray
    successors: np.ndarray
    episode: np.ndarray
    """Its steps left, and the odds against an exploring step."""
    archive: np.ndarray
    arrivals: np.ndarray
    """By slot of the archive, the states that could have filled it."""
    seen: np.ndarray
    """By input, the last step at which it was active; and then the number of steps."""


def _new_explorer(model: Model, encoding: Encoding, counter: Counter, seed: int) -> _Explorer:
    size, inputs = model.task.layout.size, encoding.size
    shapes = size, (_TRIED, size), 2, (2 * inputs, size), 2 * inputs, inputs + 1
    return _Explorer(model.states[0], counter, np.array([seed]), *(np.zeros(shape, np.int64) for shape in shapes))


def train(
    networks: Networks,
    model: Model,
    generator: np.random.Generator,
    spent: Callable[[int], float],
    counter: Counter = NO_COUNTER,
) -> None:
    """Told the simulated steps so far, `spent` gives the share of the budget that is gone.

    With a goal count, each step also pays for the conjuncts that it gains.
    """
    simulator, (guide, _) = model.simulator(), new_guide(networks, model)
    explorer = _new_explorer(model, networks.encoding, counter, int(generator.integers(2**62)))
    shapes = (_BATCH, _TRIED), (_BATCH,), (_BATCH,), (_BATCH,)
    numbers = np.zeros(_BATCH, np.int64), np.zeros((_BATCH, _TRIED), np.int64)
    batch = _Batch(
        np.zeros((_BATCH, networks.encoding.size), np.float32), *numbers, *(np.zeros(shape) for shape in shapes)
    )
    outputs = np.full(model.task.action_count + 1, -1)
    outputs[networks.candidates] = np.arange(len(networks.candidates))
    steps, updates, squares = 0, 0, np.zeros(2)
    while (share := spent(steps)) < 1:
        batch.inputs[:] = 0
        _collect(simulator, guide, explorer, batch)
        model.raise_fault(simulator)
        columns, durations = outputs[batch.actions], networks.durations[batch.steps_left]
        is_tried = columns >= 0
        steps, updates = steps + int(is_tried.sum()) + _BATCH, updates + 1
        weights = (is_tried / np.maximum(1, is_tried.sum(axis=1, keepdims=True))).astype(np.float32)
        advantages = (batch.q - (batch.q * weights).sum(axis=1, keepdims=True)) * is_tried
        # The rate takes up most of a common error, and is drawn to the targets' own so that it cannot drift.
        drift = 0.5 * (batch.targets - batch.values) + 0.02 * (batch.targets - networks.scales[1] * durations)
        networks.scales[1] += durations @ drift / max(1.0, durations @ durations)
        targets = batch.targets - networks.scales[1] * durations
        squares += max(1 / updates, 0.02) * (np.array([np.mean(targets**2), np.mean(advantages**2)]) - squares)
        unit, advantage_unit = np.maximum(np.sqrt(squares), 1e-6 * abs(networks.scales[1])) + 1e-300
        # The values keep their meaning when their unit changes (van Hasselt et al., 2016).
        networks.value.last *= min(2.0, networks.scales[0] / unit) if updates > 1 else 1.0
        networks.scales[0], rate = unit, _RATE * min(1.0, 1.5 * (1 - float(share)))
        targets, advantages = (targets / unit).astype(np.float32), (advantages / advantage_unit).astype(np.float32)
        for some in generator.permutation(_BATCH).reshape(-1, _MINIBATCH):
            inputs = batch.inputs[some]
            networks.value.descend(networks.value.predict(inputs) - targets[some, None], rate)
            _fit_advantages(networks, inputs, columns[some], weights[some], advantages[some], rate)
        networks.advantages.settle()


def _fit_advantages(
    networks: Networks, inputs: np.ndarray, columns: np.ndarray, weights: np.ndarray, wanted: np.ndarray, rate: float
) -> None:
    """Of many outputs, only those that were tried are worked out. The column -1 stands for no action."""
    if len(networks.candidates) > _MANY_OUTPUTS:
        outputs = np.unique(columns[columns >= 0])
        predictions = networks.advantages.predict(inputs, outputs)
        columns = np.where(columns < 0, -1, np.searchsorted(outputs, columns))
    else:
        predictions = networks.advantages.predict(inputs)
    tried = np.arange(len(inputs))[:, None], columns
    errors, own = np.zeros((len(inputs), predictions.shape[1] + 1), np.float32), predictions[tried]
    errors[tried] = own - (own * weights).sum(axis=1, keepdims=True) - wanted
    networks.advantages.descend(errors[:, :-1], rate)


@kernel
def _collect(simulator: Simulator, guide: Guide, explorer: _Explorer, batch: _Batch) -> None:
    estimator, state, episode, generator = guide.estimator, explorer.state, explorer.episode, explorer.generator
    encoding, payoff = estimator.encoding, simulator.payoff
    for row in range(len(batch.q)):
        while not episode[0] and not simulator.fault[0]:
            _begin(simulator, explorer, encoding.depth)
        left, seed = episode[0], random_below(generator, 2**62)
        count = 0 if simulator.fault[0] else score(guide, simulator, state, left)
        sort_best(guide, count, seed, _RANKED)
        batch.steps_left[row], batch.values[row] = left, value_of(estimator, state, left)
        _record(explorer, encoding, encode(encoding, state, left), batch.inputs[row])
        missing = unmet(explorer.counter, state)
        _archive(explorer, encoding.size + min(_distance(explorer, missing), encoding.size - 1))
        explores, taken, goes_on, greedy = random_below(generator, episode[1]) == 0, 0, False, 0
        for place in range(_TRIED):
            batch.actions[row, place], batch.q[row, place], following = -1, 0.0, explorer.successors[place]
            if place >= count:
                continue
            other = place + (random_below(generator, count - place) if place >= _RANKED else 0)
            action, guide.listed[other] = guide.listed[other], guide.listed[place]
            status = advance(simulator, state, action, seed, following)
            value = value_of(estimator, following, left - 1) if status == abi.RUNNING else 0.0
            gained = missing - unmet(explorer.counter, following) if status >= 0 else 0
            batch.actions[row, place] = action
            batch.q[row, place] = paid(payoff, simulator.context, status, left) + gained + payoff.discount * value
            if not place:
                goes_on, greedy, batch.continuations[row] = status == abi.RUNNING, hash_of(following), value
            elif explores and status == abi.RUNNING and hash_of(following) != greedy:
                # The choice may go by the outcome, since no return is taken across it.
                taken, goes_on = place if not taken or random_below(generator, 2) else taken, True
        # A dead end, or a policy that stands still, would fill the batch with one state.
        goes_on &= taken > 0 or greedy != hash_of(state) or random_below(generator, _STAYS) > 0
        copy(state, explorer.successors[taken])
        episode[0] = (left - 1) * goes_on
        if taken or not episode[0] or row + 1 == len(batch.q):
            batch.continuations[row] = np.nan
    for row in range(len(batch.q) - 1, -1, -1):
        batch.targets[row] = batch.q[row, 0]
        if not np.isnan(batch.continuations[row]):
            batch.targets[row] += payoff.discount * _TRACE * (batch.targets[row + 1] - batch.continuations[row])


@helper
def _begin(simulator: Simulator, explorer: _Explorer, depth: int) -> None:
    generator, episode = explorer.generator, explorer.episode
    episode[1] = 2 ** random_below(generator, 7)
    explorer.seen[-1] += 1
    kind, half = random_unit(generator), len(explorer.archive) // 2
    for _ in range(50 * (kind < _BY_INPUT + _BY_DISTANCE)):
        slot = random_below(generator, half) + half * (kind < _BY_DISTANCE)
        if explorer.arrivals[slot]:
            copy(explorer.state, explorer.archive[slot])
            episode[0] = 1 + random_below(generator, depth)
            return
    episode[0] = depth * (start(simulator, random_below(generator, 2**62), explorer.state) == abi.RUNNING)


@helper
def _record(explorer: _Explorer, encoding: Encoding, count: int, inputs: np.ndarray) -> None:
    """Writes the inputs out, and may archive the state under those that have just become active."""
    seen = explorer.seen
    seen[-1] += 1
    for number in range(count):
        active = encoding.active[number]
        inputs[active] = encoding.levels[number]
        if seen[active] != seen[-1] - 1:
            _archive(explorer, active)
        seen[active] = seen[-1]


@helper
def _archive(explorer: _Explorer, slot: int) -> None:
    explorer.arrivals[slot] += 1
    if random_below(explorer.generator, min(explorer.arrivals[slot], 20)) == 0:
        copy(explorer.archive[slot], explorer.state)


@helper
def _distance(explorer: _Explorer, missing: int) -> int:
    """The goal count, or else the number of words that differ from a start state's."""
    if explorer.counter.function:
        return missing
    distance = 0
    for word in range(len(explorer.state)):
        distance += explorer.state[word] != explorer.origin[word]
    return distance

"""Tells from samples that a search cannot fit, by the birthday problem.

Among m independent samples from at most N values, repeats are rarest if all values are equally likely, and then about
Poisson with mean λ = m² / 2N. So c repeats show that there are more than N, wrongly with a chance of at most
exp(c + c ln(λ / c) − λ), by Chernoff's bound. That is below 1e-12 here, and the seed is fixed.
"""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oomdp_lang import limits
from oomdp_lang.native import abi
from oomdp_lang.native.intrinsics import call, mix, random_below
from oomdp_lang.native.kernel import helper, kernel
from oomdp_lang.native.slices import budgets
from oomdp_lang.runtime.compiled import address
from oomdp_lang.runtime.keys import Keyer
from oomdp_lang.runtime.task import Task

_MEAN_REPEATS, _MOST_REPEATS = 60, 11
_WALKS = (0, 8, 32, 128, 512, 2048)
_FROM_THE_START = -1


class Census(NamedTuple):
    is_more: bool
    """Whether there are surely more values than were asked about."""
    size: float
    """How many equally likely values would repeat as seldom. There are more if some are likelier than others."""


class _Walker(NamedTuple):
    reset: int
    step: int
    legal: int
    context: np.ndarray
    keyer: Keyer
    states: np.ndarray
    """A given state, and two to work in."""
    mask: np.ndarray


class Sampler:
    def __init__(self, task: Task, progress: Callable[[], None]) -> None:
        self._task, self._progress, simulator = task, progress, task.simulator
        reset, step, legal = (simulator.address(name) for name in ("reset", "step", "legal"))
        states, mask = np.zeros((3, task.layout.size), np.int64), np.zeros(task.action_count, np.bool_)
        self._walker = _Walker(reset, step, legal, simulator.new_context(), task.keys.new_keyer(), states, mask)

    def too_many_states(self, most: int, horizon: int | None, seconds: float) -> tuple[float, np.ndarray] | None:
        """If random walks show more states than that: an estimate of their number, and the words of some."""
        deadline = time.thread_time() + seconds
        for steps in sorted({min(steps, horizon or steps) for steps in _WALKS}):
            if (census := self._census(most, _FROM_THE_START, steps, True, deadline)).is_more:
                examples = list[np.ndarray]()
                while len(examples) < 200:
                    _sample(self._walker, _FROM_THE_START, steps, False, np.zeros(1, np.int64))
                    examples.append(self._walker.states[1].copy())
                return census.size, np.array(examples)
        return None

    def too_many_outcomes(self, state: np.ndarray, action: int) -> float | None:
        """An estimate of a step's next states, if they are more than paths may be."""
        self._walker.states[0] = state
        census = self._census(limits.PATHS, action, 1, False)
        return census.size if census.is_more else None

    def too_many_starts(self) -> float | None:
        """An estimate of the start states, if they pass the limit on paths, or that on work even if the paths merge."""
        census = self._census(limits.PATHS, _FROM_THE_START, 0, True)
        if census.is_more:
            return census.size
        draws, options = self._draws_of_a_start()
        paths = census.size * options
        if paths > 2 * limits.PATHS and paths * draws * self._task.layout.size > limits.START_WORK:
            return census.size if self._census(limits.PATHS, _FROM_THE_START, 0, False).is_more else None
        return None

    def _census(self, most: int, action: int, steps: int, renames: bool, deadline: float = math.inf) -> Census:
        """It stops as soon as there are too many repeats, or it would end after the deadline."""
        wanted = math.isqrt(2 * _MEAN_REPEATS * most) + 4 * _MEAN_REPEATS
        hashes, started = np.zeros(0, np.int64), time.thread_time()
        self._walker.context[abi.RANDOM] = steps
        for budget in budgets():
            fresh = np.empty(min(budget, wanted - len(hashes), 64 + len(hashes)), np.int64)
            if not _sample(self._walker, action, steps, renames, fresh):
                return Census(False, 0.0)
            hashes = np.append(hashes, fresh)
            order = np.argsort(hashes, kind="stable")
            repeats = np.sort(order[1:][np.diff(hashes[order]) == 0])
            if len(repeats) > _MOST_REPEATS:
                return Census(False, float(repeats[_MOST_REPEATS]) ** 2 / (2 * _MOST_REPEATS))
            if len(hashes) == wanted:
                break
            if started + (time.thread_time() - started) * wanted / max(len(hashes), 64) > deadline:
                return Census(False, 0.0)
            self._progress()
        return Census(True, wanted**2 / (2 * max(1, len(repeats))))

    def _draws_of_a_start(self) -> tuple[int, int]:
        """The draws on one random path through `reset`, and the sum of their options."""
        tape, generator, choices, options = self._task.tape, np.random.default_rng(0), list[int](), 0
        context, state = tape.new_context(), self._walker.states[1]
        while True:
            given = np.array(choices, np.int64)
            context[[abi.TAPE, abi.TAPE_LENGTH]] = address(given), len(given)
            if tape.function("reset")(address(context), 0, 0, address(state)) != abi.NEEDS_DRAW:
                return len(choices), options
            count, offset = context[abi.OPTION_COUNT], context[abi.OPTION_WEIGHTS]
            weights = context[offset : offset + count].view(np.float64)
            choice = generator.choice(count, p=weights / weights.sum() if offset else None)
            choices, options = [*choices, context[abi.FIRST_OPTION] + choice], options + int(count)


@kernel
def _sample(walker: _Walker, action: int, steps: int, renames: bool, hashes: np.ndarray) -> bool:
    """Hashes the ends of random walks, or the next states of the given state and an action. False at a fault."""
    for number in range(len(hashes)):
        if action == _FROM_THE_START:
            status = call(walker.reset, walker.context, 0, 0, walker.states[1])
            for _ in range(steps):
                status = _random_step(walker) if status == abi.RUNNING else status
        else:
            call(walker.legal, walker.context, walker.states[0], 0, walker.mask)  # It may number the actions.
            status = call(walker.step, walker.context, walker.states[0], action, walker.states[1])
        if status < 0:
            return False
        if renames:
            call(walker.keyer.function, walker.keyer.context, walker.states[1], 0, walker.keyer.key)
        hashes[number] = 0
        for word in walker.keyer.key if renames else walker.states[1]:
            hashes[number] = mix(hashes[number] + word + 1)
    return True


@helper
def _random_step(walker: _Walker) -> int:
    count = call(walker.legal, walker.context, walker.states[1], 0, walker.mask)
    if count < 0:
        return count
    left, action = random_below(walker.context, count), 0
    while left or not walker.mask[action]:
        left, action = left - walker.mask[action], action + 1
    status = call(walker.step, walker.context, walker.states[1], action, walker.states[2])
    for word in range(walker.states.shape[1]):
        walker.states[1, word] = walker.states[2, word]
    return status

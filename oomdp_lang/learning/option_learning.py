"""Learning over actions and options: Q-learning, SARSA and SARSA(λ), with the updates that OPT adds.

While an option runs, each step also updates the primitive action. When it ends, every state that it visited is
updated with the whole discounted reward from there on, the last one first (MacGlashan's equation 3.1).
"""

import math
from typing import NamedTuple

import numpy as np

from oomdp_lang.learning.driver import Step
from oomdp_lang.learning.td import Rule, epsilon_greedy, update
from oomdp_lang.learning.usage import OptionUse, count_use
from oomdp_lang.native.intrinsics import random_unit
from oomdp_lang.native.kernel import helper, method
from oomdp_lang.values.weights import CLOSED, NO_SPOT, Store, best_choice, frequency_of, shift, value_of

NO_OPTION = -1
_FAINTEST_TRACE = 0.01
_LONGEST_TRAIL = 2**14

VISIT = np.dtype([("spot", "i8"), ("action", "i8"), ("option", "i8"), ("reward", "f8")])


def trail_length(horizon: int) -> int:
    """How many of an episode's latest steps are remembered: a power of two. No option runs for longer."""
    return min(_LONGEST_TRAIL, 1 << horizon.bit_length())


class OptionLearning(NamedTuple):
    rule: Rule
    is_on_policy: bool
    trace_decay: float
    trace_length: int
    iota: float
    trail: np.ndarray
    running: np.ndarray
    """The option that runs, and the steps that it has taken."""
    use: OptionUse

    @method
    def begin(self, store: Store, spot: int, episode: int) -> int:
        self.running[1] = 0
        return follow(self.running, store, spot, epsilon_greedy(self.rule, store, spot))

    @method
    def advance(self, store: Store, step: Step) -> int:
        rule, option, action_count = self.rule, self.running[0], len(store.mask)
        remember(self.trail, step, option)
        is_terminal = step.next_spot == NO_SPOT
        needs_best = not is_terminal and (option != NO_OPTION or not self.is_on_policy)
        future = best_choice(store, step.next_spot, rule.choices)[0] if needs_best else 0.0
        carried = NO_OPTION
        if option != NO_OPTION:
            count_use(self.use, step.episode, option)
            self.running[1] += 1
            if not step.is_last and self.running[1] < len(self.trail):
                carried = _goes_on(self, store, step.next_spot, option, future)

        choice, blend = action_count + carried, future
        if self.is_on_policy and not is_terminal:
            choice = epsilon_greedy(rule, store, step.next_spot) if carried == NO_OPTION else choice
            future = blend = value_of(store, step.next_spot, choice)
            if choice >= action_count:
                # The traces go on through the option's action, so its value takes their share of the target.
                taken = value_of(store, step.next_spot, store.advice(step.next_spot, choice - action_count))
                blend += self.trace_decay * (taken - future)
        _update_traces(self, store, step, step.reward + rule.discount * blend)
        if carried == NO_OPTION:
            update_visits(rule, store, self.trail, step, self.running[1], future)
            self.running[1] = 0
        if step.is_last:
            return 0
        if carried == NO_OPTION and not self.is_on_policy:
            choice = epsilon_greedy(rule, store, step.next_spot)
        return follow(self.running, store, step.next_spot, choice)


def option_learning(
    rule: Rule, is_on_policy: bool, trace_decay: float, iota: float, horizon: int, use: OptionUse
) -> OptionLearning:
    trail, fading = np.zeros(trail_length(horizon), VISIT), rule.discount * trace_decay
    length = 1 if fading == 0 else len(trail) if fading == 1 else 1 + int(math.log(_FAINTEST_TRACE, fading))
    return OptionLearning(
        rule, is_on_policy, trace_decay, min(length, len(trail)), iota, trail, np.zeros(2, np.int64), use
    )


@helper
def follow(running: np.ndarray, store: Store, spot: int, choice: int) -> int:
    """The action of a choice. An option is bound to its objects from here on."""
    running[0] = max(NO_OPTION, choice - len(store.mask))
    if running[0] == NO_OPTION:
        return choice
    store.hold()
    return store.advice(spot, running[0])


@helper
def remember(trail: np.ndarray, step: Step, option: int) -> None:
    visit = trail[step.number & (len(trail) - 1)]
    visit.spot, visit.action, visit.option, visit.reward = step.spot, step.action, option, step.reward


@helper
def _goes_on(learning: OptionLearning, store: Store, spot: int, option: int, best: float) -> int:
    """The option as the new spot numbers it, unless it ends there or is interrupted (equation 3.4)."""
    if random_unit(learning.rule.generator) < store.options.stopping[option]:
        return NO_OPTION
    carried = store.carried(option, spot)
    value = CLOSED if carried == NO_OPTION else value_of(store, spot, len(store.mask) + carried)
    return NO_OPTION if value == CLOSED or (value < best and frequency_of(store, spot) > learning.iota) else carried


@helper
def _update_traces(learning: OptionLearning, store: Store, step: Step, target: float) -> None:
    """Accumulating traces are the episode's latest steps, each fainter than the next by γλ."""
    amount = learning.rule.alpha * (target - value_of(store, step.spot, step.action))
    for age in range(min(learning.trace_length, step.number + 1)):
        visit = learning.trail[(step.number - age) & (len(learning.trail) - 1)]
        shift(store, visit.spot, visit.action, amount, step.episode)
        amount *= learning.rule.discount * learning.trace_decay


@helper
def update_visits(rule: Rule, store: Store, trail: np.ndarray, step: Step, count: int, future: float) -> None:
    for age in range(count):
        visit = trail[(step.number - age) & (len(trail) - 1)]
        future = visit.reward + rule.discount * future
        update(rule, store, visit.spot, len(store.mask) + visit.option, future, step.episode)

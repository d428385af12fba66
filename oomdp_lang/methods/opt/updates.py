"""Learning with TOPs: MacGlashan, 2013, section 3.2.1.

Let V(s) be the best value of any action or TOP in s under Q-learning, and that of the next choice under SARSA.
Every step updates its primitive action, also while a TOP runs (intra-option learning):

    Q(s, a) ← Q(s, a) + α [r + γ V(s′) − Q(s, a)]

When a TOP o that started at time t ends after k steps, each state that it visited gets a complete-step update, the
last one first (intra-option history learning):

    Q(s_{t+i}, o) ← Q(s_{t+i}, o) + α [Σ_{j=i}^{k−1} γ^{j−i} r_{t+j} + γ^{k−i} V(s_{t+k}) − Q(s_{t+i}, o)]    (3.1)

The thesis prints γ^k there, which discounts a later visit's bootstrap for steps that came before it.
A TOP is interrupted in s if Q(s, o) < max Q(s, ·) and EUF(s) > ι.
"""

from typing import NamedTuple

import numpy as np

from oomdp_lang.learning.driver import Step
from oomdp_lang.learning.td import Rule, epsilon_greedy, update
from oomdp_lang.learning.traces import Traces, remember, update_traces, visit_before
from oomdp_lang.learning.usage import OptionUse, count_use
from oomdp_lang.methods.opt.tops import unless_terminated
from oomdp_lang.native.kernel import helper, method
from oomdp_lang.values.greedy import best_choice
from oomdp_lang.values.options import NO_OPTION
from oomdp_lang.values.weights import NO_HANDLE, Store, frequency_of, value_of

RUNNING = np.dtype([("option", "i8"), ("steps", "i8")])


class Opt(NamedTuple):
    """The agent. A choice is a ground action, or the number of ground actions plus that of a TOP."""

    rule: Rule
    is_on_policy: bool
    traces: Traces
    iota: float
    running: np.ndarray
    """The TOP that runs, and the steps that it has taken."""
    use: OptionUse

    @method
    def begin(self, store: Store, handle: int, episode: int) -> int:
        self.running[0].steps = 0
        return _follow(self, store, handle, epsilon_greedy(self.rule, store, handle))

    @method
    def advance(self, store: Store, step: Step) -> int:
        rule, running, action_count = self.rule, self.running[0], len(store.mask)
        option, following = running.option, step.next_handle
        remember(self.traces.trajectory, step, option)
        needs_best = following != NO_HANDLE and (option != NO_OPTION or not self.is_on_policy)
        future = best_choice(store, following, rule.choices)[0] if needs_best else 0.0

        going_on = NO_OPTION
        if option != NO_OPTION:
            count_use(self.use, step.episode, option)
            running.steps += 1
            if not step.is_last and running.steps < len(self.traces.trajectory):
                going_on = unless_terminated(store, following, option, rule.generator)
            if going_on != NO_OPTION and _is_interrupted(self, store, following, going_on, future):
                going_on = NO_OPTION

        choice, bootstrap = action_count + going_on, future
        if self.is_on_policy and following != NO_HANDLE:
            choice = epsilon_greedy(rule, store, following) if going_on == NO_OPTION else choice
            future = bootstrap = value_of(store, following, choice)
            if choice >= action_count:
                # The traces go on through the TOP's action, so its value takes their share of the target.
                taken = value_of(store, following, store.option_action(following, choice - action_count))
                bootstrap += self.traces.decay * (taken - future)

        update_traces(self.traces, rule, store, step, step.reward + rule.discount * bootstrap)
        if going_on == NO_OPTION:
            _update_history(self, store, step, future)
        if step.is_last:
            return 0
        if going_on == NO_OPTION and not self.is_on_policy:
            choice = epsilon_greedy(rule, store, following)
        return _follow(self, store, following, choice)


@helper
def _update_history(opt: Opt, store: Store, step: Step, future: float) -> None:
    """Equation 3.1, for the TOP that has just ended, if any."""
    for age in range(opt.running[0].steps):
        visit = visit_before(opt.traces.trajectory, step, age)
        future = visit.reward + opt.rule.discount * future
        update(opt.rule, store, visit.handle, len(store.mask) + visit.option, future, step.episode)
    opt.running[0].steps = 0


@helper
def _is_interrupted(opt: Opt, store: Store, handle: int, option: int, best: float) -> bool:
    return value_of(store, handle, len(store.mask) + option) < best and frequency_of(store, handle) > opt.iota


@helper
def _follow(opt: Opt, store: Store, handle: int, choice: int) -> int:
    """The action of a choice. A TOP is bound to its objects from here on."""
    option = opt.running[0].option = max(NO_OPTION, choice - len(store.mask))
    if option == NO_OPTION:
        return choice
    store.hold()
    return store.option_action(handle, option)

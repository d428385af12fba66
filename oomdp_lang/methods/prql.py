"""`prql`: policy reuse in Q-learning (Fernández and Veloso, 2006), as MacGlashan compares it with OPT.

Episode k follows one past policy, or the learner's own, drawn by the mean discounted return W of its episodes:

    P(Π) ∝ exp(k · temperature_step · W_Π)

At step h it takes the past policy's action with probability ψ = psi_decay^h, and else an ε-greedy one with ε = ψ.
Every step is a Q-learning update.
"""

import math
from typing import NamedTuple

import numpy as np

from oomdp_lang.learning.driver import Step
from oomdp_lang.learning.parameters import with_defaults
from oomdp_lang.learning.td import Rule, pick, update
from oomdp_lang.learning.usage import OptionUse, count_use
from oomdp_lang.methods.opt.tops import OptionSettings
from oomdp_lang.methods.setup import Learner, Setup
from oomdp_lang.native.intrinsics import random_unit
from oomdp_lang.native.kernel import helper, method
from oomdp_lang.task_mapping.sources import map_sources
from oomdp_lang.values.greedy import best_choice
from oomdp_lang.values.options import NO_OPTION
from oomdp_lang.values.weights import ILLEGAL, NO_HANDLE, Store, value_of

_EPISODE = np.dtype([("policy", "i8"), ("option", "i8"), ("psi", "f8"), ("gain", "f8"), ("weight", "f8")])


class PolicyReuse(NamedTuple):
    """Each episode follows one source or none, picked by a softmax of mean returns."""

    rule: Rule
    psi_decay: float
    temperature_step: float
    mean_returns: np.ndarray
    """One for each option, and last that of the learner's own policy."""
    counts: np.ndarray
    now: np.ndarray
    use: OptionUse

    @method
    def begin(self, store: Store, handle: int, episode: int) -> int:
        now = self.now[0]
        now.policy = _softmax_choice(self.mean_returns, episode * self.temperature_step, self.rule.generator)
        now.option = NO_OPTION if now.policy == len(self.mean_returns) - 1 else now.policy
        now.psi, now.gain, now.weight = 0.0 if now.option == NO_OPTION else 1.0, 0.0, 1.0
        store.hold()
        return _reuse(self, store, handle, episode)

    @method
    def advance(self, store: Store, step: Step) -> int:
        rule, now = self.rule, self.now[0]
        future = 0.0 if step.next_handle == NO_HANDLE else best_choice(store, step.next_handle, rule.choices)[0]
        update(rule, store, step.handle, step.action, step.reward + rule.discount * future, step.episode)
        now.gain += now.weight * step.reward
        now.weight = now.weight * rule.discount if now.weight > 1e-200 else 0.0
        now.psi = now.psi * self.psi_decay if now.psi > 1e-20 else 0.0
        if step.is_last:
            self.counts[now.policy] += 1
            self.mean_returns[now.policy] += (now.gain - self.mean_returns[now.policy]) / self.counts[now.policy]
            return 0
        return _reuse(self, store, step.next_handle, step.episode)


def build(setup: Setup) -> Learner:
    """A past policy for every mapping of every source."""
    sources = map_sources(setup.sources, setup.task, setup.mappings)
    parameters = setup.td_parameters() | with_defaults(setup.given, {"psi_decay": 0.95, "temperature_step": 0.05})
    options = setup.options(sources, OptionSettings(setup.generator))
    policies = len(options.native.objects) + 1
    agent = PolicyReuse(
        setup.rule(parameters),
        parameters["psi_decay"],
        parameters["temperature_step"],
        np.zeros(policies),
        np.zeros(policies),
        np.zeros(1, _EPISODE),
        options.use,
    )
    return setup.with_store(agent, parameters, options)


@helper
def _softmax_choice(values: np.ndarray, sharpness: float, generator: np.ndarray) -> int:
    top, total, drawn = ILLEGAL, 0.0, 0
    for value in values:
        top = max(top, value)
    for position in range(len(values)):
        weight = math.exp(sharpness * (values[position] - top))
        total += weight
        drawn = position if random_unit(generator) * total < weight else drawn
    return drawn


@helper
def _reuse(reuse: PolicyReuse, store: Store, handle: int, episode: int) -> int:
    """The source's action with probability ψ, and else an ε-greedy one with ε = ψ."""
    rule, now = reuse.rule, reuse.now[0]
    carried = NO_OPTION if now.option == NO_OPTION else store.carried(now.option, handle)
    now.option = now.option if carried == NO_OPTION else carried
    store.hold()
    follows = random_unit(rule.generator) < now.psi
    if follows and value_of(store, handle, rule.choices + now.option) != ILLEGAL:
        count_use(reuse.use, episode, now.option)
        return store.option_action(handle, now.option)
    return pick(
        rule, store, handle, best_choice(store, handle, rule.choices), follows or random_unit(rule.generator) < now.psi
    )

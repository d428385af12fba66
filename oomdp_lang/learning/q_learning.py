"""Q-learning over primitive actions."""

from typing import NamedTuple

from oomdp_lang.learning.driver import Step
from oomdp_lang.learning.td import Rule, epsilon_greedy, explores, pick, update
from oomdp_lang.native.kernel import method
from oomdp_lang.values.weights import NO_SPOT, Store, best_choice


class QLearning(NamedTuple):
    rule: Rule

    @method
    def begin(self, store: Store, spot: int, episode: int) -> int:
        return epsilon_greedy(self.rule, store, spot)

    @method
    def advance(self, store: Store, step: Step) -> int:
        rule = self.rule
        best = (0.0, 0, False) if step.next_spot == NO_SPOT else best_choice(store, step.next_spot, rule.choices)
        update(rule, store, step.spot, step.action, step.reward + rule.discount * best[0], step.episode)
        if step.is_last:
            return 0
        if store.overlap(step.spot, step.next_spot):
            best = best_choice(store, step.next_spot, rule.choices)
        return pick(rule, store, step.next_spot, best, explores(rule, store, step.next_spot))

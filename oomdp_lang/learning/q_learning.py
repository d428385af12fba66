"""Q-learning over primitive actions (Watkins, 1989).

Q(s, a) ← Q(s, a) + α [r + γ max Q(s′, ·) − Q(s, a)]
"""

from typing import NamedTuple

from oomdp_lang.learning.driver import Step
from oomdp_lang.learning.td import Rule, epsilon_greedy, explores, pick, update
from oomdp_lang.native.kernel import method
from oomdp_lang.values.greedy import best_choice
from oomdp_lang.values.weights import NO_HANDLE, Store


class QLearning(NamedTuple):
    """The agent. An episode that is cut short bootstraps."""

    rule: Rule

    @method
    def begin(self, store: Store, handle: int, episode: int) -> int:
        return epsilon_greedy(self.rule, store, handle)

    @method
    def advance(self, store: Store, step: Step) -> int:
        rule = self.rule
        best = (0.0, 0, False) if step.next_handle == NO_HANDLE else best_choice(store, step.next_handle, rule.choices)
        update(rule, store, step.handle, step.action, step.reward + rule.discount * best[0], step.episode)
        if step.is_last:
            return 0
        if store.overlap(step.handle, step.next_handle):
            best = best_choice(store, step.next_handle, rule.choices)
        return pick(rule, store, step.next_handle, best, explores(rule, store, step.next_handle))

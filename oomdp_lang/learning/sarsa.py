"""SARSA and SARSA(λ) over primitive actions (Rummery and Niranjan, 1994).

With the ε-greedy action a′ that it takes next, the TD error below goes to the eligibility traces:

    δ = r + γ Q(s′, a′) − Q(s, a)
"""

from typing import NamedTuple

from oomdp_lang.learning.driver import Step
from oomdp_lang.learning.td import Rule, epsilon_greedy
from oomdp_lang.learning.traces import Traces, remember, update_traces
from oomdp_lang.native.kernel import method
from oomdp_lang.values.options import NO_OPTION
from oomdp_lang.values.weights import NO_HANDLE, Store, value_of


class Sarsa(NamedTuple):
    """The agent. An episode that is cut short bootstraps."""

    rule: Rule
    traces: Traces

    @method
    def begin(self, store: Store, handle: int, episode: int) -> int:
        return epsilon_greedy(self.rule, store, handle)

    @method
    def advance(self, store: Store, step: Step) -> int:
        action, future = 0, 0.0
        if step.next_handle != NO_HANDLE:
            action = epsilon_greedy(self.rule, store, step.next_handle)
            future = value_of(store, step.next_handle, action)
        remember(self.traces.trajectory, step, NO_OPTION)
        update_traces(self.traces, self.rule, store, step, step.reward + self.rule.discount * future)
        return action

"""`sso`: Soni and Singh's options (2006), learned by intra-option Q-learning, as MacGlashan compares them with OPT.

After action a, each option o whose policy takes a in s is updated, and so is a itself:

    Q(s, o) ← Q(s, o) + α [r + γ U(s′, o) − Q(s, o)]
    U(s′, o) = Q(s′, o) where o can go on, and else the best value of any action or option at s′
"""

from typing import NamedTuple

from oomdp_lang.learning.driver import Step
from oomdp_lang.learning.td import Rule, epsilon_greedy, update
from oomdp_lang.learning.usage import OptionUse, count_use
from oomdp_lang.methods.opt.tops import OptionSettings
from oomdp_lang.methods.setup import Learner, Setup
from oomdp_lang.native.kernel import method
from oomdp_lang.task_mapping.sources import map_sources
from oomdp_lang.values.greedy import best_choice
from oomdp_lang.values.options import NO_OPTION
from oomdp_lang.values.weights import ILLEGAL, NO_HANDLE, Store, value_of


class IntraOptionLearning(NamedTuple):
    """It chooses anew at each step, and updates every option that agrees with the action."""

    rule: Rule
    use: OptionUse

    @method
    def begin(self, store: Store, handle: int, episode: int) -> int:
        store.hold()
        choice = epsilon_greedy(self.rule, store, handle)
        if choice < len(store.mask):
            return choice
        count_use(self.use, episode, choice - len(store.mask))
        return store.option_action(handle, choice - len(store.mask))

    @method
    def advance(self, store: Store, step: Step) -> int:
        rule, action_count, is_terminal = self.rule, len(store.mask), step.next_handle == NO_HANDLE
        best = 0.0 if is_terminal else best_choice(store, step.next_handle, rule.choices)[0]
        for option in range(rule.choices - action_count):
            if store.option_action(step.handle, option) == step.action:
                carried = NO_OPTION if is_terminal else store.carried(option, step.next_handle)
                going_on = (
                    ILLEGAL if carried == NO_OPTION else value_of(store, step.next_handle, action_count + carried)
                )
                target = step.reward + rule.discount * (best if going_on == ILLEGAL else going_on)
                update(rule, store, step.handle, action_count + option, target, step.episode)
        update(rule, store, step.handle, step.action, step.reward + rule.discount * best, step.episode)
        return 0 if step.is_last else self.begin(store, step.next_handle, step.episode)


def build(setup: Setup) -> Learner:
    """An option for every mapping of every source."""
    sources, parameters = map_sources(setup.sources, setup.task, setup.mappings), setup.td_parameters()
    options = setup.options(sources, OptionSettings(setup.generator))
    agent = IntraOptionLearning(setup.rule(parameters, options), options.use)
    return setup.with_store(agent, parameters, options)

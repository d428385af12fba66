"""`scratch`: Q-learning, SARSA or SARSA(λ) on the task alone. It is the baseline of every transfer method."""

from oomdp_lang.methods.setup import Learner, Setup
from oomdp_lang.transfer.adviser import Manner
from oomdp_lang.transfer.tops import map_sources


def build(setup: Setup) -> Learner:
    """It ignores the sources, and so refuses any mapping."""
    parameters = setup.td_parameters()
    none = setup.options(map_sources([], setup.task, setup.mappings), Manner(setup.generator))
    agent = setup.td_agent(parameters, none, chooses_options=False)
    return Learner(agent, setup.store(none, parameters["q0"]), parameters, none)

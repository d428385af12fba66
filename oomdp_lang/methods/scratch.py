"""`scratch`: Q-learning, SARSA or SARSA(λ) on the task alone. It is the baseline of every transfer method."""

from oomdp_lang.methods.opt.tops import OptionSettings
from oomdp_lang.methods.setup import Learner, Setup
from oomdp_lang.task_mapping.sources import map_sources


def build(setup: Setup) -> Learner:
    """It ignores the sources, and so refuses any mapping."""
    parameters = setup.td_parameters()
    none = setup.options(map_sources([], setup.task, setup.mappings), OptionSettings(setup.generator))
    return setup.with_store(setup.td_agent(parameters), parameters, none)

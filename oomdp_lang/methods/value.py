"""`value`: value-function transfer. The sources give the first Q-values, and a plain TD learner goes on from them.

Q₀(s, a) = the mean of Q_source(φ(s), φ(a)) over the sources and mappings φ that know s, or else `q0`
"""

import numpy as np

from oomdp_lang.errors import OomdpError
from oomdp_lang.methods.opt.tops import OptionSettings
from oomdp_lang.methods.setup import Learner, Setup
from oomdp_lang.task_mapping.sources import map_sources
from oomdp_lang.values.policy import GreedyPolicy


def build(setup: Setup) -> Learner:
    """The options only report their sources' values, and are never chosen."""
    for policy in setup.sources:
        if not isinstance(policy, GreedyPolicy):
            raise OomdpError(f"the method `value` needs action values, and `{policy.name}` has none")
    sources, parameters = map_sources(setup.sources, setup.task, setup.mappings), setup.td_parameters()
    options = setup.options(sources, OptionSettings(setup.generator, estimates=np.zeros((setup.task.action_count, 2))))
    return setup.with_store(setup.td_agent(parameters), parameters, options)

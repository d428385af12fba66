"""`auto`: a learner for each kind of store, both led by a forecast from the sources."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oomdp_lang.learning.driver import Simulation
from oomdp_lang.learning.parameters import Parameters, aimless_rewards
from oomdp_lang.learning.usage import OptionUse
from oomdp_lang.runtime.task import Task
from oomdp_lang.transfer.forecast import KEPT_MEMBERS, new_forecast
from oomdp_lang.transfer.panel import new_panel, scale_of
from oomdp_lang.transfer.reviews import Reviews
from oomdp_lang.values.options import Options, gather_options
from oomdp_lang.values.policy import Policy


def new_auto(
    task: Task,
    simulation: Simulation,
    sources: Sequence[Policy],
    options: Options,
    use: OptionUse,
    given: Parameters,
    generator: np.ndarray,
) -> Any:
    """A store to drive, with its `method`. The options only rate actions, so they get no values of their own."""
    panel = new_panel(options, np.arange(len(options.objects)), scale_of(sources), task.action_count)
    tasks = list(dict.fromkeys(source.task for source in sources))[:KEPT_MEMBERS]
    source_rewards = np.concatenate([np.zeros(0), *map(aimless_rewards, tasks)])
    guides = new_forecast(panel, use, source_rewards), Reviews(simulation), given, generator
    if task.model.features:
        from oomdp_lang.transfer.auto_features import FeaturesAuto
        from oomdp_lang.transfer.features_learner import STRETCH
        from oomdp_lang.values.linear import LinearStore

        store = LinearStore(task, gather_options([]), simulation.context, 0.0, STRETCH + 1, generator)
        return FeaturesAuto(task, store, *guides)
    from oomdp_lang.transfer.auto_table import TableAuto
    from oomdp_lang.values.table import TableStore

    return TableAuto(task, TableStore(task, gather_options([]), simulation.context, 0.0), *guides)

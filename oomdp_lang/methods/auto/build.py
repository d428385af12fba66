"""Sets `auto` up for a task: the source ensemble, the prior, and the learner for the task's kind of store."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from oomdp_lang.learning.driver import Simulation
from oomdp_lang.learning.parameters import Parameters
from oomdp_lang.learning.usage import OptionUse
from oomdp_lang.methods.auto.ensemble import SCALE, new_ensemble
from oomdp_lang.methods.auto.prior import new_prior
from oomdp_lang.methods.auto.regression import scale_of
from oomdp_lang.methods.auto.schedule import Schedule
from oomdp_lang.methods.auto.settings import AutoSettings
from oomdp_lang.methods.auto.tabular import TableAuto
from oomdp_lang.runtime.task import Task
from oomdp_lang.task_mapping.sources import Source
from oomdp_lang.values.options import Options, gather_options
from oomdp_lang.values.tabular.store import TableStore

if TYPE_CHECKING:
    from oomdp_lang.methods.auto.linear import LinearAuto


def new_auto(
    task: Task,
    simulation: Simulation,
    sources: Sequence[Source],
    options: Options,
    use: OptionUse,
    given: Parameters,
    settings: AutoSettings,
    generator: np.ndarray,
) -> "TableAuto | LinearAuto":
    """A store to drive, with its `method` and its `refit`. The options only report their sources' values."""
    kept = [source for source in sources if len(source.object_maps)]
    scales = np.array([scale_of(source.policy, settings) for source in kept], SCALE)
    scales = scales.repeat([len(source.object_maps) for source in kept])
    ensemble = new_ensemble(options, np.arange(len(scales)), scales, task.action_count, settings.as_record())
    parts = new_prior(ensemble, use, int(settings.kept_sources)), Schedule(simulation, settings), given, settings
    if task.model.features:
        from oomdp_lang.methods.auto.linear import LinearAuto
        from oomdp_lang.methods.auto.q_lambda import STRETCH
        from oomdp_lang.values.linear.store import LinearStore

        store = LinearStore(task, gather_options([]), simulation.context, 0.0, STRETCH + 1, generator)
        return LinearAuto(task, store, *parts, generator)
    return TableAuto(task, TableStore(task, gather_options([]), simulation.context, 0.0), *parts, generator)

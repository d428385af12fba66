"""The builder that the registry names for `auto`."""

import numpy as np

from oomdp_lang.methods.auto.advice import arrays_of
from oomdp_lang.methods.auto.build import new_auto
from oomdp_lang.methods.auto.settings import AutoSettings
from oomdp_lang.methods.auto.tabular import TableAuto
from oomdp_lang.methods.fallback.advice import PRIOR, Advice
from oomdp_lang.methods.opt.tops import OptionSettings
from oomdp_lang.methods.setup import Learner, Setup
from oomdp_lang.task_mapping.sources import map_sources
from oomdp_lang.values.policy import Values
from oomdp_lang.values.tabular.values import TableValues
from oomdp_lang.values.weights import ValueStore


def build(setup: Setup) -> Learner:
    """It takes a few mappings of each source, and repairs the states that they give."""
    task, given = setup.task, setup.given
    settings = setup.settings or AutoSettings()
    sources = map_sources(
        setup.sources,
        task,
        setup.mappings,
        lambda enumeration, _: enumeration.covering(int(settings.most_mappings)),
        loosely=True,
    )
    if {source.policy.kind for source in sources} == {"features"}:
        # Features answer for any state, but where they were hardly updated the answer is noise.
        given = {"v": float(settings.least_frequency)} | given
    option_settings = OptionSettings(
        setup.generator, given.get("v", 0.0), repairs=True, estimates=np.zeros((task.action_count, 2))
    )
    options = setup.options(sources, option_settings)
    auto = new_auto(task, setup.simulation, sources, options.native, options.use, given, settings, setup.generator)

    def finish() -> tuple[ValueStore, dict[str, float]]:
        parameters = {"q0": float(f"{auto.untried_value:.4g}")} | given
        return auto.finish(), parameters

    def advice() -> Advice:
        kept = [source for source in sources if len(source.object_maps)]
        policies, maps = [source.policy for source in kept], [source.object_maps for source in kept]
        return Advice(PRIOR, policies, maps, option_settings.v, prior=arrays_of(auto.native.prior))

    def planned(values: Values) -> Values:
        needs_schedule = task.model.objective == "finite" and not task.model.counts_steps
        if needs_schedule and isinstance(auto, TableAuto) and isinstance(values, TableValues):
            from oomdp_lang.methods.auto.backward_induction import scheduled  # Only this needs the solver.

            return scheduled(values, auto.native.model, task)
        return values

    return Learner(auto.method, auto, options, auto.frozen, finish, advice, auto.refit, planned)

"""Builds `opt` and its two ablations."""

from collections.abc import Sequence

from oomdp_lang.learning.parameters import Parameters
from oomdp_lang.methods.setup import Learner, Setup
from oomdp_lang.transfer.adviser import Manner
from oomdp_lang.transfer.tops import Source, first_mapping, map_sources, top_parameters


def build(setup: Setup) -> Learner:
    """`opt`: a TOP for every mapping of every source."""
    sources = map_sources(setup.sources, setup.task, setup.mappings)
    return _learner(setup, sources, top_parameters(setup.given, sources))


def build_one(setup: Setup) -> Learner:
    """`opt_one`: a TOP for one mapping of each source."""
    sources = map_sources(setup.sources, setup.task, setup.mappings, first_mapping)
    return _learner(setup, sources, top_parameters(setup.given, sources))


def build_unrestricted(setup: Setup) -> Learner:
    """`opt_unrestricted`: TOPs that start even where the source knows nothing, and are never cut short."""
    return _learner(setup, map_sources(setup.sources, setup.task, setup.mappings), {}, guesses=True)


def _learner(setup: Setup, sources: Sequence[Source], of_tops: Parameters, guesses: bool = False) -> Learner:
    parameters = setup.td_parameters() | of_tops
    tops = setup.options(sources, Manner(setup.generator, of_tops.get("v", 0.0), guesses), of_tops.get("tau", 0.0))
    agent = setup.td_agent(parameters, tops, chooses_options=True)
    return Learner(agent, setup.store(tops, parameters["q0"]), parameters, tops)

"""Builds `opt` and its two ablations, with the defaults that section 3.2.3 proposes:

v = m − 2σ, for the mean and deviation of the EUF in a source's last episodes
ι = c · v
τ = 1 / (p · n), so that a TOP follows the share p of a source's episode of n steps
"""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from oomdp_lang.learning.parameters import Parameters, with_defaults
from oomdp_lang.methods.opt.tops import OptionSettings
from oomdp_lang.methods.opt.updates import RUNNING, Opt
from oomdp_lang.methods.setup import Learner, Setup
from oomdp_lang.task_mapping.sources import Source, first_mapping, map_sources

_C, _P = 2.5, 0.25


def build(setup: Setup) -> Learner:
    """`opt`: a TOP for every mapping of every source."""
    sources = map_sources(setup.sources, setup.task, setup.mappings)
    return _learner(setup, sources, _top_parameters(setup.given, sources))


def build_one(setup: Setup) -> Learner:
    """`opt_one`: a TOP for one mapping of each source."""
    sources = map_sources(setup.sources, setup.task, setup.mappings, first_mapping)
    return _learner(setup, sources, _top_parameters(setup.given, sources))


def build_unrestricted(setup: Setup) -> Learner:
    """`opt_unrestricted`: TOPs that start anywhere, and end only where their source's episode would."""
    sources = map_sources(setup.sources, setup.task, setup.mappings)
    return _learner(setup, sources, {"v": 0.0, "iota": np.inf, "tau": 0.0}, guesses=True)


def _top_parameters(given: Parameters, sources: Sequence[Source]) -> Parameters:
    runs = [source.policy.experience for source in sources if source.verdict.is_kept]
    v = max(1.0, min(run.frequency_mean - 2 * run.frequency_deviation for run in runs))
    tau = min(1.0, 1 / (_P * max(1.0, fmean(run.episode_length for run in runs))))
    return with_defaults(given, {"v": v, "iota": _C * max(given.get("v", v), 10), "tau": tau})


def _learner(setup: Setup, sources: Sequence[Source], of_tops: Parameters, guesses: bool = False) -> Learner:
    parameters = setup.td_parameters() | of_tops
    tops = setup.options(sources, OptionSettings(setup.generator, parameters["v"], guesses), parameters["tau"])
    rule, traces = setup.rule(parameters, tops), setup.traces(parameters)
    agent = Opt(rule, setup.learner != "q", traces, parameters["iota"], np.zeros(1, RUNNING), tops.use)
    return setup.with_store(agent, parameters, tops)

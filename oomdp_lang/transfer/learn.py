"""Puts a task, a store, a method and its sources together, and runs them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oomdp_lang import limits
from oomdp_lang.learning.driver import Method, drive, new_simulation
from oomdp_lang.learning.option_learning import option_learning
from oomdp_lang.learning.parameters import Parameters, checked_parameters, learning_parameters, with_defaults
from oomdp_lang.learning.q_learning import QLearning
from oomdp_lang.learning.run import Run
from oomdp_lang.learning.td import new_rule
from oomdp_lang.learning.usage import OptionUse, new_option_use
from oomdp_lang.model.vocabulary import LEARNERS, METHODS, WITHOUT_SOURCES
from oomdp_lang.runtime.compiled import seed_sequence, seed_word
from oomdp_lang.runtime.task import Task
from oomdp_lang.syntax.diagnostics import OomdpError, unknown
from oomdp_lang.transfer.baselines import IntraOptionLearning, policy_reuse
from oomdp_lang.transfer.mappings import Mapping
from oomdp_lang.transfer.tops import Source, map_sources, option_families, source_uses, top_parameters
from oomdp_lang.values.options import gather_options
from oomdp_lang.values.policy import Experience, Policy
from oomdp_lang.values.table import TableStore


def learn(
    task: Task,
    sources: Sequence[Policy] = (),
    method: str | None = None,
    episodes: int = 1000,
    seed: int | np.random.SeedSequence | None = None,
    *,
    learner: str = "q",
    mappings: Sequence[Mapping] = (),
    progress: Callable[[int], None] = lambda episodes_done: None,
    **parameters: float | None,
) -> Run:
    """Learns a task, reusing the policies of source tasks."""
    sources = [sources] if isinstance(sources, Policy) else list(sources)
    method = method or ("opt" if sources else "scratch")
    _check_request(task, sources, method, learner, episodes)
    given = checked_parameters(parameters)
    mapped = map_sources([] if method == "scratch" else sources, task, list(mappings), method == "opt_one")
    used = learning_parameters(given, task, learner) | _transfer_parameters(method, given, mapped)

    streams = seed_sequence(seed)
    simulation = new_simulation(task, episodes, seed_word(seed_sequence(streams, 0)))
    generator = np.array([seed_word(seed_sequence(streams, 1))])
    guesses = method == "opt_unrestricted"
    families = option_families(mapped, task, used.get("v", 0.0), used.get("tau", 0.0), guesses, generator)
    options = gather_options(families)
    use = new_option_use(episodes, len(options.objects))
    store = TableStore(task, options, simulation.context, (used["q0"], used["q0"]))
    drive(task, simulation, _method(method, learner, used, task, use, generator), store, progress)

    log, late = simulation.episodes, episodes - max(1, episodes // 10)
    frequencies = store.late_frequencies(late)
    spread = (float(frequencies.mean()), float(frequencies.std())) if len(frequencies) else ()
    policy = Policy(task, store.frozen(), Experience(float(log["steps"][late:].mean()), *spread))
    columns = (log[name].copy() for name in ("return", "discounted", "steps", "reached_goal"))
    return Run(policy, *columns, method, learner, used, source_uses(mapped, task, use.steps), use.period)  # type: ignore


def _check_request(task: Any, sources: list[Any], method: str, learner: str, episodes: Any) -> None:
    if not isinstance(task, Task):
        raise OomdpError(f"expected a task, such as `domain.task()`, but got {task!r}")
    for source in sources:
        if not isinstance(source, Policy):
            raise OomdpError(f"a source is a policy, such as `learn(task).policy`, but got {source!r}")
    if method not in METHODS:
        raise OomdpError(unknown("method", method, METHODS))
    if learner not in LEARNERS:
        raise OomdpError(unknown("learner", learner, LEARNERS))
    if method in ("prql", "sso") and learner != "q":
        raise OomdpError(f"`{method}` is a kind of Q-learning, so it cannot run with the learner `{learner}`")
    if not sources and method not in WITHOUT_SOURCES:
        raise OomdpError(f"the method `{method}` needs a source")
    if not isinstance(episodes, int | np.integer) or not 1 <= episodes <= limits.EPISODES:
        raise OomdpError(f"episodes must be a whole number from 1 to {limits.EPISODES:,}, not {episodes!r}")


def _transfer_parameters(method: str, given: Parameters, sources: list[Source]) -> Parameters:
    match method:
        case "opt" | "opt_one":
            return top_parameters(given, sources)
        case "prql":
            return with_defaults(given, {"psi_decay": 0.95, "temperature_step": 0.05})
    return {}


def _method(name: str, learner: str, used: Parameters, task: Task, use: OptionUse, generator: np.ndarray) -> Method:
    options = 0 if name == "prql" else use.steps.shape[1]
    rule = new_rule(used, task.discount, task.action_count + options, generator)
    match name, learner:
        case "scratch", "q":
            return QLearning(rule)
        case "prql", _:
            return policy_reuse(rule, used["psi_decay"], used["temperature_step"], use)
        case "sso", _:
            return IntraOptionLearning(rule, use)
    return option_learning(rule, learner != "q", used.get("trace_decay", 0.0), used.get("iota", np.inf), task.horizon, use)

"""What an online method's builder is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oomdp_lang.learning.driver import NEVER, Agent, Simulation
from oomdp_lang.learning.parameters import Parameters, learning_parameters
from oomdp_lang.learning.q_learning import QLearning
from oomdp_lang.learning.sarsa import Sarsa
from oomdp_lang.learning.td import Rule, new_rule
from oomdp_lang.learning.traces import Traces, new_traces, trajectory_length
from oomdp_lang.learning.usage import OptionUse, new_option_use
from oomdp_lang.methods.auto.settings import AutoSettings
from oomdp_lang.methods.fallback.advice import BEST, MEAN, Advice
from oomdp_lang.methods.opt.tops import OptionSettings, parameterized_tops
from oomdp_lang.runtime.task import Task
from oomdp_lang.task_mapping.mappings import Mapping
from oomdp_lang.task_mapping.sources import Source
from oomdp_lang.values.options import OptionFamily, Options, gather_options
from oomdp_lang.values.policy import TaskPolicy, Values
from oomdp_lang.values.tabular.store import TableStore
from oomdp_lang.values.weights import Growing, Observer, Store, ValueStore

_FEW_UPDATES = 25.0
"""Stands for ι where a method has none: the least that `opt` takes by default."""


@dataclass(frozen=True)
class TransferOptions:
    """The options that a run makes of its sources: one for each source and mapping."""

    sources: Sequence[Source]
    families: Sequence[OptionFamily]
    """They hold the code and data that `native` knows only by address."""
    native: Options
    use: OptionUse

    def advice(self, parameters: Parameters) -> Advice:
        """As a TD learner takes it: the sources as first values, or else as options, the one followed most first."""
        kept = [source for source in self.sources if len(source.object_maps)]
        if len(self.native.estimates):
            return Advice(MEAN, [s.policy for s in kept], [s.object_maps for s in kept], initial=parameters["q0"])
        ends = np.cumsum([len(source.object_maps) for source in kept], dtype=np.int64)
        steps = [part.sum() for part in np.split(self.use.steps, ends, axis=1)]
        kept = [kept[number] for number in sorted(range(len(kept)), key=lambda number: -steps[number])]
        iota = parameters.get("iota", np.inf)
        numbers = parameters.get("v", 0.0), parameters["q0"], iota if iota < np.inf else _FEW_UPDATES
        return Advice(BEST, [s.policy for s in kept], [s.object_maps for s in kept], *numbers)


@dataclass(frozen=True)
class Learner:
    """A method that is ready for the episode loop."""

    agent: Agent[Any]
    store: Growing[Observer]
    """Of the kind that the agent takes."""
    options: TransferOptions
    values: Callable[[], Values]
    """The Q-values so far, for a checkpoint."""
    finish: Callable[[], tuple[ValueStore, Parameters]]
    """The final store, and the parameters with their defaults filled in."""
    advice: Callable[[], Advice]
    """How it acts so far in states where it has learned too little."""
    at_pause: Callable[[], int] = lambda: NEVER
    """Work outside the kernel. It returns the steps until it is called again."""
    planned: Callable[[Values], Values] = lambda values: values
    """The values so far, with a schedule if the method plans by the steps left."""


@dataclass(frozen=True)
class Setup:
    """The checked arguments of `learn`, and the parts that most methods are made of."""

    task: Task
    sources: Sequence[TaskPolicy]
    mappings: Sequence[Mapping]
    learner: str
    given: Parameters
    settings: AutoSettings | None
    simulation: Simulation
    generator: np.ndarray
    """The method's random stream, apart from the task's."""

    def td_parameters(self) -> Parameters:
        """α, Q₀, ε, its decay and λ: as given, or else their defaults."""
        return learning_parameters(self.given, self.task, self.learner)

    def options(self, sources: Sequence[Source], settings: OptionSettings, tau: float = 0.0) -> TransferOptions:
        """An option for each mapping of each source, which ends after a step with probability τ."""
        families = parameterized_tops(sources, self.task, settings, tau)
        native = gather_options(families, settings.estimates)
        return TransferOptions(
            sources, families, native, new_option_use(self.simulation.most_episodes, len(native.objects))
        )

    def rule(self, parameters: Parameters, options: TransferOptions | None = None) -> Rule:
        """The step size and the ε-greedy choice among the actions, and among these options."""
        choices = self.task.action_count + (len(options.native.objects) if options else 0)
        return new_rule(parameters, self.simulation.proxy.discount, choices, self.generator)

    def traces(self, parameters: Parameters) -> Traces:
        """Eligibility traces, with λ = 0 unless the learner is SARSA(λ)."""
        return new_traces(parameters.get("trace_decay", 0.0), self.simulation.proxy.discount, self.task.horizon)

    def td_agent(self, parameters: Parameters) -> Agent[Store]:
        """Q-learning, SARSA or SARSA(λ) over the primitive actions, whichever is the learner."""
        rule = self.rule(parameters)
        return QLearning(rule) if self.learner == "q" else Sarsa(rule, self.traces(parameters))

    def with_store(self, agent: Agent[Store], parameters: Parameters, options: TransferOptions) -> Learner:
        """The agent on a table, or else on the task's features, with a value for each action and option."""
        task = self.task
        arguments = task, options.native, self.simulation.context, parameters["q0"]
        if task.model.features:
            from oomdp_lang.values.linear.store import LinearStore

            store: ValueStore = LinearStore(*arguments, trajectory_length(task.horizon) + 1, self.generator)
        else:
            store = TableStore(*arguments)
        return Learner(
            agent, store, options, store.frozen, lambda: (store, parameters), lambda: options.advice(parameters)
        )

"""What an online method's builder is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oomdp_lang.learning.driver import NEVER, Method, Simulation
from oomdp_lang.learning.option_learning import option_learning, trail_length
from oomdp_lang.learning.parameters import Parameters, learning_parameters
from oomdp_lang.learning.q_learning import QLearning
from oomdp_lang.learning.td import Rule, new_rule
from oomdp_lang.learning.usage import OptionUse, new_option_use
from oomdp_lang.runtime.task import Task
from oomdp_lang.transfer.adviser import Manner
from oomdp_lang.transfer.mappings import Mapping
from oomdp_lang.transfer.tops import Source, option_families
from oomdp_lang.values.options import OptionFamily, Options, gather_options
from oomdp_lang.values.policy import TaskPolicy
from oomdp_lang.values.table import TableStore


@dataclass(frozen=True)
class TransferOptions:
    """The options that a run makes of its sources: one for each source and mapping."""

    sources: Sequence[Source]
    families: Sequence[OptionFamily]
    """They hold the code and data that `native` knows only by address."""
    native: Options
    use: OptionUse


@dataclass(frozen=True)
class Learner:
    """A method that is ready for the episode loop."""

    agent: Method
    store: Any
    parameters: Parameters
    """With their defaults filled in."""
    options: TransferOptions
    at_pause: Callable[[], int] = lambda: NEVER
    """Work outside the kernel. It returns the steps until it is called again."""
    finish: Callable[[], tuple[Any, Parameters]] | None = None
    """The final store and parameters, where they are not those above."""


@dataclass(frozen=True)
class Setup:
    """The checked arguments of `learn`, and the parts that most methods are made of."""

    task: Task
    sources: Sequence[TaskPolicy]
    mappings: Sequence[Mapping]
    learner: str
    given: Parameters
    settings: object
    simulation: Simulation
    generator: np.ndarray
    """The method's random stream, apart from the task's."""

    def td_parameters(self) -> Parameters:
        """α, Q₀, ε, its decay and λ: as given, or else their defaults."""
        return learning_parameters(self.given, self.task, self.learner)

    def options(self, sources: Sequence[Source], manner: Manner, tau: float = 0.0) -> TransferOptions:
        """An option for each mapping of each source, which ends after a step with probability τ."""
        families = option_families(sources, self.task, manner, tau)
        native = gather_options(families, manner.estimates)
        return TransferOptions(
            sources, families, native, new_option_use(self.simulation.most_episodes, len(native.objects))
        )

    def store(self, options: TransferOptions, q0: float) -> Any:
        """A table, or else the task's features, with a value for each action and option."""
        task, context = self.task, self.simulation.context
        if not task.model.features:
            return TableStore(task, options.native, context, q0)
        from oomdp_lang.values.linear import LinearStore

        return LinearStore(task, options.native, context, q0, trail_length(task.horizon) + 1, self.generator)

    def rule(self, parameters: Parameters, options: TransferOptions | None = None) -> Rule:
        """The step size and the ε-greedy choice among the actions, and among these options."""
        choices = self.task.action_count + (len(options.native.objects) if options else 0)
        return new_rule(parameters, self.task.discount, choices, self.generator)

    def td_agent(self, parameters: Parameters, options: TransferOptions, chooses_options: bool) -> Method:
        """Q-learning, SARSA or SARSA(λ), whichever is the learner."""
        rule = self.rule(parameters, options if chooses_options else None)
        if self.learner == "q" and not chooses_options:
            return QLearning(rule)
        trace_decay, iota = parameters.get("trace_decay", 0.0), parameters.get("iota", np.inf)
        return option_learning(rule, self.learner != "q", trace_decay, iota, self.task.horizon, options.use)

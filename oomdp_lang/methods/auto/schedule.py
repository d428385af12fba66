"""When `auto` pauses to refit its prior: at geometrically growing step counts, so that a seed gives one run anywhere.

period = max(first_period, min(period_growth · steps, steps of the whole run / least_refits), cost of a refit)
"""

from oomdp_lang.learning.driver import Simulation, budget_used
from oomdp_lang.methods.auto.settings import AutoSettings


class Schedule:
    """How far a run has come, and how long it goes on before the next refit."""

    def __init__(self, simulation: Simulation, settings: AutoSettings) -> None:
        self._simulation, self._settings = simulation, settings
        self.period = 0
        """The steps between the last two refits."""

    @property
    def steps(self) -> int:
        """Those taken so far."""
        return int(self._simulation.cursor[0]["all_steps"])

    @property
    def episodes(self) -> int:
        """Those that have ended."""
        return int(self._simulation.cursor[0]["episode"])

    @property
    def has_reached_goal(self) -> bool:
        """Whether an episode has."""
        return bool(self._simulation.cursor[0]["goals"])

    @property
    def share_left(self) -> float:
        """Of the budget."""
        spent, whole = budget_used(self._simulation)
        return 1 - spent / whole

    def next_period(self, states: int = 0) -> int:
        """A refit sweeps so many states, which must not cost more than the steps between two.

        A large table is beyond the processor's caches, so there each state costs several steps.
        """
        settings, (spent, whole) = self._settings, budget_used(self._simulation)
        wanted = self.steps * min(settings.period_growth, whole / max(1, spent) / settings.least_refits)
        cost = states**2 / (states + settings.sampled_states)
        large_cost = settings.steps_per_state * (states - settings.few_states)
        self.period = int(max(settings.first_period, wanted, cost, large_cost))
        return self.period

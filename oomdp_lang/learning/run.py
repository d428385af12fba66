"""What one run of a learner gives."""

from dataclasses import dataclass

import numpy as np

from oomdp_lang.entry_points import entry_point
from oomdp_lang.learning.parameters import Parameters
from oomdp_lang.values.policy import TaskPolicy


@dataclass(frozen=True)
class SourceUse:
    """Whether a run kept a source and why, and how much it followed each of its mappings."""

    name: str
    is_kept: bool
    reason: str
    mappings: tuple[str, ...]
    steps: np.ndarray
    """The steps taken under this source's policy, by period of the run and mapping."""

    def __str__(self) -> str:
        return f"{self.name}: {'kept' if self.is_kept else 'dropped'}, {self.reason}"


@dataclass(frozen=True, repr=False)
class Run:
    """The arrays have one entry an episode."""

    policy: TaskPolicy
    """It keeps the sources, and asks them in states where it has learned too little."""
    returns: np.ndarray
    discounted_returns: np.ndarray
    steps: np.ndarray
    reached_goal: np.ndarray
    method: str
    learner: str
    parameters: Parameters
    sources: tuple[SourceUse, ...]
    period: int
    """The episodes in one period of `SourceUse.steps`."""
    extra_steps: int = 0
    """Those of the task that `auto` took before its first episode: to tell the task's size, and to generalize."""
    validation_steps: int = 0
    """Those that it took after its last episode, to check that the policy earns what the episodes did."""

    @property
    def grid(self) -> dict[str, list[float]]:
        """The values that it tried for each real argument, by `action.parameter`."""
        return self.policy.task.action_space.grid

    def __repr__(self) -> str:
        late = self.returns[-max(1, len(self.returns) // 10) :].mean()
        spent = f"{len(self.returns):,} episodes" + f" after {self.extra_steps:,} extra steps" * bool(self.extra_steps)
        spent += "".join(f", {name} on a grid of {len(points)}" for name, points in self.grid.items())
        return f"Run({self.method} on {self.policy.task}, {spent}, final return {late:.4g})"

    def _repr_html_(self) -> str:
        return entry_point("run_html")(self)

"""How a generalized policy was made, and its return beside chance and the optimum, so that a failure is plain."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from oomdp_lang.errors import OomdpError
from oomdp_lang.generalization.policy import GeneralizedPolicy
from oomdp_lang.learning.objectives import episode_scores, scoring_of
from oomdp_lang.learning.rollouts import play
from oomdp_lang.methods.optima import best_score
from oomdp_lang.progress import Progress
from oomdp_lang.runtime.task import Task
from oomdp_lang.statistics import Estimate, estimate
from oomdp_lang.tables import aligned

_BUDGET, _FEWEST_EPISODES, _MOST_EPISODES = 2e9, 3, 1000


class Row(NamedTuple):
    """Mean returns as the objective scores them, on episodes that played no part in the choice."""

    task: str
    origin: str
    episodes: int
    mean_return: Estimate
    goal_chance: float
    chance: Estimate
    optimum: float | None


class Summary:
    """Its rows are worked out when they are first asked for."""

    def __init__(
        self, policy: GeneralizedPolicy, origins: Sequence[tuple[Task, str]], steps: int, seed: int, progress: Progress
    ) -> None:
        self._policy, self._origins, self._seed, self._progress = policy, origins, seed, progress
        self.steps = steps
        """Those that it took in the target, to choose among its candidates."""

    @cached_property
    def rows(self) -> list[Row]:
        """One for each source, and then the target's."""
        return [self._row(task, origin) for task, origin in (*self._origins, (self._policy.task, "target"))]

    def _row(self, task: Task, origin: str) -> Row:
        self._progress(f"scoring on `{task.label}`")
        logs = []
        for terms in (self._policy.terms, ()):
            policy = GeneralizedPolicy(task, terms, self._policy.advisor)
            steps = play(policy, 1, None, self._seed)["steps"][0]
            episodes = int(min(max(_BUDGET / policy.cost / max(1, steps), _FEWEST_EPISODES), _MOST_EPISODES))
            logs.append(play(policy, episodes, None, self._seed))
        try:
            optimum = best_score(task, self._progress) if origin == "solved" else None
        except OomdpError:
            optimum = None
        own, chance = (estimate(episode_scores(task, log)) for log in logs)
        return Row(task.label, origin, len(logs[0]), own, float(logs[0]["reached_goal"].mean()), chance, optimum)

    def to_json(self) -> dict[str, Any]:
        """The target's figures, and under `sources` those of the others."""
        *sources, target = (
            row._asdict()
            | {"mean_return": row.mean_return.mean, "return_margin": row.mean_return.margin}
            | {"chance": row.chance.mean, "chance_margin": row.chance.margin}
            for row in self.rows
        )
        terms = [str(term).strip() for term in self._policy.terms]
        target |= {"grid": grid} if (grid := self._policy.task.action_space.grid) else {}
        return target | {"target_steps": self.steps, "relies_on": terms, "sources": sources}

    def __repr__(self) -> str:
        table = [["task", "", "return", "chance", "optimum", "goals"]]
        for row in self.rows:
            optimum = "" if row.optimum is None else f"{row.optimum:,.4g}"
            table.append(
                [row.task, row.origin, str(row.mean_return), str(row.chance), optimum, f"{row.goal_chance:.0%}"]
            )
        advisor = self._policy.advisor
        lines = ["An action on objects x, y, z scores:", str(self._policy)]
        lines += [f"The advice is that of `{advisor.policy.task.label}`."] if advisor else []
        lines += self._policy.task.action_space.grid_notes
        lines += [f"Choosing this took {self.steps:,} steps of `{self._policy.task.label}`.", "", aligned(table)]
        return "\n".join([*lines, *filter(None, [scoring_of(self._policy.task).meaning])])

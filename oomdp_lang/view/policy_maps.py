"""Maps of a policy's values and actions."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from oomdp_lang.arguments import A_POLICY, as_path, expect
from oomdp_lang.errors import OomdpError, unknown
from oomdp_lang.runtime.state import State
from oomdp_lang.view.episodes import generator_of, start_of
from oomdp_lang.view.pictures import Picture, check_suffix
from oomdp_lang.view.sweeps import Sweep

if TYPE_CHECKING:
    from oomdp_lang.values.policy import TaskPolicy

PANELS = {"both": ("value", "policy"), "value": ("value",), "policy": ("policy",)}
FORMS = ("png", "pdf", "svg")


@dataclass(frozen=True, eq=False)
class Maps:
    """`values[i, j]` and `actions[i, j]` are those at `x[i]` and `y[j]`: NaN and None where there are none."""

    x: np.ndarray = field(repr=False)
    y: np.ndarray | None = field(repr=False)
    values: np.ndarray = field(repr=False)
    actions: np.ndarray = field(repr=False)
    figure: Any

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        check_suffix(as_path(path), FORMS)
        self._picture(Path(path).suffix.lower()[1:]).save(path, overwrite)

    def _picture(self, form: str) -> Picture:
        from oomdp_lang.view.plots import render

        return Picture(render(self.figure, form), form)

    def _repr_html_(self) -> str:
        return self._picture("png").html()


def maps(
    policy: "TaskPolicy",
    state: State | None = None,
    *,
    x: str | None = None,
    y: str | None = None,
    show: str = "both",
    seed: int = 0,
) -> Maps:
    """The value and the best action as one or two numbers vary. All else stays as in the state, or in a start."""
    from oomdp_lang.values.policy import TaskPolicy  # Drawing a state must load neither the learners nor Matplotlib.
    from oomdp_lang.view.map_figures import draw_maps

    expect(policy, TaskPolicy, A_POLICY)
    for axis in (x, y):
        expect(axis, str | None, "an axis, such as `'agent.x'`")
    if expect(show, str, "the name of a map") not in PANELS:
        raise OomdpError(unknown("map", str(show), PANELS))
    if y and not x:
        raise OomdpError("an axis `y` needs an axis `x`")
    if show == "value" and not policy.has_values:
        raise OomdpError(f"the policy `{policy.name}` has no values, so only its actions can be mapped")
    state, show = start_of(policy, state, seed), show if policy.has_values else "policy"
    policy = policy.for_task(state.task) or policy
    state = policy.task.own(state)
    sweep = Sweep(policy, state, [name for name in (x, y) if name], generator_of(seed))
    across, *up = (axis.points for axis in sweep.axes)
    return Maps(across, up[0] if up else None, sweep.values, sweep.actions, draw_maps(sweep, PANELS[show]))

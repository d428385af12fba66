"""One episode of a policy, as a GIF."""

import io
from collections.abc import Callable, Iterator
from itertools import islice
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from oomdp_lang.arguments import shown, whole
from oomdp_lang.errors import OomdpError
from oomdp_lang.runtime.actions import Action
from oomdp_lang.runtime.compiled import seed_sequence
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task
from oomdp_lang.view.canvas import FAINT, Canvas
from oomdp_lang.view.panel import LINE
from oomdp_lang.view.pictures import Picture, painter_of
from oomdp_lang.view.scene import shortened

STEPS, MOST_STEPS = 500, 5000
_SECONDS, _SLOWEST, _FASTEST = 8, 3, 50
_PAUSE_MS = 1200
_MOST_PIXELS = 10**9
"""Pillow keeps every frame until the file is written."""
_PALETTE_FRAMES, _NEARLY_WHITE = 8, 248

AnyPolicy = Callable[[State], Any]


class Moment(NamedTuple):
    """A state of an episode, and how it came about."""

    state: State
    step: int = 0
    action: Action | None = None
    reward: float = 0.0
    total: float = 0.0

    def after(self, action: Action | str | int, generator: np.random.Generator) -> "Moment":
        task = self.state.task
        action = task.action_space.action(action, self.state)
        state, reward = task.step(self.state, action, generator)
        return Moment(state, self.step + 1, action, reward, self.total + reward)

    def choice_of(self, policy: AnyPolicy, generator: np.random.Generator) -> Any:
        """The action that a policy takes next."""
        from oomdp_lang.values.policy import TaskPolicy  # Drawing a state must not load the learners.

        if isinstance(policy, TaskPolicy):
            horizon = policy.horizon or self.state.task.horizon
            return policy(self.state, generator, steps_left=max(1, horizon - self.step))
        return policy(self.state)

    @property
    def ending(self) -> str:
        """Why the episode is over, if it is."""
        task = self.state.task
        if task.is_terminal(self.state):
            return "goal" if task.is_goal(self.state) else "terminal"
        return "horizon" if self.step >= task.horizon else ""


def generator_of(seed: int | None) -> np.random.Generator:
    """For all that follows the start, which is `task.reset(seed)` in every kind of picture."""
    return np.random.default_rng(seed_sequence(seed, 0))


def start_of(policy: AnyPolicy, start: State | Task | None, seed: int) -> State:
    if not callable(policy):
        raise OomdpError(f"expected a policy, such as `solve(task).policy`, but got {shown(policy)}")
    start = getattr(policy, "task", None) if start is None else start
    if not isinstance(start, State | Task):
        raise OomdpError(f"expected a state or a task to start from, but got {shown(start)}")
    return start.reset(seed) if isinstance(start, Task) else start


def episode(policy: AnyPolicy, state: State, generator: np.random.Generator) -> Iterator[Moment]:
    moment = Moment(state)
    yield moment
    while not moment.ending:
        moment = moment.after(moment.choice_of(policy, generator), generator)
        yield moment


def animate(
    policy: AnyPolicy, start: State | Task | None = None, *, seed: int = 0, steps: int = STEPS, fps: float | None = None
) -> Picture:
    """A GIF of one episode. A function from states to actions will do as the policy, given a state or task."""
    whole(steps, "steps", 1, MOST_STEPS)
    if fps is not None and not (isinstance(fps, Real) and 0.1 <= fps <= _FASTEST):
        raise OomdpError(f"`fps` must be a number from 0.1 to {_FASTEST}, not {shown(fps)}")
    moments = list(islice(episode(policy, start_of(policy, start, seed), generator_of(seed)), steps + 1))
    delay = round(100 / (fps or min(_FASTEST, max(_SLOWEST, len(moments) / _SECONDS)))) * 10

    # One palette for all frames keeps still parts equal, so the file holds only what changes.
    samples = [np.asarray(_frame(moment)) for moment in [*moments[:: len(moments) // _PALETTE_FRAMES + 1], moments[-1]]]
    if len(moments) > (most := _MOST_PIXELS // samples[0][..., 0].size):
        raise OomdpError(f"a GIF of pictures this large can hold {most - 1:,} steps at most; ask for fewer")
    palette = Image.fromarray(np.concatenate(samples)).quantize(255, Image.Quantize.MAXCOVERAGE)
    colours = np.reshape(palette.getpalette() or [], (-1, 3))
    colours[colours.min(axis=1) >= _NEARLY_WHITE] = 255  # Pillow's matching is coarse, and would grey the paper.
    palette.putpalette(colours.ravel().tolist())
    frames = (_frame(moment).quantize(palette=palette, dither=Image.Dither.NONE) for moment in moments)
    delays, buffer = [delay] * (len(moments) - 1) + [delay + _PAUSE_MS], io.BytesIO()
    durations = delays if delays[1:] else delays[0]
    next(frames).save(buffer, "gif", save_all=True, append_images=frames, duration=durations, loop=0)
    return Picture(buffer.getvalue(), "gif")


def _frame(moment: Moment) -> Image.Image:
    image = painter_of(moment.state.task).image(moment.state)
    canvas = Canvas.blank(image.width, image.height + LINE + 4)
    canvas.image.paste(image)
    y, action = image.height + LINE / 2, shortened(str(moment.action or "start"), (image.width - 200) // 7)
    canvas.text(f"{moment.step}  {action}", (12, y), align=0)
    canvas.text(f"{moment.ending}  return {moment.total:.5g}", (image.width - 12, y), FAINT, align=1)
    return canvas.image

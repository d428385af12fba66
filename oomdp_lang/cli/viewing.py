"""The commands that show a domain: `list`, `new`, `play`, `draw`, `animate` and `map`."""

import os
import re
import shlex
import sys
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import click

from oomdp_lang import limits
from oomdp_lang.cli.console import (
    AsJson,
    File,
    MaxStates,
    Overrides,
    Overwrite,
    TaskName,
    load_task,
    show,
    show_fields,
    show_json,
    status,
)
from oomdp_lang.cli.parameters import Argument, Option
from oomdp_lang.cli.starter import STARTER
from oomdp_lang.errors import OomdpError, unknown
from oomdp_lang.files import refuse_early, write_text
from oomdp_lang.syntax.program import SUFFIX, bundled_domains, load_program, read_source, tasks_of
from oomdp_lang.syntax.source import Source

if TYPE_CHECKING:
    from oomdp_lang.runtime.task import Task
    from oomdp_lang.values.policy import TaskPolicy

_EPISODES = 1000

Seed = Annotated[int, Option(min=0, metavar="N", help="Seeds the start state and all other chance.")]
PolicyFile = Annotated[
    str | None,
    Option("--policy", metavar="POLICY", help="A saved policy, one of FILE's, or `plan`. [default: the optimal one]"),
]
Episodes = Annotated[
    int | None,
    Option(
        min=1, max=limits.EPISODES, metavar="N", help=f"Learn the policy. [default with reals or features: {_EPISODES}]"
    ),
]


def _named(name: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """For a command that has the name of one of Python's built-ins."""

    def rename(command: Callable[..., None]) -> Callable[..., None]:
        command.__name__ = name
        return command

    return rename


def _has_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def description(source: Source) -> str:
    """The comment that opens a file."""
    return " ".join(line.lstrip("# ") for line in takewhile(lambda line: line[:1] == "#", source.text.split("\n")))


@_named("list")
def list_domains(as_json: AsJson = False) -> None:
    """List the bundled domains."""
    sources = {name: read_source(path) for name, path in bundled_domains().items()}
    about = {name: description(source) for name, source in sources.items()}
    if not as_json:
        show_fields({name: re.split(r"(?<=[a-z)]\.) ", text)[0] for name, text in about.items()})
        return
    tasks = {name: list(tasks_of(load_program(s, Path(s.name)))) for name, s in sources.items()}
    show_json({name: {"about": about[name], "tasks": tasks[name], "file": sources[name].name} for name in sources})


def new(
    name: Annotated[Path, Argument(metavar="NAME", help=f"The file to write; {SUFFIX} is added.")],
    model: Annotated[str | None, Option("--from", metavar="DOMAIN", help="Copy this bundled domain.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a small working domain to start from."""
    if name.name in ("", ".."):
        raise OomdpError(f"`{name}` is a folder; give a name, as in `oomdp new treasure`")
    path, bundled = name if name.suffix.lower() == SUFFIX else name.with_name(name.name + SUFFIX), bundled_domains()
    if model is not None and model not in bundled:
        raise OomdpError(unknown("bundled domain", model, bundled))
    title = "".join(word[0].upper() + word[1:] for word in re.findall(r"[^\W_]+", path.stem))
    title = title if title[:1].isalpha() else f"Domain{title}"
    write_text(path, read_source(bundled[model]).text if model else STARTER.replace("NAME", title), overwrite)
    quoted = shlex.quote(str(path))
    show(f"wrote {path}; now try\n  oomdp play {quoted}\n  oomdp-run {quoted}")


def play(
    file: File,
    task: TaskName = None,
    overrides: Overrides = None,
    seed: Annotated[int | None, Option(min=0, metavar="N", help="[default: a new game each time]")] = None,
    policy: Annotated[
        str | None, Option("--policy", metavar="POLICY", help="Enter takes its action. `plan` gives hints.")
    ] = None,
) -> None:
    """Step through a task by hand."""
    chosen = load_task(file, task, overrides)
    from oomdp_lang.cli.prompt import converse
    from oomdp_lang.view.playing import Game

    game = Game(chosen, seed, _has_colour(), _policy(chosen, policy, None, 0, 0) if policy else None)
    show(f"{chosen.model.domain_name}, task {chosen.label}. Type an action, a formula, or `help`.")
    converse(game)


def draw(
    file: File,
    out: Annotated[Path | None, Argument(metavar="[OUT]", help="A .png file. [default: print text]")] = None,
    task: TaskName = None,
    overrides: Overrides = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Draw a start state."""
    state = load_task(file, task, overrides).reset(seed)
    from oomdp_lang import view

    if out is None:
        print(view.text(state, _has_colour()))
        return
    view.picture(state).save(out, overwrite)
    show(f"wrote {out}")


def animate(
    file: File,
    out: Annotated[Path, Argument(metavar="OUT", help="A .gif file.")],
    task: TaskName = None,
    overrides: Overrides = None,
    policy_file: PolicyFile = None,
    episodes: Episodes = None,
    steps: Annotated[int, Option(min=1, metavar="N", help="Stop after N steps.")] = 500,
    fps: Annotated[float | None, Option(min=0.1, max=50, metavar="N", help="Steps a second.")] = None,
    seed: Seed = 0,
    max_states: MaxStates = limits.STATES,
    overwrite: Overwrite = False,
) -> None:
    """Write a GIF of one episode of a policy."""
    chosen = load_task(file, task, overrides)
    from oomdp_lang import view

    _check_out(out, ("gif",), overwrite)
    policy = _policy(chosen, policy_file, episodes, seed, max_states)
    view.animate(policy, seed=seed, steps=steps, fps=fps).save(out, overwrite)
    show(f"wrote {out}")


@_named("map")
def map_policy(
    file: File,
    out: Annotated[Path, Argument(metavar="OUT", help="A .png, .pdf or .svg file.")],
    task: TaskName = None,
    overrides: Overrides = None,
    policy_file: PolicyFile = None,
    episodes: Episodes = None,
    x: Annotated[str | None, Option("--x", metavar="AXIS", help="As in 'car.x' or 'car.x in 0..5'.")] = None,
    y: Annotated[str | None, Option("--y", metavar="AXIS", help="[default: the mover's position]")] = None,
    panels: Annotated[str, Option("--show", metavar="MAP", help="value, policy or both.")] = "both",
    seed: Seed = 0,
    max_states: MaxStates = limits.STATES,
    overwrite: Overwrite = False,
) -> None:
    """Write maps of a policy's values and actions."""
    chosen = load_task(file, task, overrides)
    from oomdp_lang.view.policy_maps import FORMS, PANELS, maps

    if panels not in PANELS:
        raise click.BadParameter(unknown("map", panels, PANELS), param_hint="--show")
    _check_out(out, FORMS, overwrite)
    policy = _policy(chosen, policy_file, episodes, seed, max_states)
    maps(policy, x=x, y=y, show=panels, seed=seed).save(out, overwrite)
    show(f"wrote {out}")


def _check_out(out: Path, forms: tuple[str, ...], overwrite: bool) -> None:
    """Before the policy is found, which may take long."""
    from oomdp_lang.view.pictures import check_suffix

    check_suffix(out, forms)
    refuse_early(out, overwrite)


def _policy(task: "Task", saved: str | None, episodes: int | None, seed: int, max_states: int) -> "TaskPolicy":
    import oomdp_lang as oomdp
    from oomdp_lang.values.storage import find_policy

    if saved and episodes:
        raise click.BadParameter("a saved policy learns no more; leave one out", param_hint="--policy and --episodes")
    with status() as progress:
        if saved:
            return oomdp.adapted(find_policy(saved, task), task)
        if not (episodes or task.model.features) and all(action.is_finite for action in task.model.actions):
            return oomdp.solve(task, max_states=max_states, progress=progress).policy
        count = episodes or _EPISODES
        show(f"learning for {count:,} episodes; `--policy plan` plans instead", is_result=False)
        return oomdp.learn(task, episodes=count, seed=seed, progress=lambda done: progress(f"episode {done:,}")).policy

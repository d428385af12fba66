"""Writes docs/gallery.md and the picture of each bundled domain."""

from pathlib import Path

import numpy as np
from PIL import Image

import oomdp_lang as oomdp
from oomdp_lang import view
from oomdp_lang.cli.viewing import description
from oomdp_lang.model import ir
from oomdp_lang.model.identity import capacities
from oomdp_lang.syntax.program import bundled_domains, read_source

IMAGES = Path(__file__).parent
STEPS = 6
INTRODUCTION = """\
# Gallery

These domains come with the package. Each name serves wherever a command takes a file, as in `oomdp play taxi`.
`oomdp list` lists them, and `oomdp new mine --from taxi` copies one to edit.

The tables describe each domain's default task, which is listed first. The pictures show it after up to six random
actions. `docs/images/regenerate` writes this page and all the manual's images.
"""


def sample_state(task: oomdp.Task) -> oomdp.State:
    state, generator = task.reset(seed=0), np.random.default_rng(0)
    for _ in range(STEPS):
        following, _ = task.step(state, task.action_space.sample(state, generator), generator)
        state = state if task.is_terminal(following) else following
    return state


def code(*texts: str) -> str:
    return ", ".join(f"`{' '.join(text.split())}`" for text in texts) or "none"


def section(name: str, path: Path) -> str:
    domain = oomdp.load(path)
    task = domain.task()
    model, settings = task.model, task.model.settings
    Image.fromarray(view.pixels(sample_state(task))).save(IMAGES / f"{name}.png", optimize=True)
    rewards = [code(settings["reward"].value.span.text)] if "reward" in settings else []
    if any(isinstance(node, ir.Reward) for node in ir.walk((*model.actions, *model.after))):
        rewards.append("what `reward` statements add")
    groups = [group for group in model.population.groups.values() if not group.is_room]
    ground = f" ({task.action_count:,} ground)" if model.has_plain_actions else ""
    rows = {
        "Objects": code(*(f"{g.name}{f'[{len(g.ids)}]' * (not g.is_single)}: {g.cls.name}" for g in groups if g.ids)),
        **({"Capacities": code(*(f"{cls} = {n}" for cls, n in room.items()))} if (room := capacities(model)) else {}),
        "Actions": code(*(action.name for action in model.actions)) + ground,
        "Goal": code(*(settings[word].value.span.text for word in ["goal"] if word in settings)),
        "Terminal": code(*(settings[word].value.span.text for word in ["terminal"] if word in settings)),
        "Reward": ", plus ".join(rewards) or "none",
        "Discount": f"{task.discount:g}",
        "Horizon": f"{task.horizon:,}",
        "Tasks": code(*domain.tasks),
        "Experiments": code(*domain.experiments),
    }
    table = "\n".join(f"| {heading} | {text} |" for heading, text in rows.items())
    return (
        f"## {name}\n\n{description(read_source(path))}\n\n![A state of {name}](images/{name}.png)\n\n"
        f"| File | [{path.name}](../domains/{path.name}) |\n|---|---|\n{table}\n"
    )


if __name__ == "__main__":
    bundled = bundled_domains()
    contents = " · ".join(f"[{name}](#{name})" for name in bundled) + "\n"
    page = "\n".join([INTRODUCTION, contents, *map(section, bundled, bundled.values())])
    (IMAGES.parent / "gallery.md").write_text(page, encoding="utf-8")

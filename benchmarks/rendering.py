"""Times the pictures of the bundled domains and of a crowded board: `python benchmarks/rendering.py`."""

import time
from collections.abc import Callable
from statistics import median

import numpy as np

import oomdp_lang as oomdp
from oomdp_lang import view
from oomdp_lang.syntax.program import bundled_domains

CROWD = "domain Crowd class Ant { x, y: int[0..199] = choose(0..199) } object ants[20000]: Ant action wait {}"


def walk(task: oomdp.Task, steps: int) -> list[oomdp.State]:
    generator = np.random.default_rng(0)
    states = [task.reset(generator)]
    for _ in range(steps):
        actions = task.actions(states[-1])
        states.append(task.step(states[-1], generator.choice(actions), generator)[0] if actions else states[0])
    return states


def milliseconds(draw: Callable[[oomdp.State], object], states: list[oomdp.State]) -> float:
    start = time.process_time()
    for state in states:
        draw(state)
    return 1000 * (time.process_time() - start) / len(states)


def measure(task: oomdp.Task, steps: int) -> tuple[float, ...]:
    first, *states = walk(task, steps)
    return milliseconds(view.pixels, [first]), milliseconds(view.pixels, states), milliseconds(view.text, states)


if __name__ == "__main__":
    columns = list(zip(*(measure(oomdp.load(name).task(), 100) for name in bundled_domains()), strict=True))
    rows = {"median": map(median, columns), "slowest": map(max, columns)}
    print("ms        first image     image      text")
    for name, row in {**rows, "crowd": measure(oomdp.compile(CROWD).task(), 3)}.items():
        print(f"{name:<11}" + "".join(f"{value:10.2f}" for value in row))

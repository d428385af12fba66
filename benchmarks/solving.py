"""Measures the exact solver beside Storm and NumPy, and prints its table of docs/performance.md.

    python benchmarks/solving.py [--peers FOLDER] [GROUP ...]

The two sides take turns, and each counts with its best run.
The group `cores` goes by the clock, so the machine must be idle.
"""

import json
import os
import shutil
import sys
from functools import partial

import numpy as np
import speed
from peers import MODELS
from speed import CORES, OOMDP, peer, process, row

from oomdp_lang.cache import cache_folder

QUERIES = {
    "depots": (-1, 'R{"cost"}min=? [F "done"]'),
    "queues": (-1, 'R{"cost"}min=? [Cdiscount=0.98]'),
    "reef": (1, 'Pmax=? [F "done"]'),
}
# It solves a small task first, so that kernels are loaded, and prints what the large one then takes.
TIMED = (
    "import oomdp_lang as o, sys, time; clock = getattr(time, sys.argv[1]); path, horizon = sys.argv[2], {horizon}; "
    "o.solve(o.load(path).task({small}), horizon); started = clock(); "
    "solution = o.solve(o.load(path).task(), horizon); "
    "solution.goal_chance, solution.expected_steps; print(solution.value, clock() - started)"
)


def forget_tasks():
    """So that each run compiles its model, as the first run after an edit does."""
    shutil.rmtree(cache_folder("tasks"))


def best_in_turns(*sides, turns=3):
    """For each side, the run with the least time, which it gives second."""
    runs = [[side() for side in sides] for _ in range(turns)]
    return [min(own, key=lambda run: run[1]) for own in zip(*runs, strict=True)]


def solve(name, *options):
    forget_tasks()
    printed, seconds, memory = process(*OOMDP, "solve", MODELS / f"{name}.oomdp", "--json", *options)
    return json.loads(printed), seconds, memory


def timed(clock, name, small, horizon=None):
    forget_tasks()
    program = TIMED.format(small=small, horizon=horizon)
    return tuple(map(float, process(sys.executable, "-c", program, clock, MODELS / f"{name}.oomdp")[0].split()))


def storm():
    ratios = {}
    for name, (sign, query) in QUERIES.items():
        solve(name)  # It compiles the kernels.
        (facts, *ours), (value, *theirs) = best_in_turns(
            partial(solve, name), partial(peer, "storm_solve", name, query)
        )
        # Storm stops when its sweeps change little, which is no bound on its error.
        assert abs(facts["value"] - sign * float(value)) < 1e-3 * abs(facts["value"]), (facts, value)
        print(f"{name}: {facts['value']} ± {facts['error_bound']:.1e}; Storm {sign * float(value)}", file=sys.stderr)
        seconds, memory = ratios[name] = np.divide(theirs, ours)
        targets = (5, 3) if name == "depots" else (None, None)
        row(f"{name}, time", f"{ours[0]:.2f} s", f"Storm: {theirs[0]:.2f} s", seconds, targets[0])
        row(f"{name}, memory", f"{ours[1]:,.0f} MiB", f"Storm: {theirs[1]:,.0f} MiB", memory, targets[1])
    seconds, memory = np.sqrt(ratios["queues"] * ratios["reef"])
    row("geometric mean of queues and reef, time", "", "Storm", seconds, 5)
    row("geometric mean of queues and reef, memory", "", "Storm", memory, 3)


def factors():
    def in_numpy():
        printed, whole, _ = process(sys.executable, MODELS.parent / "dense_in_numpy.py")
        return *map(float, printed.split()[::-1]), whole

    warm_up = "n=8, LINKS=[(i, i + 1) for i in range(1, 8)]"
    sides = partial(timed, "process_time", "dense", warm_up, 40), partial(solve, "dense", "--horizon", 40), in_numpy
    (value, ours), (_, our_whole, _), (their_value, theirs, whole) = best_in_turns(*sides, turns=9)
    assert abs(value - their_value) < 1e-9
    row("dense, once the libraries are loaded", f"{ours:.2f} s", f"NumPy: {theirs:.2f} s", theirs / ours, 1)
    row("dense, whole process", f"{our_whole:.2f} s", f"NumPy: {whole:.2f} s", whole / our_whole, 1)


def cores():
    def on(count, name, small):
        os.sched_setaffinity(0, CORES[:count])
        return timed("perf_counter", name, small)

    for name, small in (("depots", "discount=0"), ("queues", "room=30"), ("reef", "size=60")):
        (_, one), (_, two) = best_in_turns(*(partial(on, count, name, small) for count in (1, 2)), turns=7)
        row(f"{name} on two cores", f"{two:.2f} s", f"one core: {one:.2f} s", one / two, 1.6)
    os.sched_setaffinity(0, CORES[-1:])


def growth():
    """A ratio of 1 means that ten times the states cost twelve times as much. What a tiny task costs is left out."""
    tiny, small, large = best_in_turns(*(partial(solve, "queues", "--set", f"room={room}") for room in (2, 54, 117)))
    allowed = 1.2 * large[0]["states"] / small[0]["states"]
    for position, what, unit in ((1, "time", "s"), (2, "memory", "MiB")):
        ours, before = large[position] - tiny[position], small[position] - tiny[position]
        shown = f"{ours:,.1f} {unit}", f"a tenth: {before:,.1f} {unit}"
        row(f"ten times the states of queues, {what}", *shown, allowed * before / ours, 1)


if __name__ == "__main__":
    speed.main(__doc__, {f.__name__: f for f in (storm, factors, cores, growth)}, ["stormpy"])

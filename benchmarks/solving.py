"""Measures the exact solver beside Storm and NumPy, and prints its table of docs/performance.md.

    python benchmarks/solving.py [--peers FOLDER] [GROUP ...]

The group `cores` goes by the clock, so the machine must be idle.
"""

import json
import os
import sys

import numpy as np
import speed
from peers import MODELS
from speed import CORES, OOMDP, peer, process, row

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
    "solution.goal_chance, solution.expected_steps; print(clock() - started, solution.value)"
)


def solve(name, *options, most_seconds=0):
    """The facts are None if it was stopped after so many seconds."""
    limited = "sh", "-c", f'timeout {most_seconds} "$@" || {{ [ $? = 124 ] && echo null; }}', "sh"
    printed, seconds, memory = process(*limited, *OOMDP, "solve", MODELS / f"{name}.oomdp", "--json", *options)
    return json.loads(printed), seconds, memory


def timed(clock, name, small, horizon=None):
    program = TIMED.format(small=small, horizon=horizon)
    return tuple(map(float, process(sys.executable, "-c", program, clock, MODELS / f"{name}.oomdp")[0].split()))


def storm():
    solve("queues", "--set", "room=20"), solve("reef", "--set", "size=40")  # They compile the kernels.
    ratios = []
    for name, (sign, query) in QUERIES.items():
        value, *theirs = peer("storm_solve", name, query)
        facts, seconds, memory = solve(name, most_seconds=round(2 * theirs[0]))
        if facts is None:
            row(f"{name}, time", f"stopped after {seconds:.0f} s", f"Storm: {theirs[0]:.2f} s", 0, 5)
            ratios.append(np.zeros(2))
            continue
        # Storm stops when its sweeps change little, which is no bound on its error.
        assert abs(facts["value"] - sign * float(value)) < 1e-3 * abs(facts["value"]), (facts, value)
        print(f"{name}: {facts['value']} ± {facts['error_bound']:.1e}; Storm {sign * float(value)}", file=sys.stderr)
        ratios.append(np.divide(theirs, (seconds, memory)))
        row(f"{name}, time", f"{seconds:.2f} s", f"Storm: {theirs[0]:.2f} s", ratios[-1][0], 5)
        row(f"{name}, memory", f"{memory:,.0f} MiB", f"Storm: {theirs[1]:,.0f} MiB", ratios[-1][1], 3)
    seconds, memory = np.prod(ratios, axis=0) ** (1 / len(ratios))
    row("geometric mean, time", "", "Storm", seconds, 5)
    row("geometric mean, memory", "", "Storm", memory, 3)


def factors():
    ours, value = timed("process_time", "dense", "LINKS=[(1, 2)]", 40)
    printed, whole, _ = process(sys.executable, MODELS.parent / "dense_in_numpy.py")
    theirs, their_value = map(float, printed.split())
    assert abs(value - their_value) < 1e-9
    row("dense, once the libraries are loaded", f"{ours:.2f} s", f"NumPy: {theirs:.2f} s", theirs / ours, 1)
    ours = solve("dense", "--horizon", 40)[1]
    row("dense, whole process", f"{ours:.2f} s", f"NumPy: {whole:.2f} s", whole / ours, 1)


def cores():
    for name, small in (("depots", "discount=0"), ("queues", "room=20")):
        seconds = {1: [], 2: []}
        for count in (1, 2) * 2:
            os.sched_setaffinity(0, CORES[:count])
            seconds[count].append(timed("perf_counter", name, small)[0])
        one, two = min(seconds[1]), min(seconds[2])
        row(f"{name} on two cores", f"{two:.2f} s", f"one core: {one:.2f} s", one / two, 1.6)
    os.sched_setaffinity(0, CORES[-1:])


def growth():
    """A ratio of 1 means that ten times the states cost twelve times as much. What a tiny task costs is left out."""
    tiny, small, large = (solve("queues", "--set", f"room={room}") for room in (2, 54, 117))
    allowed = 1.2 * large[0]["states"] / small[0]["states"]
    for position, what, unit in ((1, "time", "s"), (2, "memory", "MiB")):
        ours, before = large[position] - tiny[position], small[position] - tiny[position]
        shown = f"{ours:,.1f} {unit}", f"a tenth: {before:,.1f} {unit}"
        row(f"ten times the states of queues, {what}", *shown, allowed * before / ours, 1)


if __name__ == "__main__":
    speed.main(__doc__, {f.__name__: f for f in (storm, factors, cores, growth)}, ["stormpy"])

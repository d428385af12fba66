"""Measures oomdp-lang beside its peers, one core each, and prints the tables of docs/performance.md and importing.md.

    python benchmarks/speed.py [--peers FOLDER] [GROUP ...]

The peers are installed into a virtual environment of their own. One of them is release 0.2.0, from the git history.
It needs Linux, to pin a process to a core.
"""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
import time
import venv
from functools import partial
from pathlib import Path

import by_hand
import gymnasium
import numpy as np
from peers import BATCH, best_rate

import oomdp_lang as oomdp
import oomdp_lang.gym
from oomdp_lang.runtime.compiled import address
from oomdp_lang.runtime.rows import call_on_rows

PEERS = ["jax", "pyRDDLGym", "pyRDDLGym-jax", "rddlrepository", "stormpy"]
RELEASE = "0.2.0", "e3f7ff2"
"""The earlier release that some rows are beside, and its commit."""
OF_2011 = "CooperativeRecon CrossingTraffic Elevators GameOfLife Navigation SkillTeaching SysAdmin Traffic_CTM"
OF_2014 = "AcademicAdvising Tamarisk TriangleTireworld Wildfire"
"""The other four domains of 2014 are those of 2011 again."""
IMPORTED = [
    f"{domain}_MDP_ippc{year}:{instance}"
    for year, domains in ((2011, OF_2011), (2014, OF_2014))
    for domain in domains.split()
    for instance in (1, 10)
]
PLAIN = {"method": "scratch", "alpha": 0.1, "q0": 0, "epsilon": 0.1, "epsilon_decay": 1}
OOMDP = [sys.executable, "-m", "oomdp_lang"]
CORES = sorted(os.sched_getaffinity(0))
# A child's peak memory starts at its parent's, so a small process stands between.
METER = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "use = resource.getrusage(resource.RUSAGE_CHILDREN); print(use.ru_utime + use.ru_stime, use.ru_maxrss / 1024)"
)


last_lines = []
"""Printed after the table."""


def row(work, ours, theirs, ratio, target):
    verdict = "none" if target is None else f"{round(target, 2):g}, {'met' if ratio >= target else '**missed**'}"
    print(f"| {work} | {ours} | {theirs} | {ratio:.3g} | {verdict} |", flush=True)


def rates(work, ours, name, theirs, target):
    row(work, f"{ours / 1e6:.3g} M steps/s", f"{name}: {theirs / 1e6:.3g} M", ours / theirs, target)


def process(*command):
    """What a command prints last, its CPU seconds, and its peak memory in MiB."""
    finished = subprocess.run([sys.executable, "-c", METER, *map(str, command)], capture_output=True, text=True)
    if finished.returncode:
        sys.exit(finished.stderr)
    *printed, used = finished.stdout.splitlines()
    return (printed or [""])[-1], *map(float, used.split())


def peer(*words):
    return process(settings.peers / "bin" / "python", Path(__file__).with_name("peers.py"), *words)


def release():
    """The words that start Python on the earlier release, with the libraries that this one has."""
    folder = settings.peers / f"release-{RELEASE[0]}"
    if not folder.exists():
        origin = f"git+{Path(__file__).resolve().parents[1].as_uri()}@{RELEASE[1]}"
        install = partial(process, settings.peers / "bin" / "pip", "install", "--quiet", "--target", folder)
        install("--no-deps", origin)
        install("typer")  # Only the earlier release needs it.
    return ["env", f"PYTHONPATH={folder}", sys.executable, "-P"]


def learning_rate(task, episodes, sources=(), **arguments):
    def run():
        return oomdp.learn(task, sources, episodes=episodes, seed=0, **arguments)

    return best_rate(run, run().steps.sum())


def q_learning():
    for name in ("taxi", "office"):
        task = oomdp.load(name).task()
        tables, ours = by_hand.tables_of(task), learning_rate(task, 500_000, **PLAIN)
        np.savez(scratch / "tables.npz", *tables)
        rates(f"Q-learning, {name}", ours, "JAX scan", float(peer("jax_q_learning", scratch / "tables.npz")[0]), 2)
        limit = best_rate(lambda tables=tables: by_hand.q_learning(*tables, 10**7), 10**7)
        rates(f"Q-learning, {name}", ours, "Numba over tables", limit, 0.6)
    slipping = learning_rate(oomdp.load("office").task(slip=0.1), 500_000, **PLAIN)
    rates("Q-learning, office with a draw at every step", slipping, "Numba over tables, without draws", limit, None)


def transfer():
    for name, source, source_episodes, episodes in (
        ("puddles", "two", 1000, 300_000),
        ("trading", "four", 20_000, 65_000),
    ):
        domain = oomdp.load(name)
        given = dict(domain.experiments["from_two"].parameters)
        basic = {name: value for name, value in given.items() if name not in ("v", "iota", "tau", "temperature_step")}
        plain = learning_rate(domain.task(), episodes, method="scratch", **basic)
        policy = oomdp.learn(domain.task(source), (), "scratch", source_episodes, 0, **basic).policy
        for method, parameters in (("opt", basic | {name: given[name] for name in ("v", "iota", "tau")}), ("auto", {})):
            ours = learning_rate(domain.task(), episodes, [policy], method=method, **parameters)
            rates(f"`{method}`, {name}", ours, "our Q-learning", plain, 1 / 3)
    spots = [(x, y) for x in range(9) for y in range(1, 9)]
    source, target = (oomdp.load("puddles").task(SPOTS=spots, puddle_count=count) for count in (5, 20))
    policy = oomdp.learn(source, episodes=2000, seed=0).policy
    ours, alone = learning_rate(target, 10_000, [policy]), learning_rate(target, 2000)
    rates("`auto`, 20 puddles from 5", ours, "without the source", alone, 0.1)


def stepping_rate(env, actions):
    env.reset(seed=0)

    def single():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    def batched():
        for action in actions:
            env.step(action)

    return best_rate(single if isinstance(env, gymnasium.Env) else batched, len(actions) * getattr(env, "num_envs", 1))


def environments():
    generator = np.random.default_rng(0)
    actions = generator.integers(6, size=100_000).tolist()
    ours, theirs = (stepping_rate(gymnasium.make(name), actions) for name in ("oomdp/taxi-v0", "Taxi-v4"))
    rates("`gymnasium.make(…).step`, taxi", ours, "Taxi-v4", theirs, 3)
    for name, overrides in (("taxi", {}), ("sysadmin", {"size": 10}), ("cart_pole", {})):
        task = oomdp.load(name).task(**overrides)
        actions = generator.integers(task.action_count, size=(400, BATCH))
        others = {"pyRDDLGym-jax": float(peer("rddl_batch", name)[0])}
        if name == "cart_pole":
            others["Gymnasium's vector CartPole"] = stepping_rate(gymnasium.make_vec("CartPole-v1", BATCH), actions)
        ours = stepping_rate(task.gym(BATCH), actions)
        for other, theirs in others.items():
            rates(f"1,024 environments, {name}", ours, other, theirs, 2)


def imported_rates(files):
    """Those of one environment and of a batch, with their defaults. Each action sets one action fluent, at random."""
    task, generator = oomdp.load(*files).task(), np.random.default_rng(0)
    single = task.gym()
    space, shapes = single.action_space, (4000, (41, BATCH))
    if isinstance(space, gymnasium.spaces.Discrete):
        alone, together = (generator.integers(1, space.n, shape) for shape in shapes)
        alone = alone.tolist()
    else:
        choices = np.eye(space.shape[0], dtype=space.dtype)
        alone, together = (list(generator.choice(choices, shape)) for shape in shapes)
    return stepping_rate(single, alone), stepping_rate(task.gym(BATCH), together)


def imported():
    ours, theirs = [], []
    for name in IMPORTED:
        ours.append(imported_rates(peer("rddl_files", name)[0].split(os.pathsep)))
        theirs.append((float(peer("rddl_single", name)[0]), float(peer("rddl_batch", name, 41)[0])))
    ours, theirs = np.array(ours), np.array(theirs)
    for column, (work, other, target) in enumerate(
        (("one environment", "pyRDDLGym", 30), ("1,024 environments", "pyRDDLGym-jax", 2))
    ):
        own, others = ours[:, column], theirs[:, column]
        worst, means = np.argmin(own / others), np.exp(np.log([own, others]).mean(axis=1))
        rates(f"{work}, imported RDDL, geometric mean of {len(own)}", means[0], other, means[1], target)
        label = f"{IMPORTED[worst].partition('_')[0]} {IMPORTED[worst].partition(':')[2]}"
        rates(f"{work}, imported RDDL, the worst: {label}", own[worst], other, others[worst], 1)

    name = IMPORTED.index("AcademicAdvising_MDP_ippc2014:10")
    envs = oomdp.load(*peer("rddl_files", IMPORTED[name])[0].split(os.pathsep)).task().gym(BATCH)
    actions = list(np.random.default_rng(0).random((41, *envs.action_space.shape)) < 0.2)
    work = "1,024 environments, AcademicAdvising 10, 95% of the actions illegal"
    rates(work, stepping_rate(envs, actions), "pyRDDLGym-jax, which takes them", theirs[name, 1], 1)

    heads = "one environment, M steps/s | times pyRDDLGym | 1,024 environments, M steps/s | times pyRDDLGym-jax"
    last_lines.extend(["", f"| domain | {heads} |", "|---|---|---|---|---|"])
    figures = np.column_stack([ours / 1e6, ours / theirs])[:, [0, 2, 1, 3]].reshape(-1, 2, 4)
    for name, pairs in sorted(zip(IMPORTED[::2], figures, strict=True)):
        cells = (f"{first:.{n}f}, {tenth:.{n}f}" for first, tenth, n in zip(*pairs, (2, 0, 1, 1), strict=True))
        last_lines.append(f"| {name.partition('_')[0]} | {' | '.join(cells)} |")


def python_api():
    for call, name, target in (("actions", "task.actions", 5), ("to_dict", "state.to_dict", 10)):
        ours, theirs = (
            1e6 / float(process(*python, Path(__file__).with_name("peers.py"), "fifty_blocks", call)[0])
            for python in ([sys.executable], release())
        )
        row(f"`{name}`, 50 blocks", f"{ours:.1f} µs", f"{RELEASE[0]}: {theirs:.0f} µs", theirs / ours, target)


def export():
    for name in ("taxi", "frozen_lake", "blocks", "courier", "sysadmin", "gambler", "puddles", "switches", "blackjack"):
        graph = oomdp.explore(oomdp.load(name).task())
        graph.write_drn(scratch / f"{name}.drn")
        ours, theirs = oomdp.solve(graph).value, float(peer("storm_read", scratch / f"{name}.drn")[0])
        assert abs(ours - theirs) < 1e-5 * abs(ours), (name, ours, theirs)
        print(f"Storm reads {name}.drn and finds {theirs:.8g}; we find {ours:.8g}", file=sys.stderr)


def starting():
    edited = scratch / "edited.oomdp"
    first_step = f"import oomdp_lang; env = oomdp_lang.load({str(edited)!r}).task().gym(); env.reset(); env.step(0)"

    def after_an_edit(*command):
        """The edit changes the rules, so that no cache has their machine code."""
        text = oomdp.load("taxi").program.sources[0].text
        assert "reward -9" in text
        edited.write_text(text.replace("reward -9", f"reward -9.{time.time_ns() % 10**12}"), encoding="utf-8")
        return process(*command)[1]

    commands = {"start to first step": [sys.executable, "-c", first_step], "`oomdp check`": [*OOMDP, "check", edited]}
    rounds = [[peer("rddl_start")[1], *(after_an_edit(*command) for command in commands.values())] for _ in range(7)]
    theirs, *times = np.min(rounds, axis=0)
    for work, ours in zip(commands, times, strict=True):
        row(f"{work}, after an edit", f"{ours:.2f} s", f"pyRDDLGym's start: {theirs:.2f} s", theirs / ours, 1)


def first_run():
    """`oomdp-run puddles` with an empty cache, and then again. The difference is what compiling takes."""

    def twice(python):
        with tempfile.TemporaryDirectory() as folder:
            command = "env", f"OOMDP_CACHE={folder}", *python, "-m", "oomdp_lang", "run", "puddles", "--out"
            return [process(*command, Path(folder, name))[1] for name in ("first", "second")]

    (ours, our_second), (theirs, their_second) = np.min(
        [[twice([sys.executable]), twice(release())] for _ in range(2)], axis=0
    )
    row("the first `oomdp-run puddles`", f"{ours:.1f} s", f"{RELEASE[0]}: {theirs:.1f} s", theirs / ours, 2)
    ours, theirs = ours - our_second, theirs - their_second
    row("the part of it that later runs save", f"{ours:.1f} s", f"{RELEASE[0]}: {theirs:.1f} s", theirs / ours, 2)


def features():
    ours = learning_rate(oomdp.load("mountain_car").task(), 10_000, **PLAIN, learner="sarsa")
    theirs = best_rate(lambda: by_hand.tile_coded_sarsa(20_000), 20_000)
    rates("SARSA on 8 tilings, mountain car", ours, "NumPy over Gymnasium", theirs, 100)

    text = """domain Field const side = 1.0 class Dot { x, y: real = uniform(0, side) } object dots[2]: Dot
    action look {} horizon 1 features { memory(8) { for dot in Dot { dot.x: 1, dot.y: 1 } } }"""
    sizes, costs = [], []
    for side, episodes in ((8, 20_000), (15.2, 200_000)):
        task = oomdp.compile(text).task(side=side)
        values = oomdp.learn(task, method="scratch", learner="q", episodes=episodes, seed=0).policy.values
        q_function, states = values.q_function(task), np.array([task.reset(seed).array for seed in range(20_000)])
        q_rows = np.zeros((len(states), 2))
        assert q_function(address(states), 0, address(q_rows)) == 0
        sizes.append(len(values.q))
        costs.append(
            1e6
            / best_rate(lambda r=q_function, s=states, o=q_rows: call_on_rows(r.function, r.context, s, o), len(states))
        )
    shown = [f"{cost:.2f} µs at {size:,}" for cost, size in zip(costs, sizes, strict=True)]
    row("memory look-up, ten times the exemplars", shown[1], shown[0], costs[0] / costs[1], 1 / 3)


def two_cores():
    os.sched_setaffinity(0, CORES[:2])
    seconds = {1: [], 2: []}
    for jobs in (1, 2) * 3:
        started = time.perf_counter()
        oomdp.run_experiment(oomdp.load("maze"), methods=["scratch", "opt"], trials=20, jobs=jobs)
        seconds[jobs].append(time.perf_counter() - started)
    one, two = min(seconds[1]), min(seconds[2])
    row("20 trials on two cores, maze", f"{two:.2f} s", f"one core: {one:.2f} s", one / two, 1.8)
    os.sched_setaffinity(0, CORES[-1:])


def growth():
    """The ratio is ten times the small job's cost over the large one's, without what an empty job costs."""
    counter = "domain C const n = 1 class S { x, y: int[0..n] = 0 } object s: S reward -1 goal s.x + s.y == 2 * n "
    counter += "action a { s.x = min(n, s.x + choose(0..1)) } action b { s.y = min(n, s.y + choose(0..1)) }"
    lamps = "domain L const n = 1 class Lamp { on: bool = false } object lamps[n]: Lamp horizon 20 "
    lamps += "action flip { for l in Lamp { l.on = bernoulli(0.5) } } reward count(l for l in Lamp if l.on)"
    programs = {
        "objects": (
            f"o.learn(o.compile({lamps!r}).task(n=N), method='scratch', episodes=5000, seed=0)",
            2,
            1000,
            10_000,
        ),
        "states": (f"o.solve(o.compile({counter!r}).task(n=N)).goal_chance", 2, 670, 2121),
        "episodes": ("o.learn(o.load('taxi').task(), method='scratch', episodes=N, seed=0)", 1, 2_000_000, 20_000_000),
    }
    for name, (program, *sizes) in programs.items():
        lines = [f"import oomdp_lang as o; N = {size}; {program}" for size in sizes]
        empty, small, large = np.median(
            [[process(sys.executable, "-c", line)[1:] for line in lines] for _ in range(3)], axis=0
        )
        for position, (what, unit) in enumerate((("time", "s"), ("memory", "MiB"))):
            ours, before = (large - empty)[position], (small - empty)[position]
            if unit == "s" or before >= 1:  # Peaks vary by a MiB.
                shown = f"{ours:,.{2 - position}f} {unit}", f"a tenth: {before:,.{2 - position}f} {unit}"
                row(f"ten times the {name}, {what}", *shown, 10 * before / ours, 10 / 11)


GROUPS = {
    f.__name__: f
    for f in (
        q_learning,
        transfer,
        features,
        environments,
        imported,
        python_api,
        starting,
        first_run,
        two_cores,
        growth,
        export,
    )
}


def main(description, groups, peers):
    """Measures the groups that the command line names, or all."""
    global settings, scratch
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(groups))
    parser.add_argument("--peers", type=Path, default=Path(__file__).with_name(".venv"))
    settings = parser.parse_args()
    if not (settings.peers / "bin" / "python").exists():
        venv.create(settings.peers, with_pip=True)
    subprocess.run([settings.peers / "bin" / "pip", "install", "--quiet", *peers], check=True, capture_output=True)
    compileall.compile_dir(Path(oomdp.__file__).parent, quiet=1)  # As pip did for the peers.
    os.sched_setaffinity(0, CORES[-1:])
    print("| work | oomdp-lang | beside | ratio | target |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for group in settings.groups or groups:
            groups[group]()
    print(*last_lines, sep="\n")


if __name__ == "__main__":
    main(__doc__, GROUPS, PEERS)

"""Runs the experiments behind docs/auto.md, and prints their tables.

python benchmarks/auto.py [transfer | alone | random | features] ... [--trials N] [--tasks N] [--rows TEXT]
"""

import argparse
import re
import sys
from functools import cache
from pathlib import Path

import numpy as np

import oomdp_lang as oomdp
from oomdp_lang.experiment.methods import share_of

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from random_tasks import KINDS, loss_of, random_task

ROWS = {
    "puddles ← 2": ("puddles", "from_two", 1),
    "puddles ← 1": ("puddles", "from_one", 1),
    "switches ← 2": ("switches", "from_two", 1),
    "switches ← 1": ("switches", "from_one", 1),
    "office C ← A": ("office", "c_from_a", 1),
    "office C ← A, B": ("office", "c_from_a_b", 1),
    "office F ← D, E": ("office", "f_from_d_e", 1),
    "office G ← A": ("office", "g_from_a", 1),
    "maze ← A, B": ("maze", "from_a_b", 2),
    "trading ← 4": ("trading", "from_four", 10),
    "trading ← 2": ("trading", "from_two", 10),
    "coins ← 2": ("coins", "from_two", 1),
    "lift ← 1": ("lift", "from_one", 1),
    "fires ← 4": ("fires", "from_four", 1),
    "kitchen ← 1": ("kitchen", "from_one", 1),
    "ferry ← 2": ("ferry", "from_two", 1),
    "greenhouse ← 2": ("greenhouse", "from_two", 4),
    "rover ← 2": ("rover", "from_two", 2),
    "sheepdog ← 2": ("sheepdog", "from_two", 4),
}
"""The domain, its experiment, and by how much the trials are divided, since large rows are slow."""
FEATURE_ROWS = {
    "lander": ("lander", "medium", 3000, 945, 5),
    "wheels": ("wheels", "one", 500, 437, 7),
    "fuel": ("fuel", "close", 5000, 84, 20),
}
"""The domain, its source, the episodes, the best return that any run has kept up, and the divisor of the trials."""
SOURCES = ("Q-learned", "half-trained", "solved", "opposite")
ALONE = ("cliff_walking", "taxi", "rainy_taxi", "frozen_lake", "gambler", "blackjack", "tireworld", "sysadmin", "hanoi")
SEED = 40_000
"""No setting of `auto` was chosen on seeds from here on."""

load = cache(oomdp.load)


def line(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells):
    line(*cells)
    line(*["---"] * len(cells))


def figure(number):
    return f"{float(f'{number:.3g}'):,.10g}"


@cache
def task_of(name, task=None, is_opposite=False):
    if not is_opposite:
        return load(name).task(task)
    text = load(name).program.sources[0].text
    return oomdp.compile(re.sub(r"\breward ([^;}\n#]+)", r"reward -(\1)", text)).task(task)


@cache
def solved(task):
    return oomdp.solve(task).policy


@cache
def best_return(task):
    return oomdp.solve(task, task.horizon, discount=1).value


def run(task, sources, method, episodes, seed, parameters):
    """`auto` gets no parameters. The others get those of the experiment."""
    own = {} if method == "auto" else share_of(task, method, None, parameters)[1]
    return oomdp.learn(task, sources, method, episodes, seed, **own)


@cache
def source_of(name, task, kind, episodes, trial, parameters=()):
    """Every other Q-learned source has the experiment's parameters, and the rest the defaults."""
    task = task_of(name, task, kind == "opposite")
    if kind in ("solved", "opposite") and not task.model.features:
        return solved(task)
    episodes = episodes if kind in ("Q-learned", "by auto") else episodes // 8
    method = "auto" if kind == "by auto" else "scratch"
    return run(task, (), method, episodes, 2 * SEED + trial, dict(parameters) if trial % 2 else {}).policy


@cache
def regrets(row, method, kind, trials):
    name, experiment, _ = ROWS[row]
    request, found = load(name).experiments[experiment], []
    target, episodes, parameters = task_of(name, request.target), request.episodes or 1000, request.parameters
    for trial in range(trials):
        sources = [
            source_of(name, source.name, kind, source.episodes or episodes, trial, tuple(parameters.items()))
            for source in (request.sources if kind else ())
        ]
        found.append(
            (best_return(target) - run(target, sources, method, episodes, SEED + trial, parameters).returns).sum()
        )
    return np.array(found)


def transfer():
    """Each cell: the ratio of mean regrets to `auto` alone, that of the worst trial, and the ratio to `opt`."""
    heading("target ← source", "`auto` alone", *SOURCES)
    table = []
    for row in (row for row in ROWS if re.search(arguments.rows, row)):
        trials = max(1, arguments.trials // ROWS[row][2])
        alone, ratios = regrets(row, "auto", None, trials).mean(), []
        for kind in SOURCES:
            own, opt = (regrets(row, method, kind, trials) for method in ("auto", "opt"))
            ratios.append((own.mean() / alone, own.max() / alone, own.mean() / opt.mean()))
        line(row, figure(alone / 1000), *("{:.2f} ({:.1f}), {:.3f}".format(*cell) for cell in ratios))
        table.append(ratios)
    line("geometric mean", "", *(f"{own:.2f}, {opt:.3f}" for own, _, opt in np.exp(np.log(table).mean(axis=0))))


def alone():
    """The regret, and what the final policy loses of the optimal value."""
    heading("task", "regret: `scratch`", "`auto`", "final loss: `scratch`", "`auto`")
    for name in ALONE:
        task, found = task_of(name), []
        graph = oomdp.explore(task)
        value = oomdp.solve(graph).value
        for method in ("scratch", "auto"):
            runs = [oomdp.learn(task, method=method, seed=SEED + trial) for trial in range(arguments.trials)]
            losses = [round(value - oomdp.evaluate(run.policy, graph).value, 4) + 0 for run in runs]
            found.append([np.mean([(best_return(task) - run.returns).sum() for run in runs]), np.mean(losses)])
        line(name, *map(figure, np.ravel(found, order="F")))


def random():
    heading("kind", "`scratch`", "`auto`")
    for kind in KINDS:
        losses = []
        for seed in range(SEED, SEED + arguments.tasks):
            made = random_task(kind, seed)
            policies = (oomdp.learn(made.task, method=method, seed=seed).policy for method in ("scratch", "auto"))
            losses.append([loss_of(policy, made) for policy in policies])
        line(kind, *(f"{mean:.1%}" for mean in np.mean(losses, axis=0)))


def features():
    """Each cell: the ratio of mean regrets to `auto` alone, and that of the worst trial."""
    kinds = ("by auto", "Q-learned", "half-trained", "opposite")
    heading("target", "`auto` alone", *kinds)
    for row, (name, source, episodes, best, divisor) in FEATURE_ROWS.items():
        found = []
        for kind in (None, *kinds):
            sources = [source_of(name, source, kind, episodes, 0)] if kind else []
            seeds = range(SEED, SEED + -(-arguments.trials // divisor))
            found.append([(best - run(task_of(name), sources, "auto", episodes, s, {}).returns).sum() for s in seeds])
        ratios = np.array(found[1:]) / np.mean(found[0])
        line(row, figure(np.mean(found[0]) / 1000), *(f"{each.mean():.2f} ({each.max():.1f})" for each in ratios))


PARTS = {"transfer": transfer, "alone": alone, "random": random, "features": features}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--tasks", type=int, default=100, help="random tasks of each kind")
    parser.add_argument("--rows", default="", help="a pattern that picks transfer rows")
    arguments = parser.parse_args()
    for part in arguments.parts or PARTS:
        print(f"\n## {part}\n")
        PARTS[part]()

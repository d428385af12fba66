"""Runs the experiments behind docs/claims.md and docs/auto.md, and prints their tables.

python benchmarks/claims.py [reference | auto | greedy | scaled | slippery | new] ...
"""

import sys

import numpy as np

import oomdp_lang as oomdp
from oomdp_lang.experiment.statistics import estimate

ROWS = {
    "puddles ← 2": ("puddles", "from_two", 50),
    "puddles ← 1": ("puddles", "from_one", 50),
    "switches ← 2": ("switches", "from_two", 50),
    "switches ← 1": ("switches", "from_one", 50),
    "office C ← A": ("office", "c_from_a", 50),
    "office C ← A, B": ("office", "c_from_a_b", 50),
    "office F ← D, E": ("office", "f_from_d_e", 50),
    "office G ← A": ("office", "g_from_a", 50),
    "maze ← A, B": ("maze", "from_a_b", 20),
    "trading ← 4": ("trading", "from_four", 10),
    "trading ← 2": ("trading", "from_two", 10),
}
NEW_ROWS = {name: (name, "", 30) for name in ("coins", "lift", "fires", "kitchen")}
SEED = 2027
"""No constant of `auto` was chosen on this seed."""


def run(row, methods, scale=1, **overrides):
    name, experiment, trials = row
    domain = oomdp.load(name)
    if scale != 1:
        overrides["reward"] = f"{scale} * ({domain.task().model.reward.span.text})"
    return oomdp.run_experiment(domain, experiment, methods=methods, trials=trials, seed=SEED, overrides=overrides)


def regrets(own, unit):
    return (own.returns.shape[1] * own.optimum - own.returns.sum(axis=1)) / unit


def unit_of(row):
    return 1e6 if row[0] == "trading" else 1e3


def line(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def reference():
    methods = ["scratch", "opt", "opt_one", "prql", "sso"]
    line("target ← source", *methods)
    line(*["---"] * 6)
    for label, row in ROWS.items():
        line(label, *(estimate(regrets(own, unit_of(row))) for own in run(row, methods).methods.values()))


def geometric_mean(pairs):
    """Of the ratios of mean regrets, with a 95% interval from resampling the trials."""
    generator = np.random.default_rng(0)

    def resampled(sample):
        return generator.choice(sample, (2000, len(sample))).mean(axis=1)

    low, high = np.quantile(np.mean([np.log(resampled(a) / resampled(b)) for a, b in pairs], axis=0), [0.025, 0.975])
    mean = np.mean([np.log(a.mean() / b.mean()) for a, b in pairs])
    return f"{np.exp(mean):.2f} ({np.exp(low):.2f} to {np.exp(high):.2f})"


def compare(rows, methods=("opt", "auto_alone", "auto"), scale=1, **overrides):
    line("target ← source", *methods, "auto / alone", *(f"final: {method}" for method in methods))
    line(*["---"] * (2 * len(methods) + 2))
    found = {}
    for label, row in rows.items():
        results = run(row, methods, scale, **overrides).methods
        each = found[label] = [regrets(own, unit_of(row) * scale) for own in results.values()]
        finals = (estimate((own.optimum - own.late) / scale) for own in results.values())
        line(label, *map(estimate, each), f"{each[-1].mean() / each[-2].mean():.2f}", *finals)
    if len(methods) == 3:
        without_maze = [(each[2], each[0]) for label, each in found.items() if not label.startswith("maze")]
        print(f"auto / {methods[0]}, without the maze: {geometric_mean(without_maze)}")
    print(f"auto / auto_alone: {geometric_mean([(each[-1], each[-2]) for each in found.values()])}\n", flush=True)


def greedy():
    """What the final greedy policy loses an episode, evaluated exactly."""
    line("target ← source", "scratch", "auto_alone", "auto")
    line(*["---"] * 4)
    for label, (name, experiment, trials) in ROWS.items():
        domain = oomdp.load(name)
        request, losses = domain.experiments[experiment], []
        target, episodes = domain.task(request.target), request.episodes or 1000
        graph = oomdp.explore(target)
        best = oomdp.solve(graph, target.horizon, discount=1).value
        for trial in range(trials // 2):
            seeds = iter(np.random.SeedSequence([SEED, trial]).spawn(9))
            sources = [
                oomdp.learn(domain.task(source.name), episodes=source.episodes or episodes, seed=next(seeds)).policy
                for source in request.sources
            ]
            runs = [
                oomdp.learn(target, (), "scratch", episodes, next(seeds), **request.parameters),
                *(oomdp.learn(target, given, "auto", episodes, next(seeds)) for given in ((), sources)),
            ]
            losses.append([best - oomdp.evaluate(r.policy, graph, target.horizon, discount=1).value for r in runs])
        line(label, *map(estimate, np.round(losses, 6).T))


def scaled():
    for scale in (100, 0.01):
        print(f"rewards × {scale}")
        compare(ROWS, ("auto_alone", "auto"), scale)


PARTS = {
    "reference": reference,
    "auto": lambda: compare(ROWS),
    "greedy": greedy,
    "scaled": scaled,
    "slippery": lambda: compare({k: row for k, row in ROWS.items() if row[0] in ("switches", "office")}, slip=0.2),
    "new": lambda: compare(NEW_ROWS, ("scratch", "auto_alone", "auto")),
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        print(f"\n## {part}\n")
        PARTS[part]()

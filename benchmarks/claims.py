"""Runs the experiments behind docs/claims.md and docs/auto.md, and prints their tables.

python benchmarks/claims.py [reference | auto | greedy | scaled | slippery | tuned | new | continuous] ...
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
TUNED_ROWS = {name: (name, "", 30) for name in ("coins", "lift", "fires", "kitchen")}
NEW_ROWS = {name: (name, "", 30) for name in ("ferry", "greenhouse", "rover", "sheepdog")}
"""These were written after the rules of `auto` on tables were fixed."""
CONTINUOUS_ROWS = {
    "lander, two thrusts": ("lander", "thrusts", 40),
    "lander, moved pad": ("lander", "pad", 40),
    "wheels": ("wheels", "", 40),
    "fuel": ("fuel", "", 8),
}
SEED, CONTINUOUS_SEED = 2027, 2029
"""No constant of `auto` was chosen on the rows that these seed."""


def run(row, methods, scale=1, seed=SEED, **overrides):
    name, experiment, trials = row
    domain = oomdp.load(name)
    if scale != 1:
        overrides["reward"] = f"{scale} * ({domain.task().model.reward.span.text})"
    return oomdp.run_experiment(domain, experiment, methods=methods, trials=trials, seed=seed, overrides=overrides)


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


def greedy(rows):
    """What the final greedy policy loses an episode, evaluated exactly."""
    line("target ← source", "scratch", "auto_alone", "auto")
    line(*["---"] * 4)
    for label, (name, experiment, trials) in rows.items():
        domain = oomdp.load(name)
        request, losses = domain.experiments[experiment or next(iter(domain.experiments))], []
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


def continuous():
    """No optimum is known, so regret is from the best final return of any trial, and again from 1% above that."""
    line("target", "best", "total: auto_alone", "auto", "regret: auto_alone", "auto", "ratio", "final: alone", "auto")
    line(*["---"] * 9)
    pairs = {1: [], 1.01: []}
    for label, row in CONTINUOUS_ROWS.items():
        results = run(row, ("auto_alone", "auto"), seed=CONTINUOUS_SEED).methods.values()
        best, totals = max(own.late.max() for own in results), [own.returns.sum(axis=1) / 1e6 for own in results]
        episodes = next(iter(results)).returns.shape[1]
        for factor, found in pairs.items():
            found.append([factor * best * episodes / 1e6 - total for total in reversed(totals)])
        ours, alone = pairs[1][-1]
        figures = map(estimate, (*totals, alone, ours))
        line(label, f"{best:.4g}", *figures, f"{ours.mean() / alone.mean():.2f}", *(estimate(o.late) for o in results))
    for factor, found in pairs.items():
        print(f"auto / auto_alone, from {factor} × the best: {geometric_mean(found)}")


def scaled():
    for scale in (100, 0.01):
        print(f"rewards × {scale}")
        compare(ROWS, ("auto_alone", "auto"), scale)


PARTS = {
    "reference": reference,
    "auto": lambda: compare(ROWS),
    "greedy": lambda: greedy(ROWS | NEW_ROWS),
    "scaled": scaled,
    "slippery": lambda: compare(ROWS, slip=0.2),
    "tuned": lambda: compare(TUNED_ROWS, ("auto_alone", "auto")),
    "new": lambda: compare(NEW_ROWS, ("scratch", "auto_alone", "auto")),
    "continuous": continuous,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        print(f"\n## {part}\n")
        PARTS[part]()

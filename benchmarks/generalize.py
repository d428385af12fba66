"""`oomdp generalize` beside each domain's rule of thumb, on `large` and on four times its objects.

    python benchmarks/generalize.py [--seeds N] [ROW...]

Each policy is made by the command, in a process of its own on one core, and is then loaded from its file.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import oomdp_lang as oomdp
from oomdp_lang.statistics import estimate

HERE = Path(__file__).parent
ROWS = {f"towers{aim}": ("towers", {"aim": aim}) for aim in range(3)} | {name: (name, {}) for name in ("cabs", "ring")}
ROWS |= {path.stem: (str(path), {}) for path in [*sorted(HERE.glob("held_out/*")), *sorted(HERE.glob("tuned_on/*"))]}
FIRST_SEED, SECONDS = 200, 1.5


def made(file, overrides, seed, path):
    """The CPU seconds and the MB that the command takes."""
    flags = [word for name, value in overrides.items() for word in ("--set", f"{name}={value}")]
    words = [sys.executable, "-m", "oomdp_lang", "generalize", file, "--task", "large", *flags, "--seed", str(seed)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    child = subprocess.Popen(
        [*words, "--save", path], env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def paired(policy, rule, task, seed):
    """Both policies' returns from the same starts, for some seconds, and the share of goals of each."""
    pairs, started = [], time.process_time()
    while len(pairs) < 5 or (time.process_time() < started + SECONDS and len(pairs) < 1000):
        pairs.append(
            [oomdp.evaluate(each, task, episodes=1, seed=10_000 * seed + len(pairs)) for each in (policy, rule)]
        )
    return np.array([[(each.mean_return, each.goal_chance) for each in pair] for pair in pairs])


def cells(results):
    """With the ratio: ours over the rule's for rewards, and the rule's over ours for costs."""
    ours, rule = results[:, 0, 0], results[:, 1, 0]
    resampled = np.random.default_rng(0).integers(len(ours), size=(1000, len(ours)))
    ratios = (ours[resampled].mean(axis=1) / rule[resampled].mean(axis=1)) ** np.sign(rule.mean())
    ratio, (low, high) = (ours.mean() / rule.mean()) ** np.sign(rule.mean()), np.quantile(ratios, [0.025, 0.975])
    goals = f"{results[:, 0, 1].mean():.1%}" if results[:, 1, 1].any() else "no goal"
    return ratio, [str(estimate(ours)), str(estimate(rule)), f"{ratio:.3f} ({low:.3f} to {high:.3f})", goals]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("rows", nargs="*", default=list(ROWS))
    parser.add_argument("--seeds", type=int, default=2)
    asked, ratios = parser.parse_args(), []
    print("| task | generalized | rule | ratio | goals | worst seed | ratio at 4 × | goals | seconds | MB |")
    print("|---" * 10 + "|")
    for name in asked.rows:
        file, overrides = ROWS.get(name, (name, {}))
        domain, runs = oomdp.load(file), []
        large = domain.task("large", **overrides)
        longer = {"horizon": max(large.horizon, 4000)} if name == "cabs" else {}  # Its horizon does not grow with it.
        larger = domain.task("large", **overrides, **longer, n=4 * large.model.constants["n"].value)
        for seed in range(FIRST_SEED, FIRST_SEED + asked.seeds):
            with tempfile.TemporaryDirectory() as folder:
                costs = made(file, overrides, seed, path := Path(folder) / "general.policy")
                policy = oomdp.load_policy(path)
            runs.append((costs, *(paired(policy, domain.policy("by_hand"), task, seed) for task in (large, larger))))
        (ratio, own), (scaled, at_scale) = (cells(np.concatenate([run[column] for run in runs])) for column in (1, 2))
        worst, (seconds, memory) = min(cells(run[1])[0] for run in runs), np.max([run[0] for run in runs], axis=0)
        print(
            f"| {name} | {' | '.join([*own, f'{worst:.3f}', *at_scale[2:]])} | {seconds:.0f} | {memory:.0f} |",
            flush=True,
        )
        ratios.append((ratio, scaled))
    print("geometric means: {:.3f} on `large`, and {:.3f} at 4 ×".format(*np.exp(np.log(ratios).mean(axis=0))))


if __name__ == "__main__":
    main()

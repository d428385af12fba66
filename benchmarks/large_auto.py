"""Runs `auto` on the tasks that no table holds, each run in a process of its own, and prints the table of docs/auto.md.

python benchmarks/large_auto.py [--trials N] [--episodes N] [--rows TEXT] [--sources TASK ...]
"""

import argparse
import resource
import time
from multiprocessing import get_context

import numpy as np
from auto import SEED, heading, line

import oomdp_lang as oomdp
from oomdp_lang.statistics import estimate
from oomdp_lang.values.storage import find_policy, policy_bytes, policy_of_bytes

ROWS = {f"towers, aim {aim}": ("towers", {"aim": aim}) for aim in range(3)} | {
    "cabs": ("cabs", {}),
    "ring": ("ring", {}),
}
TEST_EPISODES = 200


def trial(row, source_names, episodes, seed):
    """The policy that it starts from, the saved one and the rule play the same test episodes."""
    name, overrides = ROWS[row]
    domain, first = oomdp.load(name), []
    task = domain.task("large", **overrides)
    sources = [oomdp.solve(domain.task(source, **overrides)).policy for source in source_names]
    run = oomdp.learn(task, sources, episodes=episodes, seed=seed, checkpoints=[1], at_checkpoint=first.append)
    seconds, megabytes = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    policies = find_policy("by_hand", task), first[0], policy_of_bytes(policy_bytes(run.policy), "saved")
    rule, start, saved = (oomdp.evaluate(p, episodes=TEST_EPISODES, seed=seed + 1000).returns for p in policies)
    returns = rule, start, saved - start, run.returns, run.returns[-max(1, episodes // 5) :], saved
    return returns, (run.extra_steps, run.steps.sum(), seconds, megabytes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--rows", default="")
    parser.add_argument("--sources", nargs="+", default=["small"])
    options = parser.parse_args()
    columns = "by_hand", "start", "saved − start", "all episodes", "last fifth", "saved"
    heading("task", *columns, "extra steps", "steps", "CPU s", "MB")
    with get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for row in (row for row in ROWS if options.rows in row):
            arguments = [(row, options.sources, options.episodes, SEED + number) for number in range(options.trials)]
            returns, costs = zip(*pool.starmap(trial, arguments, chunksize=1), strict=True)
            # The intervals are over runs. A single run has them over its episodes.
            samples = returns[0] if options.trials == 1 else np.array([list(map(np.mean, own)) for own in returns]).T
            means = (f"{cost:,.0f}" for cost in np.mean(costs, axis=0)[:3])
            line(row, *map(estimate, samples), *means, f"{np.max(costs, axis=0)[3]:,.0f}")


if __name__ == "__main__":
    main()

"""Imports each PPDDL problem in a folder, takes random steps, and solves those with a published chance of the goal.

    python benchmarks/ppddl.py FOLDER [--most-states N] [--only DOMAIN]

FOLDER has a subfolder for each PPDDL domain of the Quantitative Verification Benchmark Set (qcomp.org/benchmarks).
"""

import argparse
import random
import time
from pathlib import Path

import oomdp_lang as oomdp

PUBLISHED = {
    ("blocksworld", "p01"): (1_125, 1),
    ("elevators", "p01"): (909, 1),
    ("elevators", "p05"): (909, 1),
    ("elevators", "p10"): (14_796, 1),
    ("elevators", "p15"): (539_136, 1),
    ("exploding-blocksworld", "p01"): (81_693, 0.9),
    ("rectangle-tireworld", "p01"): (50, 1),
    ("rectangle-tireworld", "p06"): (242, 1),
    ("tireworld", "p01"): (8_670, 0.23328),
    ("tireworld", "p05"): (196_560, 1),
    ("tireworld", "p10"): (9_174_970, 1),
    ("tireworld", "p15"): (94_371_750, 0.936),
    ("triangle-tireworld", "p01"): (80, 1),
    ("zenotravel", "p01"): (462_400, 1),
}
"""States, and the best chance of the goal, by Hartmanns, Klauck, Parker, Quatmann and Ruijters (CC-BY 4.0)."""
STEPS = 100


def walk(task):
    """Takes random steps, and starts again where an episode ends."""
    generator, state = random.Random(0), task.reset(seed=0)
    for step in range(STEPS):
        state, _ = task.step(state, generator.choice(task.actions(state)), seed=step)
        state = task.reset(seed=step) if task.is_terminal(state) else state


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--most-states", type=int, default=10_000_000, help="solve none with more published states")
    parser.add_argument("--only", default="*", help="a pattern for the domains' folders")
    options = parser.parse_args()
    problems = [path for path in sorted(options.folder.glob(f"{options.only}/*.pddl")) if "domain" not in path.stem]
    print("| domain | problem | published states | states | published chance | chance | seconds |\n" + "|---" * 7 + "|")
    wrong = 0
    for path in problems:
        key = path.parent.name, path.stem.partition("-")[0]
        walk(task := oomdp.load(path).task())
        if key in PUBLISHED and PUBLISHED[key][0] <= options.most_states:
            (states, chance), start = PUBLISHED[key], time.process_time()
            solution = oomdp.solve(task, objective="goal_chance", max_states=options.most_states)
            figures = f"{states:,} | {len(solution.V):,} | {chance} | {solution.value:.6g}"
            print(f"| {' | '.join(key)} | {figures} | {time.process_time() - start:.1f} |", flush=True)
            wrong += abs(solution.value - chance) > 1e-6
    print(f"{len(problems)} problems imported and took {STEPS} steps each; {wrong} chances differ")
    raise SystemExit(bool(wrong) or not problems)


if __name__ == "__main__":
    main()

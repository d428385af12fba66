"""The online planner beside PROST, the optimum, the rules of thumb and JaxPlan. It prints docs/planning.md's tables.

    python benchmarks/planner.py prost|exact|large [--episodes N] [ROW...]
    python benchmarks/planner.py jaxplan --peers FOLDER [ROW...]

Budgets count CPU time here, on one core, so that other work on the machine takes nothing from them. FOLDER is the
virtual environment that `speed.py` makes.
"""

import argparse
import json
import os
import subprocess
import time
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from rddl_corpus import ARCHIVE

import oomdp_lang as oomdp
from oomdp_lang.codegen.common_numbers import synchronised_unit
from oomdp_lang.codegen.functions import emit_step
from oomdp_lang.native import abi
from oomdp_lang.runtime.compiled import Compiled
from oomdp_lang.search import budget
from oomdp_lang.statistics import estimate
from oomdp_lang.syntax.program import bundled_domains

SEED = 500
PROST = {
    "IPPC2011/SysAdmin": (478.6, 529.0, 29.7),
    "IPPC2011/GameOfLife": (189.1, 587.6, 19.2),
    "IPPC2014/Wildfire": (-28318.2, -21413.5, 2207.8),
    "IPPC2014/Tamarisk": (-1775.7, -1358.1, 72.6),
    "IPPC2011/Elevators": (-119.2, -64.7, 10.4),
    "IPPC2011/Traffic": (-323.8, -133.9, 13.5),
    "IPPC2011/SkillTeaching": (-643.8, -257.0, 81.7),
    "IPPC2011/CrossingTraffic": (-40.0, -23.1, 4.0),
    "IPPC2011/Navigation": (-40.0, -39.9, 0.2),
    "IPPC2011/CooperativeRecon": (0.0, 5.4, 0.2),
    "IPPC2014/TriangleTireworld": (-40.0, -40.0, 0.0),
    "IPPC2014/AcademicAdvising": (-200.0, -208.2, 0.3),
}
"""On instance 10: the better of no action and a random one, and PROST's mean and margin at 0.1 s a step."""


def chosen(names, asked):
    return [name for name in names if not asked.rows or any(row in name for row in asked.rows)]


def show(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def timed(planner, task, episodes):
    """The returns, and the mean time of a step as a share of its budget."""
    started = time.process_time()
    sample = oomdp.evaluate(planner, task, episodes=episodes, seed=SEED, jobs=1)
    return sample.returns, (time.process_time() - started) / episodes / sample.expected_steps / planner.budget.seconds


def score(mean, others, base):
    return max(0.0, mean - base) / (max(mean, *others) - base) if mean > base else 0.0


def prost(asked):
    scores, verdicts, shares = [], [], []
    for name in chosen(PROST, asked):
        base, theirs, margin = PROST[name]
        task = oomdp.load(ARCHIVE / "competitions" / name / "MDP" / "instance10.rddl").task()
        slow = oomdp.planner(task, seconds=0.1, seed=SEED)
        episodes = 3000 if "exact" in slow.guidance else asked.episodes
        runs = [timed(planner, task, episodes) for planner in (slow.with_budget(seconds=0.01), slow)]
        quick, full = (estimate(returns) for returns, _ in runs)
        gap, apart = full.mean - theirs, full.margin + margin
        verdicts.append("better" if gap > apart else "worse" if gap < -apart else "level")
        scores.append((score(quick.mean, [theirs], base), score(theirs, [quick.mean], base)))
        shares += [share for _, share in runs]
        show(name, f"{base:,}", f"{theirs:,} ± {margin:,}", quick, full, verdicts[-1], slow.guidance)
    print("mean score at 0.01 s: {:.2f}, and PROST's at 0.1 s: {:.2f}".format(*np.mean(scores, axis=0)))
    print({verdict: verdicts.count(verdict) for verdict in verdicts}, f"most of a budget used: {max(shares):.2f}")


def exact(asked):
    """A planner that has solved its task is scored exactly, and any other by sampling."""
    solved = 0
    for domain in map(oomdp.load, chosen(bundled_domains(), asked)):
        for task in map(domain.task, domain.tasks):
            try:
                best = oomdp.solve(task, max_states=500_000)
            except oomdp.OomdpError:
                continue
            planner = oomdp.planner(task, seconds=0.01, seed=SEED)
            if "exact" in planner.guidance:
                assert np.isclose(oomdp.evaluate(planner, best.graph).value, best.value)
                solved += 1
                continue
            generator = np.random.default_rng(SEED)
            chance = lambda state, task=task, generator=generator: task.action_space.sample(state, generator)  # noqa: E731
            ours, high, low = (
                oomdp.evaluate(policy, task, episodes=episodes, seed=SEED)
                for policy, episodes in ((planner, asked.episodes), (best.policy, 10_000), (chance, 100))
            )
            share, margin = (part / (high.value - low.value) for part in (ours.value - low.value, ours.value_margin))
            show(task, f"{best.states:,}", f"{share:.1%} ± {margin:.1%}", planner.guidance)
    print(f"{solved} tasks were solved beforehand, and played at the optimum")


def large(asked):
    """All three play from the same starts."""
    rows = {f"towers{aim}": ("towers", {"aim": aim}) for aim in range(3)} | {n: (n, {}) for n in ("cabs", "ring")}
    for name in chosen(rows, asked):
        domain = oomdp.load(rows[name][0])
        task = domain.task("large", **rows[name][1])
        code = Compiled(synchronised_unit(task.layout, "step", emit_step)[0], task.model)
        general = oomdp.generalize(task, seed=SEED)
        policies = domain.policy("by_hand"), general, oomdp.planner(task, [general], seconds=0.1, seed=SEED)
        rule, guide, ours = (
            np.array([total(policy, task, code, SEED + episode) for episode in range(asked.episodes)])
            for policy in policies
        )
        show(name, estimate(rule), estimate(guide), estimate(ours), estimate(ours - guide), estimate(ours - rule))


def total(policy, task, code, seed):
    """On common random numbers, so that two policies meet the same luck."""
    generator, state, earned = np.random.default_rng(seed), task.reset(seed), 0.0
    for step in range(task.horizon):
        if not task.is_terminal(state):
            action, words = policy(state, generator, steps_left=task.horizon - step), np.empty_like(state.array)
            code.run("step", state.words, action.index, words, list, task.horizon * seed + step)
            state, earned = oomdp.State(task, words.tobytes()), earned + code.context.view(np.float64)[abi.REWARD]
    return earned


def jaxplan(asked):
    """JaxPlan trains for as long as we prepare and play an episode, its compiling apart."""
    scores = []
    for name in chosen(sorted(path.name for path in (ARCHIVE / "competitions/IPPC2023").glob("[A-Z]*")), asked):
        task = oomdp.load(ARCHIVE / "competitions/IPPC2023" / name / "instance1.rddl").task()
        started = time.process_time()
        planner = oomdp.planner(task, seconds=0.01, seed=SEED)
        seconds = time.process_time() - started + 0.01 * task.horizon
        ours = estimate(timed(planner, task, asked.episodes)[0])
        words = [asked.peers / "bin/python", Path(__file__).with_name("jaxplan.py"), name, str(seconds)]
        found = json.loads(subprocess.run(words, check=True, capture_output=True).stdout.splitlines()[-1])
        base = max(np.mean(found.pop(kind)) for kind in ("noop", "random"))
        kind, theirs = max(
            ((kind, estimate(np.array(own))) for kind, own in found.items()), key=lambda each: each[1].mean
        )
        scores.append((score(ours.mean, [theirs.mean], base), score(theirs.mean, [ours.mean], base)))
        show(name, f"{base:,.1f}", f"{theirs} ({kind})", ours)
    print("mean score: {:.2f}, and JaxPlan's: {:.2f}".format(*np.mean(scores, axis=0)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("table", choices=["prost", "exact", "large", "jaxplan"])
    parser.add_argument("rows", nargs="*")
    parser.add_argument("--episodes", type=int, default=30)
    parser.add_argument("--peers", type=Path, default=Path(__file__).with_name(".venv"))
    budget.CLOCK = time.process_time
    arguments = parser.parse_intermixed_args()
    globals()[arguments.table](arguments)

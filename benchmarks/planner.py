"""The online planner beside PROST, the optimum, the rules of thumb and JaxPlan. It prints docs/planning.md's tables.

    python benchmarks/planner.py prost|exact|large|ring [--episodes N] [ROW...]
    python benchmarks/planner.py others [--instance N] [ROW...]
    python benchmarks/planner.py jaxplan [--peers FOLDER] [ROW...]
    python benchmarks/planner.py ppddl PROBLEM...

Budgets count CPU time here, on one core, so that other work on the machine takes nothing from them. FOLDER is the
virtual environment that `speed.py` makes; without it, JaxPlan's figures are those recorded here.
"""

import argparse
import json
import os
import subprocess
import time
from functools import cache
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from rddl_corpus import ARCHIVE

import oomdp_lang as oomdp
from oomdp_lang.codegen.common_numbers import synchronised_unit
from oomdp_lang.codegen.functions import emit_step
from oomdp_lang.learning.objectives import Proxy
from oomdp_lang.native import abi
from oomdp_lang.native.intrinsics import mix
from oomdp_lang.native.kernel import kernel
from oomdp_lang.runtime.compiled import Compiled
from oomdp_lang.search import budget
from oomdp_lang.search.guides import favourite, new_guide
from oomdp_lang.search.simulation import Model, advance, hash_of, paid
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
JAXPLAN = {
    "HVAC": (-1_118_313.3, -405_452.0, 0.0, "slp"),
    "MarsRover": (0.0, -2.0, 0.0, "slp"),
    "MountainCar": (0.0, 100.0, 0.0, "slp"),
    "PowerGen": (-73_726.9, -32_292.0, 12_592.0, "drp"),
    "RaceCar": (0.0, 0.5633, 0.0, "slp"),
    "RecSim": (7.5, 35.2, 3.7, "slp"),
    "Reservoir": (-35_594.8, -3.1, 6.6, "slp"),
    "UAV": (-9_132.1, -4_003.0, 0.0, "slp"),
}
"""On instance 1, as `--peers` measured them: the base, and the mean, margin and kind of JaxPlan's better policy."""
PAIRED_ROLLOUTS = 600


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


def others(asked):
    """Another instance at 0.01 s a step, beside the better of no action and a random one."""
    for name in chosen(PROST, asked):
        task = oomdp.load(ARCHIVE / "competitions" / name / "MDP" / f"instance{asked.instance}.rddl").task()
        planner, idle = oomdp.planner(task, seconds=0.01, seed=SEED), task.action_space.at(0)
        base = max(
            oomdp.evaluate(policy, task, episodes=100, seed=SEED, jobs=1).mean_return
            for policy in (lambda _, idle=idle: idle, chance_in(task))
        )
        returns, share = timed(planner, task, 3000 if "exact" in planner.guidance else asked.episodes)
        show(name, f"{base:,.1f}", estimate(returns), planner.guidance, f"{share:.2f}")


def ppddl(asked):
    """At 0.01 s a step."""
    for path in map(Path, asked.rows):
        planner = oomdp.planner(oomdp.load(path).task(), seconds=0.01, seed=SEED)
        sample = oomdp.evaluate(planner, episodes=asked.episodes, seed=SEED, jobs=1)
        show(path.parent.name, path.stem, f"{sample.goal_chance:.0%}", estimate(sample.returns), planner.guidance)


def chance_in(task):
    generator = np.random.default_rng(SEED)
    return lambda state: task.action_space.sample(state, generator)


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
            ours, high, low = (
                oomdp.evaluate(policy, task, episodes=episodes, seed=SEED)
                for policy, episodes in ((planner, asked.episodes), (best.policy, 10_000), (chance_in(task), 100))
            )
            share, margin = (part / (high.value - low.value) for part in (ours.value - low.value, ours.value_margin))
            show(task, f"{best.states:,}", f"{share:.1%} ± {margin:.1%}", planner.guidance)
    print(f"{solved} tasks were solved beforehand, and played at the optimum")


def large(asked):
    """All three play from the same starts."""
    rows = {f"towers{aim}": ("towers", {"aim": aim}) for aim in range(3)} | {"cabs": ("cabs", {})}
    for name in chosen(rows, asked):
        domain = oomdp.load(rows[name][0])
        task = domain.task("large", **rows[name][1])
        general = oomdp.generalize(task, seed=SEED)
        policies = domain.policy("by_hand"), general, oomdp.planner(task, [general], seconds=0.02, seed=SEED)
        rule, guide, ours = (
            np.array([played(policy, task, SEED + episode)[0] for episode in range(asked.episodes)])
            for policy in policies
        )
        show(name, estimate(rule), estimate(guide), estimate(ours), estimate(ours - guide), estimate(ours - rule))


@cache
def synchronised_step(task):
    return Compiled(synchronised_unit(task.layout, "step", emit_step)[0], task.model)


def played(policy, task, seed):
    """The return, and each state with its action. The random numbers are common, so two policies meet the same luck."""
    code, generator, state, earned, steps = (
        synchronised_step(task),
        np.random.default_rng(seed),
        task.reset(seed),
        0,
        [],
    )
    while len(steps) < task.horizon and not task.is_terminal(state):
        action, words = policy(state, generator, steps_left=task.horizon - len(steps)), np.empty_like(state.array)
        code.run("step", state.words, action.index, words, list, task.horizon * seed + len(steps))
        steps.append((state, action))
        state, earned = oomdp.State(task, words.tobytes()), earned + code.context.view(np.float64)[abi.REWARD]
    return earned, steps


def ring(asked):
    """Luck swamps a difference of returns here, so gains are also estimated from advantages."""
    domain = oomdp.load("ring")
    task, rule = domain.task("large"), domain.policy("by_hand")
    general = oomdp.generalize(task, seed=SEED)
    planner = oomdp.planner(task, [general], seconds=0.1, seed=SEED)
    seeds, model = range(SEED, SEED + asked.episodes), Model(task, SEED).paying(Proxy())
    ours, episodes = zip(*(played(planner, task, seed) for seed in seeds), strict=True)
    print(f"the planner earns {estimate(np.array(ours))}, guided by {planner.guidance}", flush=True)
    for name, policy in (("rule", rule), ("guide", general)):
        theirs, generator = np.array([played(policy, task, seed)[0] for seed in seeds]), np.random.default_rng(SEED)
        rollouts = PAIRED_ROLLOUTS if policy is rule else PAIRED_ROLLOUTS // 6  # The guide is slow.
        gains = [sum_of_advantages(model, policy.for_task(task), steps, rollouts, generator) for steps in episodes]
        show(name, estimate(theirs), estimate(np.array(ours) - theirs), estimate(np.array(gains)))
    for size in (5, 8, 11):
        small = domain.task("large", n=size, objective="finite", discount=1)
        show(size, f"{oomdp.solve(small).value:.2f}", f"{oomdp.evaluate(rule, small).value:.2f}")


def sum_of_advantages(model, policy, steps, rollouts, generator):
    """Its mean is the gain over that policy, by the performance difference lemma (Kakade and Langford, 2002)."""
    (guide, _held), simulator, task = new_guide(policy, model), model.simulator(), model.task
    scratch, total = np.zeros((4, task.layout.size), np.int64), 0.0
    for number, (state, action) in enumerate(steps):
        seeds = generator.integers(2**62, size=rollouts)
        total += advantage(guide, simulator, state.array.copy(), action.index, task.horizon - number, seeds, scratch)
    return total


@kernel
def advantage(guide, simulator, state, action, left, seeds, scratch):
    """The mean gain of one action over the guide's, if the guide acts from then on. No episode may end early."""
    total = 0.0
    for seed in seeds:
        ours, theirs = state, state
        for step in range(left):
            code, other, luck = hash_of(ours), hash_of(theirs), mix(seed + step)
            if step and code == other:  # From here on the two earn the same.
                break
            first = favourite(guide, simulator, ours, code, left - step, luck) if step else action
            status = advance(simulator, ours, first, luck, scratch[step % 2])
            total += paid(simulator.payoff, simulator.context, status, left - step)
            second = favourite(guide, simulator, theirs, other, left - step, luck)
            status = advance(simulator, theirs, second, luck, scratch[2 + step % 2])
            total -= paid(simulator.payoff, simulator.context, status, left - step)
            ours, theirs = scratch[step % 2], scratch[2 + step % 2]
    return total / len(seeds)


def jaxplan(asked):
    """JaxPlan trains for as long as we prepare and play an episode, its compiling apart."""
    scores = []
    for name in chosen(JAXPLAN, asked):
        task = oomdp.load(ARCHIVE / "competitions/IPPC2023" / name / "instance1.rddl").task()
        started = time.process_time()
        planner = oomdp.planner(task, seconds=0.01, seed=SEED)
        seconds = time.process_time() - started + 0.01 * task.horizon
        returns, share = timed(planner, task, asked.episodes)
        base, theirs, margin, kind = run_jaxplan(asked.peers, name, seconds) if asked.peers else JAXPLAN[name]
        scores.append((score(returns.mean(), [theirs], base), score(theirs, [returns.mean()], base)))
        show(name, f"{base:,.1f}", f"{theirs:,.6g} ± {margin:,.5g} ({kind})", estimate(returns), f"{share:.2f}")
    print("mean score: {:.2f}, and JaxPlan's: {:.2f}".format(*np.mean(scores, axis=0)))


def run_jaxplan(peers, name, seconds):
    words = [peers / "bin/python", Path(__file__).with_name("jaxplan.py"), name, str(seconds)]
    found = json.loads(subprocess.run(words, check=True, capture_output=True).stdout.splitlines()[-1])
    base = max(np.mean(found.pop(kind)) for kind in ("noop", "random"))
    kind = max(found, key=lambda kind: np.mean(found[kind]))
    theirs = estimate(np.array(found[kind]))
    return base, theirs.mean, theirs.margin, kind


def warm_up():
    """Compiles the kernels, which a first preparation would else have to pay for."""
    for name, task in (("ring", "small"), ("ring", "large"), ("pendulum", None)):
        oomdp.planner(oomdp.load(name).task(task), simulations=100, preparation=0.1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("table", choices=["prost", "others", "exact", "large", "ring", "jaxplan", "ppddl"])
    parser.add_argument("rows", nargs="*")
    parser.add_argument("--episodes", type=int, default=30)
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--instance", type=int, default=5)
    budget.CLOCK = time.process_time
    warm_up()
    arguments = parser.parse_intermixed_args()
    globals()[arguments.table](arguments)

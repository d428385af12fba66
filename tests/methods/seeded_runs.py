"""Hashes of seeded runs of each method on each store. Run this file to print them, and `--write` to record them."""

import hashlib
import json
import sys
from functools import cache
from pathlib import Path

import numpy as np

import oomdp_lang as oomdp

RECORDED = Path(__file__).with_name("seeded_runs.json")
STORES = {"table": "table", "tiles": "tiles(4)", "smooth_tiles": "smooth_tiles(4)", "memory": "memory(4)"}
ANY_LEARNER = ("scratch", "opt", "opt_one", "opt_unrestricted", "value")
RUNS = [(method, learner) for method in ANY_LEARNER for learner in ("q", "sarsa", "sarsa_lambda")]
RUNS += [("prql", "q"), ("sso", "q")]

_BALLS = """domain Balls const n = 3 class Ball { x: %s, heavy: bool = bernoulli(0.5) } object balls[n]: Ball
action push(b: Ball) requires b.x > 0 { b.x = clamp(b.x - %s, 0, 4); reward if b.heavy then -2 else -1 }
goal forall b in Ball: b.x < 1 horizon 30 %s"""


@cache
def _task_and_source(store):
    features = f"features {{ {STORES[store]} {{ for b in Ball {{ b.x: 1.5, b.heavy }} }} }}"
    parts = ("int[0..4] = choose(1..4)", "choose(0..1)", "")
    domain = oomdp.compile(
        _BALLS % (parts if store == "table" else ("real[0..4] = choose(1..4)", "choose(0..1)", features))
    )
    return domain.task(), oomdp.learn(domain.task(n=2), method="scratch", learner="q", episodes=60, seed=1).policy


def run_hash(store, method, learner):
    """Of the returns, the steps, the use of each option and the final Q-values, to nine digits."""
    task, source = _task_and_source(store)
    run = oomdp.learn(task, [source], method, 60, 2, learner=learner)
    q = [list(run.policy.q(task.reset(seed)).values()) for seed in range(10)]
    parts = run.returns, run.steps, *(use.steps for use in run.sources), *q
    return hashlib.sha256(" ".join(f"{x:.9g}" for part in parts for x in np.ravel(part)).encode()).hexdigest()[:12]


def hashes(store, runs=RUNS):
    """By method and learner."""
    return {f"{method} {learner}": run_hash(store, method, learner) for method, learner in runs}


if __name__ == "__main__":
    text = json.dumps({store: hashes(store) for store in STORES}, indent=1) + "\n"
    RECORDED.write_text(text, encoding="utf-8") if "--write" in sys.argv else print(text)

"""Runs the experiments behind the table of regrets in docs/claims.md, and prints it.

python benchmarks/claims.py [ROW]...     as in "office C ← A"; all rows by default
"""

import sys

import oomdp_lang as oomdp
from oomdp_lang.statistics import Estimate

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
METHODS = ("scratch", "opt", "opt_one", "prql", "sso")
SEED = 2027


def line(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def regrets(name, experiment, trials):
    """In thousands, but trading's in millions."""
    results = oomdp.run_experiment(oomdp.load(name), experiment, methods=METHODS, trials=trials, seed=SEED)
    unit = 1e6 if name == "trading" else 1e3
    return [Estimate(*(part / unit for part in own.measures["regret"])) for own in results.methods.values()]


if __name__ == "__main__":
    line("target ← source", *METHODS)
    line(*["---"] * (1 + len(METHODS)))
    for label in sys.argv[1:] or ROWS:
        line(label, *regrets(*ROWS[label]))

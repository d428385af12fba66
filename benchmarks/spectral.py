"""CPU time and peak memory of 50 proto-value functions for tasks of about 100,000 states, and of LSPI on one.

python benchmarks/spectral.py [room | line | cube | switches | lspi]
"""

import resource
import subprocess
import sys
import time

import numpy as np

import oomdp_lang as oomdp

LATTICE = """
domain Lattice
class Point {{ at[1..{dimensions}]: int[0..{last}] = 0 }}
action shift(axis: int[1..{dimensions}], up: bool) {{
  point.at[axis] = clamp(point.at[axis] + (if up then 1 else -1), 0, {last})
}}
object point: Point
"""
SHAPES = {"room": (2, 317), "line": (1, 100_000), "cube": (3, 47), "switches": (17, 2)}


def measure(name):
    if name == "lspi":
        task = oomdp.load("one_room").task(size=317, discount=0.999)
    else:
        task = oomdp.compile(LATTICE.format(dimensions=SHAPES[name][0], last=SHAPES[name][1] - 1)).task()
    started = time.process_time()
    found = oomdp.lspi(task, walks=0, basis_size=50) if name == "lspi" else oomdp.basis(task, 50)
    seconds, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    distinct = "" if name == "lspi" else f", {len(np.unique(found.eigenvalues.round(11)))} distinct eigenvalues"
    print(f"{name}: {found}{distinct}; {seconds:.1f} s, {peak:,.0f} MiB", flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(sys.argv[1])
    else:
        for name in (*SHAPES, "lspi"):
            subprocess.run([sys.executable, __file__, name], check=True)

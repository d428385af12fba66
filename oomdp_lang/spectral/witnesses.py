"""Where there is no state graph, random walks may still meet a state that proves a difference."""

import numpy as np

from oomdp_lang.model import ir
from oomdp_lang.native import abi
from oomdp_lang.runtime.compiled import address
from oomdp_lang.runtime.rows import call_on_rows
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task
from oomdp_lang.spectral.alignment import alignments
from oomdp_lang.spectral.differences import shown_choice, shown_state
from oomdp_lang.spectral.samples import walk, why_not_discrete

_WALKS, _LENGTH = 200, 200
_TRIED_CHOICES = 500


def witnesses(source: Task, target: Task) -> dict[str, str]:
    """The evidence for each situation that the walks prove. The tasks have the same objects."""
    samples = walk(target, _WALKS, _LENGTH, 0)
    alignment, found = next(alignments(walk(source, _WALKS, _LENGTH, 0), samples)), {}
    if alignment.is_redeclared.any():
        return {}
    rows, context = np.flatnonzero(alignment.words.admit(alignment.values)), source.simulator.new_context()
    status, states = np.full(len(samples), -1), alignment.values[rows]
    status[rows] = call_on_rows(source.simulator.address("status"), address(context), states, states.copy())
    if len(differing := np.flatnonzero((status >= 0) & (status != samples.status))):
        found["goal"] = f"the episode ends otherwise at {shown_state(samples, differing[0])}"
    # In a discrete task another outcome may as well be another link, and only the graph can say.
    if not why_not_discrete(target) or _has_chance(source) or _has_chance(target):
        return found
    taken = samples.taken
    running = np.flatnonzero(status[taken.owners] == abi.RUNNING)
    for choice in running[:: 1 + len(running) // _TRIED_CHOICES]:
        ends = taken.owners[choice], taken.successors.indices[taken.successors.indptr[choice]]
        state, following = (State(source, alignment.values[row].tobytes()) for row in ends)
        action = target.action_space.at(int(taken.actions[choice]))
        is_admitted = status[ends[1]] >= 0 and action in source.actions(state)
        if is_admitted and source.step(state, action)[0] != following:
            return found | {"dynamics": f"the outcome differs for {shown_choice(samples, choice)}"}
    return found


def _has_chance(task: Task) -> bool:
    nodes = ir.walk((task.model.actions, task.model.after))
    return any(isinstance(n, ir.Draw | ir.Random) or (isinstance(n, ir.Fold) and n.kind == "choose") for n in nodes)

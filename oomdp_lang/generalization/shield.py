"""Rules that forbid unsafe actions (a shield: Alshiekh et al., 2018), found by sequential covering (Quinlan, 1990).

An action is unsafe if the goal is sure before it and not after it. Such a risk can be too rare for simulated episodes
to show, and yet ruin a task with many objects. So it is ruled out, and not weighed.
"""

import numpy as np

from oomdp_lang.generalization.imitation import Factors, product_of
from oomdp_lang.methods.optima import with_rewards_of
from oomdp_lang.native import abi
from oomdp_lang.planning.solution import Solution, solve
from oomdp_lang.planning.structure import surely_reaching
from oomdp_lang.progress import Progress

PENALTY = 1e6
"""Of an unsafe action, in multiples of the task's largest value."""
_PRICE_OF_SAFETY = 0.15
_MOST_RULES, _LONGEST_RULE, _BEAM = 6, 4, 6


def safe_solution(best: Solution, progress: Progress) -> tuple[Solution, float] | None:
    """The optimum with a penalty on unsafe actions, and that penalty. None if no action is unsafe or safety is dear."""
    graph, mdp = best.graph, best.graph.mdp
    surely, keeps_sure = surely_reaching(mdp, graph.status == abi.GOAL)
    is_unsafe = surely.reached()[mdp.owners()] & ~keeps_sure
    if graph.horizon or not is_unsafe.any():
        return None
    penalty = PENALTY * (np.abs(best.V[np.isfinite(best.V)]).max(initial=0.0) or 1.0)
    graph = with_rewards_of(mdp._replace(rewards=np.asarray(mdp.rewards) - penalty * is_unsafe), graph)
    safe = solve(graph, best.horizon, discount=best.discount, objective=best.objective, progress=progress)
    return (safe, penalty) if best.value - safe.value <= _PRICE_OF_SAFETY * abs(best.value) else None


def shield(table: np.ndarray, losses: np.ndarray, costs: np.ndarray) -> list[Factors]:
    """Conjunctions that together hold for all unsafe actions, and for no safe one, or failing that for no best one.

    The table is by feature and action. A feature's gain is multiplied by its cost, which is 0 if it may not be used.
    The list is empty if no short one will do.
    """
    for is_spared in (np.isfinite(losses), losses == 0):
        rules, is_open = list[Factors](), np.isinf(losses)
        while is_open.any() and len(rules) < _MOST_RULES and (rule := _best_rule(table, is_open, is_spared, costs)):
            rules.append(rule)
            is_open &= product_of(table, rule) == 0
        if not is_open.any():
            return rules
    return []


def _best_rule(table: np.ndarray, is_open: np.ndarray, is_spared: np.ndarray, costs: np.ndarray) -> Factors:
    """A beam search by FOIL's gain, for the conjunction that covers the most open actions and no spared one."""
    beam: list[Factors] = [()]
    best, best_merit = beam[0], 0.0
    for _ in range(_LONGEST_RULE):
        gains: dict[Factors, float] = {}
        for rule in beam:
            covered = (product_of(table, rule) * np.stack([is_open, is_spared])).astype(np.float32)
            totals, held = covered.sum(axis=1, keepdims=True), covered @ table.T
            good, bad = np.hstack([held, totals - held])
            cost = np.tile(costs, 2) * np.prod(costs[[number for number, _ in rule]])

            def extended(index: int, rule: Factors = rule) -> Factors:
                return tuple(sorted([*rule, (int(index % len(table)), bool(index >= len(table)))]))

            merits = good * cost * (bad == 0)
            if merits.max() > best_merit:
                best, best_merit = extended(int(merits.argmax())), merits.max()
            prior = is_open.sum() / (is_open.sum() + is_spared.sum())
            gain = good * cost * np.log((good + 1e-9) / (good + bad + 1) / prior) * (bad > 0) * (bad < totals[1])
            gains |= {extended(index): gain[index] for index in np.argsort(-gain)[:_BEAM] if gain[index] > 0}
        beam = sorted(gains, key=lambda rule: -gains[rule])[:_BEAM]
    return best

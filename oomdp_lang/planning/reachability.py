"""The best chance of reaching the goal. The graph alone decides where it is 0 or 1 (Baier and Katoen, 10.6)."""

from functools import partial

import numpy as np

from oomdp_lang.native.coded import mapped
from oomdp_lang.native.kernel import scalar_kernel
from oomdp_lang.native.threads import in_parts, pool
from oomdp_lang.planning.column import Column, new_column, put
from oomdp_lang.planning.figures import Start
from oomdp_lang.planning.iteration import Effort, Guess, estimate_from_the_end
from oomdp_lang.planning.optimum import SURE_LOSS, Optimum, certified, no_shortfalls
from oomdp_lang.planning.quotient import Quotient
from oomdp_lang.planning.sparse_mdp import ROUNDOFF, SparseMdp, choices_of, entries_of, target_of
from oomdp_lang.planning.structure import attract, end_components, surely_reaching
from oomdp_lang.planning.topological import segments_of, settle
from oomdp_lang.progress import Progress

_ROUGH = 1e-3


def best_chance(
    mdp: SparseMdp, at_goal: np.ndarray, start: Start, progress: Progress, claimed: np.ndarray | None = None
) -> Optimum:
    """Its policy has no choice where the goal cannot be reached.

    To check that it has some claimed chances, it starts from those, and its errors give only a lower bound.
    """
    surely, is_safe = surely_reaching(mdp, at_goal, maybe := attract(mdp, at_goal))
    is_open = maybe.reached() & ~(is_sure := surely.reached())
    del maybe
    labels, inner = None, np.zeros(0, np.int32)
    if is_open.any() and not mdp.is_chain:  # A chain cannot stay among states that have a way to the goal.
        labels, inner = end_components(mdp, mdp.by_choice(is_open))

    def known() -> np.ndarray:
        return is_sure + 0.0 if claimed is None else np.where(is_open, claimed, is_sure)

    if is_open.any() and not len(inner) and (is_open != mdp.is_terminal()).all():  # It is its own quotient.
        del surely, is_safe, labels
        return _chances(mdp, known, claimed is not None, start, progress)
    best = Optimum(is_sure + 0.0, np.zeros(mdp.state_count), surely.via, no_shortfalls(len(is_safe)))
    del surely
    if is_open.any():
        # An open state has a way out of its end component, so staying there is never better.
        labels = np.arange(mdp.state_count, dtype=np.int32) if labels is None else labels
        quotient = Quotient(mdp.paying(0.0), labels, inner, False, is_open)
        labels, start = quotient.labels, start._replace(states=quotient.labels[start.states])
        merged = _chances(quotient.mdp, partial(quotient.merged, known), claimed is not None, start, progress)
        del quotient.mdp
        best.shortfalls[quotient.origins] = merged.shortfalls
        policy = np.where(is_open, quotient.policy(merged.policy), best.policy)
        best = Optimum(merged.values[labels], merged.errors[labels], policy, best.shortfalls)
    best.shortfalls[mdp.by_choice(is_sure) & ~is_safe] = SURE_LOSS
    return best


def _chances(mdp: SparseMdp, known: Guess, is_claimed: bool, start: Start, progress: Progress) -> Optimum:
    """For an MDP in which every policy ends. `known` makes the chances of its ends, perhaps with a claim for the rest.

    Near 1, doubles cannot tell risks apart, and sweeps crawl among the policies that seem to tie. So in a large MDP the
    likely states get their chance less 1 as their value, by potential-based shaping (Ng, Harada and Russell, 1999).
    """
    is_won = mdp.is_terminal() & (known() > 0.5)

    def guess() -> np.ndarray:
        return known() - is_won if is_claimed else estimate_from_the_end(shaped, 1.0)

    has_settled, segments = False, None
    if mdp.is_large:
        found = pool().submit(segments_of, mdp)
        shaped = mdp if is_claimed else _shaped(mdp, is_won)
        values, segments = guess(), found.result()
        if not is_claimed:
            settle(shaped, values, 1.0, progress, tolerance=_ROUGH, segments=segments)
            np.clip(values, 0, 1, out=values)
            values *= 1 - 10 * _ROUGH  # From above, dawdling would seem best.
        values += is_won
        potential = values > 0.5
        values -= potential
        shaped = _shaped(mdp, potential)
        # Risks that span hundreds of digits may not settle. Without shaping, such risks are simply 0.
        has_settled = settle(shaped, values, 1.0, progress, segments=segments, keeps_signs=True)
    if not has_settled:
        potential, shaped = is_won, _shaped(mdp, is_won)
    effort = Effort(progress, has_settled, segments=segments)
    best = certified(shaped, 1.0, start, (lambda: values) if has_settled else guess, effort, is_claimed)
    np.add(best.errors, ROUNDOFF, out=best.errors, where=potential & (best.values != 0))
    np.clip(np.add(best.values, potential, out=best.values), 0, 1, out=best.values)
    return best


def _shaped(mdp: SparseMdp, potential: np.ndarray) -> SparseMdp:
    """A choice's reward is the mean change of the potential, which is 0 or 1. Nothing in its sum cancels."""
    is_border, column = np.empty(len(potential), np.bool_), new_column(len(mdp.rewards))
    longest = max(in_parts(partial(_find_border, mdp, potential, is_border), len(potential)))
    if not _shape(mdp, potential, is_border, column):
        _shape(mdp, potential, is_border, column := column.decoded(0))
    rewards, share = column.array(0, len(mdp.rewards), mdp.is_large), 2 * mdp.rounding + ROUNDOFF * longest
    return mdp._replace(rewards=rewards, reward_errors=mapped(rewards, lambda items: share * np.abs(items)))


@scalar_kernel
def _find_border(mdp: SparseMdp, potential: np.ndarray, is_border: np.ndarray, first: int, end: int) -> int:
    """Marks the states from which a step may change the potential, and gives the most entries of a choice."""
    longest = 1
    for state in range(first, end):
        own, differs = potential[state], False
        for choice in choices_of(mdp, state):
            longest = max(longest, len(entries_of(mdp, choice)))
            for entry in entries_of(mdp, choice):
                differs |= potential[target_of(mdp, entry)] != own
        is_border[state] = differs
    return longest


@scalar_kernel
def _shape(mdp: SparseMdp, potential: np.ndarray, is_border: np.ndarray, rewards: Column) -> bool:
    """False if the codes run out. What is not written is 0, which is also the first code."""
    put(rewards, 0, 0.0)
    for state in range(len(potential)):
        if is_border[state]:
            for choice in choices_of(mdp, state):
                total = 0.0
                for entry in entries_of(mdp, choice):
                    total += mdp.probabilities[entry] * (potential[target_of(mdp, entry)] != potential[state])
                if not put(rewards, choice, -total if potential[state] and total else total):
                    return False
    return True

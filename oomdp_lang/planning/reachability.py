"""The best chance of reaching the goal. The graph alone decides where it is 0 or 1 (Baier and Katoen, 10.6)."""

from functools import partial

import numpy as np

from oomdp_lang.native.coded import mapped
from oomdp_lang.native.kernel import scalar_kernel
from oomdp_lang.planning.column import Column, new_column, put
from oomdp_lang.planning.figures import Start
from oomdp_lang.planning.iteration import Guess, Progress, estimate_from_the_end
from oomdp_lang.planning.optimum import SURE_LOSS, Optimum, certified, no_shortfalls
from oomdp_lang.planning.quotient import Quotient
from oomdp_lang.planning.sparse_mdp import ROUNDOFF, SparseMdp, choices_of, entries_of, target_of
from oomdp_lang.planning.structure import attract, end_components, surely_reaching
from oomdp_lang.planning.topological import settle

_ROUGH = 1e-3


def best_chance(
    mdp: SparseMdp, at_goal: np.ndarray, start: Start, progress: Progress, guess: np.ndarray | None = None
) -> Optimum:
    """Its policy has no choice where the goal cannot be reached."""
    surely, is_safe = surely_reaching(mdp, at_goal)
    is_sure = surely.reached()
    is_open = ~is_sure if is_sure.all() else attract(mdp, at_goal).reached() & ~is_sure
    labels, inner = None, np.zeros(0, np.int32)
    if is_open.any() and not mdp.is_chain:  # A chain cannot stay among states that have a way to the goal.
        labels, inner = end_components(mdp, mdp.by_choice(is_open))

    def known() -> np.ndarray:
        return is_sure + 0.0 if guess is None else np.where(is_open, guess, is_sure)

    if is_open.any() and not len(inner) and (is_open != mdp.is_terminal()).all():  # It is its own quotient.
        del surely, is_safe, labels
        return _chances(mdp, known, guess is not None, start, progress)
    best = Optimum(is_sure + 0.0, np.zeros(mdp.state_count), surely.via, no_shortfalls(len(is_safe)))
    del surely
    if is_open.any():
        # An open state has a way out of its end component, so staying there is never better.
        labels = np.arange(mdp.state_count, dtype=np.int32) if labels is None else labels
        quotient = Quotient(mdp.paying(0.0), labels, inner, False, is_open)
        labels, start = quotient.labels, start._replace(states=quotient.labels[start.states])
        merged = _chances(quotient.mdp, partial(quotient.merged, known), guess is not None, start, progress)
        del quotient.mdp
        best.shortfalls[quotient.origins] = merged.shortfalls
        policy = np.where(is_open, quotient.policy(merged.policy), best.policy)
        best = Optimum(merged.values[labels], merged.errors[labels], policy, best.shortfalls)
    best.shortfalls[mdp.by_choice(is_sure) & ~is_safe] = SURE_LOSS
    return best


def _chances(mdp: SparseMdp, known: Guess, is_guessed: bool, start: Start, progress: Progress) -> Optimum:
    """For an MDP in which every policy ends. `known` makes the chances of its ends, perhaps with a guess at the rest.

    Near 1, doubles cannot tell risks apart, and sweeps crawl among the policies that seem to tie. So in a large MDP the
    likely states get their chance less 1 as their value, by potential-based shaping (Ng, Harada and Russell, 1999).
    """
    is_won = mdp.is_terminal() & (known() > 0.5)

    def guess() -> np.ndarray:
        return known() - is_won if is_guessed else estimate_from_the_end(shaped, 1.0)

    potential, shaped, has_settled = is_won, _shaped(mdp, is_won), False
    if mdp.is_large:
        values = guess()
        if not is_guessed:
            settle(shaped, values, 1.0, progress, tolerance=_ROUGH)
            np.clip(values, 0, 1, out=values)
            values *= 1 - 10 * _ROUGH  # From above, dawdling would seem best.
        values += is_won
        potential = values > 0.5
        values -= potential
        shaped = _shaped(mdp, potential)
        # Risks that span hundreds of digits may not settle. Without shaping, such risks are simply 0.
        if not (has_settled := settle(shaped, values, 1.0, progress, keeps_signs=True)):
            potential, shaped = is_won, _shaped(mdp, is_won)
    best = certified(shaped, 1.0, start, progress, (lambda: values) if has_settled else guess, has_settled)
    best.errors[potential & (best.values != 0)] += ROUNDOFF
    np.clip(np.add(best.values, potential, out=best.values), 0, 1, out=best.values)
    return best


def _shaped(mdp: SparseMdp, potential: np.ndarray) -> SparseMdp:
    """A choice's reward is the mean change of the potential, which is 0 or 1. Nothing in its sum cancels."""
    column = new_column(len(mdp.rewards))
    if not (longest := _shape(mdp, potential, column)):
        longest = _shape(mdp, potential, column := column.decoded(0))
    rewards, share = column.array(0, len(mdp.rewards), mdp.is_large), 2 * mdp.rounding + ROUNDOFF * longest
    return mdp._replace(rewards=rewards, reward_errors=mapped(rewards, lambda items: share * np.abs(items)))


@scalar_kernel
def _shape(mdp: SparseMdp, potential: np.ndarray, rewards: Column) -> int:
    """Gives the most entries of a choice, or 0 if the codes run out."""
    longest = 1
    for state in range(len(potential)):
        for choice in choices_of(mdp, state):
            total = 0.0
            for entry in entries_of(mdp, choice):
                total += mdp.probabilities[entry] * (potential[target_of(mdp, entry)] != potential[state])
            if not put(rewards, choice, -total if potential[state] and total else total):
                return 0
            longest = max(longest, len(entries_of(mdp, choice)))
    return longest

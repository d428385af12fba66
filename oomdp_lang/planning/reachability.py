"""The best chance of reaching the goal. The graph alone decides where it is 0 or 1 (Baier and Katoen, 10.6)."""

import numpy as np

from oomdp_lang.native.kernel import scalar_kernel
from oomdp_lang.planning.figures import Start
from oomdp_lang.planning.iteration import Progress, first_estimate
from oomdp_lang.planning.optimum import Optimum, certified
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
    best = Optimum(is_sure + 0.0, np.zeros(mdp.state_count), surely.via, np.zeros(len(is_safe), np.float32))
    del surely
    if is_open.any():
        # An open state has a way out of its end component, so staying there is never better.
        quotient = Quotient(mdp.paying(0.0), *end_components(mdp, mdp.by_choice(is_open)), False, is_open)
        labels, chances = quotient.labels, np.zeros(quotient.mdp.state_count)
        chances[labels] = is_sure if guess is None else np.where(is_open, guess, is_sure)
        merged = _chances(
            quotient.mdp, chances, guess is not None, start._replace(states=labels[start.states]), progress
        )
        del quotient.mdp
        best.shortfalls[quotient.origins] = merged.shortfalls
        policy = np.where(is_open, quotient.policy(merged.policy), best.policy)
        best = Optimum(merged.values[labels], merged.errors[labels], policy, best.shortfalls)
    best.shortfalls[mdp.by_choice(is_sure) & ~is_safe] = np.inf
    return best


def _chances(mdp: SparseMdp, chances: np.ndarray, is_guessed: bool, start: Start, progress: Progress) -> Optimum:
    """For an MDP in which every policy ends, given the chances of its terminal states and perhaps a guess at the rest.

    Near 1, doubles cannot tell risks apart, and sweeps crawl among the policies that seem to tie. So in a large MDP the
    likely states get their chance less 1 as their value, by potential-based shaping (Ng, Harada and Russell, 1999).
    """
    is_end, errors = mdp.is_terminal(), np.zeros(len(mdp.rewards))
    mdp = mdp._replace(rewards=np.zeros(len(errors)), reward_errors=errors)
    potential = is_end & (chances > 0.5)
    _shape(mdp, potential, mdp.rewards)
    values = chances - potential if is_guessed else first_estimate(mdp, attract(mdp, is_end).order, 1.0)
    has_settled = False
    if mdp.is_large:
        if not is_guessed:
            chances = values.copy()
            settle(mdp, chances, 1.0, progress, tolerance=_ROUGH)
            chances = np.clip(chances, 0, 1) * (1 - 10 * _ROUGH) + potential  # From above, dawdling would seem best.
        likely = chances > 0.5
        chances -= likely
        _shape(mdp, likely, mdp.rewards)
        # Risks that span hundreds of digits may not settle. Without shaping, such risks are simply 0.
        has_settled = settle(mdp, chances, 1.0, progress)
        if has_settled:
            potential, values = likely, chances
    _shape(mdp, potential, mdp.rewards)
    best = certified(mdp, 1.0, start, progress, values, has_settled)
    errors = best.errors + ROUNDOFF * (potential & (best.values != 0))
    return best._replace(values=np.clip(best.values + potential, 0, 1), errors=errors)


@scalar_kernel
def _shape(mdp: SparseMdp, potential: np.ndarray, rewards: np.ndarray) -> None:
    """A choice's reward is the mean change of the potential, which is 0 or 1. Nothing in its sum cancels."""
    for state in range(len(potential)):
        for choice in choices_of(mdp, state):
            total = 0.0
            for entry in entries_of(mdp, choice):
                total += mdp.probabilities[entry] * (potential[target_of(mdp, entry)] != potential[state])
            rewards[choice] = -total if potential[state] and total else total
            mdp.reward_errors[choice] = total * (2 * mdp.rounding + ROUNDOFF * len(entries_of(mdp, choice)))

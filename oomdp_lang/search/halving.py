"""Chooses the root's action by sequential halving (Karnin, Koren and Somekh, 2013), on paired trials.

A guide's own action stays in to the end, and gives way only to a move that beats it beyond the noise.
Without chance, the best trial that ended its episode is followed until a better one is found (Bertsekas's fortified
rollout, 2020). Estimates that differ from step to step could otherwise lead in a circle.
"""

import math
from dataclasses import replace
from itertools import count, islice
from statistics import NormalDist

import numpy as np

from oomdp_lang.generalization.advice import Advisor
from oomdp_lang.native.kernel import Closure
from oomdp_lang.search.budget import Budget, Timer, clock
from oomdp_lang.search.detours import new_ways, try_detours
from oomdp_lang.search.guides import Guidance, Networks, new_guide
from oomdp_lang.search.options import ENDED, option_policy
from oomdp_lang.search.remainder import Remainder
from oomdp_lang.search.simulation import Model
from oomdp_lang.search.tree import Root, Tree, new_tree, rank_actions, run_trials, start_options
from oomdp_lang.values.policy import TaskPolicy

_ROLLOUT = 12
"""The depth at which a network's value takes over."""
_MOST_MOVES, _MOST_RANKED, _TRIALS_A_MOVE = 256, 12, 4
_RANKED_A_MOVE = 4
_DETOURS = 0.7
"""The share of the budget by which the local search on the best trial ends."""
_PATIENCE = 200
"""Under chance, a few returns of a node say less than a guide does."""
_FALSE_GAINS = 0.15
"""About the chance that noise alone lets one of the other moves beat the action of a policy that guides."""
_BLOCK, _MOST_TRIALS = 2**16, 2**22
"""In one call of a kernel, and in one round."""


class TreeSearch:
    """The search of one thread. A move is a ground action, and an object whose option goes on from there or -1."""

    def __init__(self, model: Model, guidance: Guidance, advisor: Advisor | None, budget: Budget) -> None:
        self._model, self._simulator, self._budget = model, model.simulator(), budget
        self._timer = Timer(budget.seconds)
        self._remainder = Remainder(model, self._simulator, budget) if model.has_few_outcomes else None
        self._guide, self._held = new_guide(guidance, model)
        self._most = _MOST_RANKED if isinstance(guidance, Networks) else _MOST_MOVES
        rollout = _ROLLOUT if isinstance(guidance, Networks) and guidance.scales.any() else model.depth
        self._is_guided = guidance is not None
        self._has_far_rivals = isinstance(guidance, TaskPolicy) and not model.is_deterministic
        options: tuple[Closure | None, np.ndarray] = (
            option_policy(advisor, model.task) if advisor else (None, np.zeros(0, np.int64))
        )
        self._option, self._objects = options
        patience = 0 if guidance is None else 1 if model.is_deterministic else _PATIENCE
        self._tree = new_tree(model, rollout, patience, self._option, self._timer.pace)
        self._ways, self._episode = new_ways(self._tree, self._objects), 0
        self._expected = b"", 0
        """The state that the best trial goes on from, and the steps left before the step there."""
        self._numbers = count(1)
        self.trials = budget.simulations or _TRIALS_A_MOVE * _MOST_RANKED
        """How many a decision is expected to have."""

    def decide(self, state: np.ndarray, steps_left: int, seed: int, started: float) -> tuple[int, dict[int, float]]:
        """A ground action, and the estimated value of each that was tried. The time counts from when it `started`."""
        if self._remainder and (exact := self._remainder.decide(state, steps_left, started)):
            return exact
        root, budget = Root(state, steps_left, next(self._numbers), seed), self._budget
        best, trail = self._tree.best, self._tree.trails[1]
        if self._model.is_deterministic:
            budget = self._improve_best_trial(root, started)
        action, values = self._halve(root, budget.rest(started), clock() if budget.seconds else 0.0)
        estimate, self._expected = values.get(action, -math.inf), (b"", 0)
        if best[1] and best[0] + 1e-9 * abs(best[0]) >= estimate:
            action = int(trail["action"][0])
            values[action], self._expected = float(best[0]), (self._model.successor(state, action), steps_left)
        return action, values

    def _improve_best_trial(self, root: Root, started: float) -> Budget:
        """Tries detours from the rest of the last decision's best trial, or else the guide's. Gives the budget left."""
        best, trail, (words, left), budget = self._tree.best, self._tree.trails[1], self._expected, self._budget
        length = int(best[1]) - 1 if root.state.tobytes() == words and left - root.steps_left in (0, 1) else 0
        # A caller that does not count the steps has more of them left than a trial that ran to the horizon.
        length *= left > root.steps_left or length + 1 < left
        trail[:length] = trail[1 : length + 1].copy()
        factors = self._model.payoff.discount ** np.arange(length)
        best[:] = trail["reward"][:length] @ factors if length else -math.inf, length
        self._timer.deadline = budget.deadline(started, _DETOURS)
        trials = int(_DETOURS * budget.simulations) if budget.simulations else _MOST_TRIALS
        if trials and not length:
            self._episode = root.search
            self._run(self._tree, root, self._moves(root, 1), 0, np.empty((1, 1)))
        if not best[1]:
            return budget
        arguments = self._tree, self._guide, self._simulator, root._replace(search=self._episode), self._ways
        try_detours(*arguments, np.array([root.scenarios]), trials - (not length))
        self._model.raise_fault(self._simulator)
        return replace(budget, simulations=max(0, budget.simulations - trials))

    def _halve(self, root: Root, budget: Budget, started: float) -> tuple[int, dict[int, float]]:
        is_certain, expected = self._model.is_deterministic, budget.simulations or self.trials
        moves = self._moves(root, min(self._most, max(2, expected // (1 if is_certain else _TRIALS_A_MOVE))))
        if len(moves) == 1:
            return int(moves[0, 0]), {}
        self._timer.deadline, returns = budget.deadline(started, 1.0), np.empty((1, len(moves)))
        trials = max(1, self._run(self._tree, root, moves, 0, returns))
        moves, returns, values = moves[:trials], returns[:, :trials], dict[int, float]()
        rounds = math.ceil(math.log2(len(moves)))
        # Networks put forward only moves that are nearly as good. Other rivals get Bonferroni's correction.
        caution = NormalDist().inv_cdf(1 - _FALSE_GAINS / max(1, len(moves) - 1)) if self._has_far_rivals else 1.0
        for number in range(1, rounds + 1):
            self._timer.deadline = budget.deadline(started, number / rounds)
            allowed = budget.simulations * number // rounds - trials if budget.simulations else _MOST_TRIALS
            returns, spent = self._more(root, moves, returns, min(allowed, _MOST_TRIALS))
            trials, means = trials + spent, returns.mean(axis=0)
            values |= {int(moves[place, 0]): float(means[place]) for place in np.argsort(means)}
            first = 0 if self._is_guided else int(means.argmax())
            others = (place for place in np.argsort(-means, kind="stable") if place != first)
            kept = [first, *islice(others, len(moves) // 2)]
            moves, returns = moves[kept], returns[:, kept]
        self.trials = trials
        return int(moves[winner(returns, is_certain, caution) if rounds else 0, 0]), values

    def guide_return(self, state: np.ndarray, seed: int) -> float:
        """That of one episode of the guide alone."""
        root, total = Root(state, self._model.task.horizon, next(self._numbers), seed), np.empty((1, 1))
        self._timer.deadline = math.inf
        self._run(self._tree._replace(rollout=self._model.depth), root, self._moves(root, 1), 0, total)
        return float(total[0, 0])

    def _moves(self, root: Root, wanted: int) -> np.ndarray:
        """The guide's action, then the options, then the other actions by rank. No two have the same outcomes."""
        remainder = self._remainder if wanted > 1 else None
        ranked = min(_MOST_MOVES, _RANKED_A_MOVE * wanted) if remainder else wanted
        actions = self._guide.listed[: rank_actions(self._tree, self._guide, self._simulator, root, ranked)]
        self._model.raise_fault(self._simulator)
        actions = remainder.distinct(root.state, actions, wanted) if remainder else actions
        moves = np.column_stack([actions, np.full_like(actions, ENDED)])
        if len(self._objects) and len(moves) > 1:
            options = np.column_stack([self._objects, self._objects])
            start_options(self._tree, self._simulator, root.state, options)
            moves = np.concatenate([moves[:1], options[options[:, 0] != ENDED], moves[1:]])[:wanted]
        return moves

    def _run(self, tree: Tree, root: Root, moves: np.ndarray, first: int, returns: np.ndarray) -> int:
        trials = run_trials(tree, self._guide, self._simulator, root, moves, first, returns)
        self._model.raise_fault(self._simulator)
        return trials

    def _more(self, root: Root, moves: np.ndarray, returns: np.ndarray, allowed: int) -> tuple[np.ndarray, int]:
        """The returns with as many more whole rows as the trials and the time allow, and the trials that it took."""
        parts, rows, trials = [returns], len(returns), 0
        while allowed - trials >= len(moves):
            block = np.empty((min(allowed - trials, _BLOCK) // len(moves), len(moves)))
            done = self._run(self._tree, root, moves, rows, block)
            parts.append(block[: done // len(moves)])
            rows, trials = rows + len(parts[-1]), trials + done
            if done < block.size:
                break
        return np.concatenate(parts), trials


def winner(returns: np.ndarray, is_certain: bool, caution: float = 1.0) -> int:
    """Of columns of paired returns: the first, unless another beats it by more than so many standard errors."""
    gains, rows = returns - returns[:, :1], len(returns)
    if rows < 4 and not is_certain:
        return 0
    errors = gains.std(axis=0, ddof=1) / math.sqrt(rows) * (1 + 4 / rows) if rows > 1 else 0.0
    bounds = gains.mean(axis=0) - caution * errors
    return int(np.argmax(bounds * (bounds > 1e-9 * np.abs(returns[:, 0]).mean())))

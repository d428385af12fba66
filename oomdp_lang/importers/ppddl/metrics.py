"""Chooses a problem's objective and rewards from its `:metric`, or from PPDDL's defaults if it has none.

A metric must be linear in the functions that actions add to, `total-time` and `goal-achieved`. Its change in a step is
then that step's reward, with the opposite sign under `minimize`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce

from oomdp_lang.importers.parsing import Node
from oomdp_lang.importers.ppddl.domain import COST, REWARD, Symbol
from oomdp_lang.importers.ppddl.formulas import ARITHMETIC, arithmetic_operands
from oomdp_lang.importers.ppddl.lists import expected, fraction, head, operands, plain, within_range, word
from oomdp_lang.importers.ppddl.problems import Problem

_ONE, _STEP, _GOAL = "1", "total-time", "goal-achieved"
Linear = dict[Symbol | str, Fraction]
"""The coefficients of functions, and of `_ONE`, `_STEP` and `_GOAL`."""


@dataclass(frozen=True)
class Metric:
    """What a task maximises."""

    objective: str
    weights: Linear
    reason: str
    offset: Fraction = Fraction(0)
    """What the metric is before the first step."""

    def weight(self, symbol: Symbol | str) -> int | float:
        """The reward for each unit that an action adds to a function."""
        return plain(self.weights.get(symbol, Fraction(0)))

    @property
    def reward(self) -> str:
        """The expression of the `reward` setting."""
        at_goal = plain(self.weights.get(_STEP, Fraction(0)) + self.weights.get(_GOAL, Fraction(0)))
        return f"if goal then {at_goal} else {self.weight(_STEP)}" if self.weight(_GOAL) else str(self.weight(_STEP))

    def notes(self) -> Iterator[str]:
        """What a user should know of it."""
        yield self.reason
        if self.offset:
            yield f"The value leaves out the {plain(self.offset)} at which the metric starts."


def read_metric(problem: Problem, has_chance: bool) -> Metric:
    """That of a problem, in a domain with or without probabilistic effects."""
    functions = problem.scope.domain.functions
    reward, cost, bonus = functions[REWARD], functions[COST], problem.sections.one(":goal-reward")
    if node := problem.sections.one(":metric"):
        direction, expression = operands(node, 2)
        if word(direction) not in ("minimize", "maximize"):
            expected(direction, "`minimize` or `maximize`", ("minimize", "maximize"))
        form, sign = _linear(expression, problem), 1 if word(direction) == "maximize" else -1
        subject = f"`{word(direction)} {expression.span.quoted.lower()[1:]}"
    elif bonus or reward.changed_at:
        node, form, sign, subject = problem.name, {reward: Fraction(1)}, 1, "PPDDL's default, `maximize (reward)`"
    else:
        return _default(problem, cost, has_chance)
    starts = (weight * problem.values.get((key, ()), 0) for key, weight in form.items() if isinstance(key, Symbol))
    offset = within_range(sum(starts, form.pop(_ONE, Fraction(0))), node)
    weights = _scaled(form, Fraction(sign))
    if set(weights) == {_GOAL} and weights[_GOAL] > 0:
        return Metric("goal_chance", weights, f"The objective is `goal_chance`, for {subject}.", offset)
    is_total = not problem.has_goal or reward in weights or _GOAL in weights
    if bonus:
        paid = _constant(_linear(operands(bonus, 1)[0], problem), bonus) * weights.get(reward, 0)
        weights[_GOAL] = within_range(weights.get(_GOAL, 0) + paid, bonus)
    signed = " Costs are negative rewards." if sign < 0 else ""
    if is_total:
        reason = f"The objective is the total reward (`discounted`, at discount 1), for {subject}."
        return Metric("discounted", weights, reason + signed, offset)
    reason = f"The objective is `goal_cost`, for {subject}: the best total among policies that surely reach the goal."
    risk = " Where none does, `solve` gives -inf and the best chance of the goal." if has_chance else ""
    return Metric("goal_cost", weights, reason + signed + risk, offset)


def _default(problem: Problem, cost: Symbol, has_chance: bool) -> Metric:
    if not problem.has_goal:
        problem.name.refuse("this problem has no `:goal`, no `:metric` and no rewards")
    if not has_chance:
        reason = (
            "The objective is `goal_cost`, at a reward of -1 a step: without a `:metric`, the shortest plan is best."
        )
        return Metric("goal_cost", {_STEP: Fraction(-1)}, reason)
    reason = "The objective is `goal_chance`, PPDDL's default without a `:metric`."
    if cost.changed_at:
        return Metric("goal_chance", {cost: Fraction(-1)}, f"{reason} Costs are negative rewards, for `goal_cost`.")
    return Metric("goal_chance", {_GOAL: Fraction(1)}, f"{reason} The goal pays 1.")


def _linear(node: Node, problem: Problem) -> Linear:
    if node.kind == "NUMBER":
        return {_ONE: fraction(node)}
    sign, functions = head(node) or word(node), problem.scope.domain.functions
    if sign in (_STEP, _GOAL, "goal-probability") and not (sign in functions and functions[sign].changed_at):
        operands(node, 0)
        return {_STEP if sign == _STEP else _GOAL: Fraction(1)}
    if head(node) in ARITHMETIC:
        parts = [_linear(part, problem) for part in arithmetic_operands(node)]
        return reduce(lambda left, right: _combined(node, left, right), parts if parts[1:] else [{}, *parts])
    if sign == "is-violated":
        expected(node, "a function")
    symbol, _ = ground = problem.ground(node)
    if symbol.changed_at or (sign in (REWARD, COST) and not symbol.sorts):
        return {symbol: Fraction(1)}
    return {_ONE: problem.values[ground]} if ground in problem.values else node.refuse("`:init` gives this no value")


def _combined(node: Node, left: Linear, right: Linear) -> Linear:
    if head(node) in "+-":
        right = _scaled(right, Fraction(1 if head(node) == "+" else -1))
        form = {key: left.get(key, Fraction(0)) + right.get(key, 0) for key in left | right}
    elif head(node) == "/":
        form = _scaled(left, 1 / (_constant(right, node) or node.refuse("this divides by zero")))
    else:
        left, right = (right, left) if set(left) <= {_ONE} else (left, right)
        form = _scaled(left, _constant(right, node))
    return {key: within_range(weight, node) for key, weight in form.items()}


def _scaled(form: Linear, factor: Fraction) -> Linear:
    return {key: weight * factor for key, weight in form.items() if weight * factor}


def _constant(form: Linear, node: Node) -> Fraction:
    if any(weight for key, weight in form.items() if key != _ONE):
        node.refuse("this is not linear in the costs and rewards, which is not supported")
    return form.get(_ONE, Fraction(0))

"""Compares the search for legal actions with brute force, on random programs whose actions take arrays.

For a long run, from the folder `tests`: `python -m hardening.joint_actions FIRST_SEED COUNT`.
"""

import random
import sys
import traceback
from collections import Counter
from contextlib import suppress
from itertools import product
from math import prod

from hardening.comparison import FORESEEN_FAULT, attempt, built, check_outcomes, some_objects, some_state
from hardening.formulas import COLORS, OPEN, ORDERS, Binder, Node, Where, binary, call, constant, variable, widened
from hardening.programs import Action, Parameter, Program
from hardening.reference import FAULT, Faulted, Run, TooMany, outcomes, values_of

import oomdp_lang as oomdp

MOST_CHOICES = 600


class JointProgram(Program):
    """Its actions have arrays and up to three scalars, and a `requires` that is mostly about those."""

    def __init__(self, random):
        self.arrays = {}
        super().__init__(random, 1)

    def count(self, type_):
        """The most values that an axis or a scalar can have."""
        return {"A": self.capacities.total(), "B": self.capacities["B"], "bool": 2}.get(type_, 3)

    def choices(self, parameter):
        cells = prod(map(self.count, parameter.axes))
        return len(parameter.values) ** cells if parameter.axes else self.count(parameter.type)

    def array(self):
        name = self.fresh("w")
        type_ = self.pick("bool", "bool", "bool", "int", "int", "Color", "bool" if self.has_turnover else "A")
        axes = self.pick(["A"], ["A"], ["B"], ["Color"], ["B", "B"], ["B", "Color"], ["A", "B"])
        values = {"bool": [False, True], "Color": COLORS, "int": [0, -1, 1, 2], "A": [None, *self.objects]}[type_]
        declared = {"int": "int[-1..2]", "A": "A?"}.get(type_, type_)
        self.arrays[name] = Parameter(name, type_, f"{name}[{', '.join(axes)}]: {declared}", None, values, (*axes,))
        return self.arrays[name] if self.choices(self.arrays[name]) <= MOST_CHOICES else self.array()

    def action(self, where, size):
        arrays = [self.array() for _ in range(self.pick(0, 1, 1, 1, 1, 2))]
        parameters = [*self.parameters(are_listed=True), *arrays]
        parameters += self.parameters(are_listed=True) if not arrays else []
        if prod(map(self.choices, parameters)) > MOST_CHOICES:
            return self.action(where, size)
        self.random.shuffle(parameters)
        names = {parameter.name: "array" if parameter.axes else parameter.type for parameter in parameters}
        requires = self.constraint(Where(names))
        for _ in range(self.pick(0, 0, 1, 2)):
            requires = binary(requires, self.pick("and", "and", "and", "or", "implies"), self.constraint(Where(names)))
        return Action(self.fresh("act"), parameters, requires, self.block(where._replace(names=names), 0))

    def cell(self, name, indexes):
        return Node(
            "argument", (name, self.arrays[name], indexes), f"{name}[{', '.join(index.text for index in indexes)}]"
        )

    def leaf(self, type_, where, varies=False):
        known = [name for name in where.names if name in self.arrays and self.arrays[name].type == type_]
        if not known or self.odds(3) or type_ == "A" and self.odds(2):
            return super().leaf(type_, where, varies)
        name = self.pick(*known)
        bound = {axis: [n for n, other in where.names.items() if other == axis] for axis in self.arrays[name].axes}
        if not all(bound.values()):
            return super().leaf(type_, where, varies)
        return self.cell(name, [variable(self.pick(*bound[axis])) for axis in self.arrays[name].axes])

    def constraint(self, where):
        """A count, a sum or a quantifier over the cells of an array, or else any condition."""
        known = [name for name in where.names if name in self.arrays]
        if not known or self.odds(8):
            return self.expr("bool", where, 1)
        name, binders = self.pick(*known), []
        type_, axes = self.arrays[name].type, self.arrays[name].axes
        for axis in axes:
            local, domain = (
                self.fresh("v"),
                constant(COLORS, axis) if axis == "Color" else Node("objects", (axis,), axis),
            )
            binders.append(Binder([local], domain, f"{local} in {axis}"))
            where = where._replace(names={**where.names, local: axis})
        cell = self.cell(name, [variable(binder.names[0]) for binder in binders])
        sign = self.pick(*ORDERS[4 * (type_ != "int") :])
        holds = cell if type_ == "bool" else binary(cell, sign, self.leaf(type_, where))
        if self.odds(2):
            holds = binary(holds, self.pick("and", "or", "implies", "=="), self.expr("bool", where, self.odds(2)))
        amount = Node("if", (holds, *(parts := [self.leaf("int", where), constant(0)])), "")
        amount = amount._replace(text=f"if {holds.text} then {parts[0].text} else 0", level=OPEN)
        amount = cell if type_ == "int" and not self.odds(3) else amount
        kind = self.pick("count", "count", "sum", "sum", "real", "forall", "exists", "distinct", "max")
        if kind == "real":
            amount = binary(widened(amount), self.pick("*", "-", "/"), constant(self.pick(0.1, -2.5, 1 / 3)))
        amount = call("abs", amount) if self.odds(6) else amount
        result = {"count": holds, "forall": holds, "exists": holds, "distinct": cell}.get(kind, amount)
        for depth, binder in enumerate(reversed(binders)):
            outer = self.pick("forall", "exists") if kind in ("forall", "exists", "distinct") else "sum"
            fold = outer if depth or kind == "real" else kind
            result = self.folded(fold, binder, result._replace(type="real" if kind == "real" else "int"))
        if kind in ("forall", "exists", "distinct"):
            return result
        outside = where._replace(names={n: t for n, t in where.names.items() if [n] not in [b.names for b in binders]})
        bound = self.pick(constant(0), constant(1), constant(2), self.leaf("int", outside))
        result = binary(result, self.pick("+", "-"), self.leaf("int", outside)) if self.odds(4) else result
        return binary(result, self.pick(*ORDERS), constant(self.pick(0.3, 0.2, -2.5)) if kind == "real" else bound)

    def folded(self, kind, binder, inner):
        if kind in ("forall", "exists"):
            return Node("fold", (kind, binder, None, inner, None), f"{kind} {binder.text}: {inner.text}", OPEN)
        if kind == "count":
            text = f"count({binder.names[0]} for {binder.text} if {inner.text})"
            return Node("fold", (kind, binder, inner, inner, None), text)
        return Node("fold", (kind, binder, None, inner, None), f"{kind}({inner.text} for {binder.text})")


def by_brute_force(program, task, values):
    """The legal actions, each with what the evaluator needs to take it, and whether any choice faults."""
    run, legal, faults = Run(program, values), {}, False
    for action in program.actions:
        for choice in product(*(values_of(values, parameter) for parameter in action.parameters)):
            names = {parameter.name: value for parameter, value in zip(action.parameters, choice, strict=True)}
            try:
                if run.value(action.requires, names):
                    legal[task.action(action.name, *choice)] = action, names
            except Faulted:
                faults = True
    return legal, faults


def compare(program, is_thorough, tally):
    """The search misses no legal choice. Unless the actions are plain, it may miss a fault in an illegal one."""
    program.goal = program.terminal = constant(False)
    try:
        task = oomdp.compile(program.text).task()
    except oomdp.CheckError as error:
        assert all(FORESEEN_FAULT.search(found.message) for found in error.diagnostics), str(error)
        return
    chance, space = random.Random(program.text), task.action_space
    for seed in range(6):
        values = some_state(program, some_objects(program, task, chance), chance)
        try:
            state, (legal, faults) = built(task, values), by_brute_force(program, task, values)
        except TooMany:
            continue
        if (found := attempt(task.actions, state)) == FAULT:
            assert faults or not legal, state
        else:
            assert Counter(found) == Counter(legal.keys()), state
        assert found == FAULT or not (faults and task.model.has_plain_actions), state
        tally["states with faults" if faults else "states" if legal else "dead ends"] += 1
        tally["legal actions"] += len(legal)
        if is_thorough and not faults:
            assert task.holds("stuck", state) == (not legal), state
        if faults or not legal:
            continue
        assert (drawn := space.sample(state, seed)) in legal, state
        if is_thorough:
            assert [space.at(index, state) for index in space.legal_indexes(state)] == found, state
        try:
            expected = outcomes(program, values, lambda run, chosen=legal[drawn]: run.step(*chosen))
        except TooMany:
            continue
        with suppress(TooMany):
            check_outcomes(task, expected, lambda given=(state, drawn, seed): task.step(*given), None, tally)
    tally["programs"] += 1


def main(first, count):
    tally = Counter()
    for seed in range(first, first + count):
        program = JointProgram(random.Random(seed))
        try:
            compare(program, seed % 3 == 0, tally)
        except Exception:
            tally["DISAGREEMENTS"] += 1
            print(f"seed {seed}:\n{program.text}\n{traceback.format_exc(limit=-3)[:3000]}")
    print(dict(tally))
    return tally["DISAGREEMENTS"] > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

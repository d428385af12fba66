"""Compares the compiled code of a random program with the plain evaluator.

For a long run, from the folder `tests`: `python -m hardening.comparison FIRST_SEED COUNT`.
"""

import random
import re
import sys
import traceback
from collections import Counter, defaultdict

import pytest
from hardening.programs import Program
from hardening.reference import FAULT, HORIZON, STEPS, TooMany, legal_actions, outcomes

import oomdp_lang as oomdp
from oomdp_lang.codegen.chance import Generator
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.functions import _status, emit_legal, emit_step
from oomdp_lang.codegen.unit import Unit
from oomdp_lang.runtime.compiled import Compiled

FORESEEN_FAULT = re.compile(
    "overflow|not a finite|division by zero|negative power|is outside the|, but is |has no values|is none, so"
    "|task object are fixed"
)


def attempt(function, *arguments):
    try:
        return function(*arguments)
    except oomdp.Fault:
        return FAULT


def built(task, state):
    objects = defaultdict(dict)
    for (thing, name, cell), value in state.items():
        objects[thing][name] = {**objects[thing].get(name, {}), cell: value} if cell else value
    return task.state(objects)


def some_state(program, chance):
    counted = {STEPS: chance.randint(0, HORIZON)} if "steps" in program.text else {}
    return counted | {
        (thing, attribute.name, cell): attribute.default.parts[0]
        if cls == "T"
        else program.some_value(attribute, chance)
        for thing, cls in program.objects.items()
        for attribute in program.attributes_of(thing)
        for cell in program.cells(attribute)
    }


def by_outcome(triples):
    shares, total = Counter(), sum(chance for chance, _, _ in triples)
    for chance, state, reward in triples:
        shares[state, round(reward, 7)] += chance / total
    return dict(shares)


def check_outcomes(task, expected, sample, listing, tally):
    """A sample must be one of the expected outcomes, and a listing must be all of them."""
    sound = [(chance, built(task, state), reward) for chance, state, reward in expected if state != FAULT]
    may_fault = len(sound) < len(expected) or not expected
    tally["faults" if may_fault else "random steps" if sound[1:] else "sure steps"] += 1
    if expected and (drawn := attempt(sample)) == FAULT:
        assert may_fault, "the compiled code faults"
    elif expected:
        assert (drawn[0].words, pytest.approx(drawn[1])) in [(s.words, r) for _, s, r in sound], (drawn, expected)
    if listing:
        listed = attempt(listing)
        assert (listed == FAULT) == may_fault, (listed, expected)
        assert may_fault or by_outcome(listed) == pytest.approx(by_outcome(sound)), (listed, sound)
        tally["listings"] += 1


def without_start(task):
    """The task's simulator with only what steps need: compiling is most of a small program's cost."""
    unit = Unit()
    emit_step(Emitter(unit, "step", task.layout, Generator))
    emit_legal(Emitter(unit, "legal", task.layout, Generator))
    code = Emitter(unit, "status", task.layout, Generator)
    code.ret(_status(code))
    return Compiled(unit, task.model)


def compare(program, is_exact, tally):
    """Adds what it covered to the tally. Listing outcomes exactly takes two more compiled units."""
    try:
        task = oomdp.compile(program.text).task()
    except oomdp.CheckError as error:
        assert all(FORESEEN_FAULT.search(found.message) for found in error.diagnostics), str(error)
        tally["refused for a fault in the text"] += 1
        return
    chance = random.Random(program.text)
    if program.size < 2:
        task.simulator = without_start(task)

    def check(state, play, sample, listing):
        try:
            check_outcomes(task, outcomes(program, state, play), sample, is_exact and listing, tally)
        except TooMany:
            tally["steps with too many paths"] += 1

    if program.size > 1:
        check({}, lambda run: run.start(), lambda: (task.reset(0), 0), lambda: [(*start, 0) for start in task.starts()])
    for seed in range(2 + is_exact):
        values = some_state(program, chance)
        try:
            state, expected = built(task, values), legal_actions(program, values)
        except TooMany:
            continue
        found = attempt(task.actions, state)
        if FAULT in (expected, found):
            assert found == expected, state
            continue
        assert [(a.name, a.arguments) for a in found] == [(a.name, tuple(n.values())) for a, n in expected], state
        for position in chance.sample(range(len(found)), min(len(found), 1 + is_exact)):
            check(
                values,
                lambda run, chosen=expected[position]: run.step(*chosen),
                lambda given=(state, found[position], seed): task.step(*given),
                lambda given=(state, found[position]): task.transitions(*given),
            )
    tally["programs"] += 1
    tally["programs listed exactly"] += is_exact


def seeded(seed):
    """The program of a seed, and whether to list its outcomes. Most are small, and only sampled."""
    size = 3 if seed % 200 == 0 else 2 if seed % 40 == 0 else 1 if seed % 3 == 0 else 0
    return Program(random.Random(seed), size), size > 1


def main(first, count):
    tally, seed = Counter(), first
    while tally["programs"] < count:
        program, is_exact = seeded(seed)
        try:
            compare(program, is_exact, tally)
        except Exception:
            tally["DISAGREEMENTS"] += 1
            print(f"seed {seed}:\n{program.text}\n{traceback.format_exc(limit=-3)[:3000]}")
        if (seed := seed + 1) % 250 == 0 or tally["programs"] == count:
            print(f"next seed {seed}: {dict(tally)}", flush=True)
    return tally["DISAGREEMENTS"] > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

"""Compares the compiled code of a random program with the plain evaluator.

For a long run, from the folder `tests`: `python -m hardening.comparison FIRST_SEED COUNT [quick]`. A quick run
takes half the time: its programs are small, need only one step that does not fault, and are seldom listed exactly.
"""

import gc
import itertools
import random
import re
import sys
import traceback
from collections import Counter
from contextlib import suppress
from unittest.mock import patch

import pytest
from hardening.programs import Program
from hardening.reference import CLASS, FAULT, HORIZON, STEPS, TooMany, cells_of, legal_actions, members, outcomes

import oomdp_lang as oomdp
from oomdp_lang.codegen.chance import Generator
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.functions import _emit_status, emit_legal, emit_step
from oomdp_lang.codegen.unit import Unit
from oomdp_lang.model import fixed
from oomdp_lang.runtime.compiled import Compiled

FORESEEN_FAULT = re.compile(
    "overflow|not a finite|division by zero|negative power|is outside the|, but is |has no values|is none, so"
    "|task object are fixed|cannot delete|its capacity is 0"
)
FORMS = {
    "new": r"\bnew ",
    "delete": r"\bdelete\b",
    "several binders": r", \(?v\d+(, v\d+\))? in ",
    "an array argument": r"q\d+\[",
    "a fixed relation": r"\.(near|toll)\[v|v\d+\.(near|toll)",
    "a small form": r"let l\d|\bsteps\b|categorical|index\(|Color\[|!= 0\]",
}


def attempt(function, *arguments):
    try:
        return function(*arguments)
    except oomdp.Fault:
        return FAULT


def built(task, state, names=None):
    """New objects take these names, or else any that are free."""
    population, objects = task.model.population, {}
    if names is None:
        names = {}
        for thing in new_objects(state):
            free = (population.names[id_] for ids in population.room_for(state[thing, CLASS, ()]) for id_ in ids)
            names[thing] = next(name for name in free if name not in (*members(state, "A"), *names.values()))
    for (thing, name, cell), value in state.items():
        values, value = objects.setdefault(names.get(thing, thing), {}), names.get(value, value)
        if name != CLASS:
            values[name] = {**values.get(name, {}), tuple(names.get(i, i) for i in cell): value} if cell else value
    return task.state(objects)


def new_objects(state):
    return [thing for thing in members(state, "A") if thing.startswith("new ")]


def is_same(found, state):
    """Word for word, under some naming of the new objects."""
    new, population = new_objects(state), found.task.model.population
    others = [str(thing) for thing in found.A if str(thing) not in members(state, "A")]
    if len(new) > 5:
        raise TooMany
    return len(new) == len(others) and any(
        built(found.task, state, dict(zip(new, names, strict=True))).words == found.words
        for names in itertools.permutations(others)
        if [population.classes[population.ids[name]].name for name in names] == [state[n, CLASS, ()] for n in new]
    )


def some_objects(program, task, chance):
    """The class of each object of a state. Those that can come or go may be missing, or stand in spare room."""
    objects, population = {}, task.model.population
    for thing, id_ in population.ids.items():
        cls, odds = population.classes[id_].name, 0.8 if thing in program.objects else 0.2
        has_room = list(objects.values()).count(cls) < program.capacities[cls]
        if has_room and (id_ not in population.transient or chance.random() < odds):
            objects[thing] = cls
    return objects


def some_state(program, objects, chance):
    state = {(thing, CLASS, ()): cls for thing, cls in objects.items()}
    state |= {STEPS: chance.randint(0, HORIZON)} if "steps" in program.text else {}
    return state | {
        (thing, attribute.name, cell): attribute.default.parts[0]
        if thing == "t"
        else program.some_value(attribute, chance, objects)
        for thing in objects
        for attribute in program.attributes_of(state[thing, CLASS, ()])
        for cell in cells_of(state, attribute.axes)
    }


def ground(task, action, names):
    arguments = (
        {cell: v for (cell,), v in value.items()} if isinstance(value, dict) else value for value in names.values()
    )
    return task.action(action.name, *arguments)


def by_outcome(triples):
    shares, total = Counter(), sum(chance for chance, _, _ in triples)
    for chance, state, reward in triples:
        shares[state, round(reward, 7)] += chance / total
    return dict(shares)


def check_outcomes(task, expected, sample, listing, tally):
    """A sample must be one of the expected outcomes, and a listing must be all of them."""
    sound = [outcome for outcome in expected if outcome[1] != FAULT]
    may_fault = len(sound) < len(expected) or not expected
    tally["faults" if may_fault else "random steps" if sound[1:] else "sure steps"] += 1
    if expected and (drawn := attempt(sample)) == FAULT:
        assert may_fault, "the compiled code faults"
    elif expected:
        assert any(drawn[1] == pytest.approx(r) and is_same(drawn[0], s) for _, s, r in sound), (drawn, expected)
    if listing:
        listed, sound = attempt(listing), [(chance, built(task, state), reward) for chance, state, reward in sound]
        assert (listed == FAULT) == may_fault, (listed, expected)
        assert may_fault or by_outcome(listed) == pytest.approx(by_outcome(sound)), (listed, sound)
        tally["listings"] += 1


def without_start(task):
    """The task's simulator with only what steps need: compiling is most of a small program's cost."""
    unit = Unit()
    emit_step(Emitter(unit, "step", task.layout, Generator))
    emit_legal(Emitter(unit, "legal", task.layout, Generator))
    _emit_status(Emitter(unit, "status", task.layout, Generator))
    return Compiled(unit, task.model)


def compare(program, is_exact, tally):
    """Adds what it covered to the tally. Listing outcomes exactly takes two more compiled units."""
    with patch.object(fixed, "LEAST_WORDS", 1 if program.has_fixed else fixed.LEAST_WORDS):
        _compare(program, is_exact, tally)


def own_data(program, task):
    """The cells that the task's states share, as the plain evaluator starts them."""
    names = [attribute.name for attribute in task.layout.shared]
    with suppress(TooMany):
        for _, state, _ in outcomes(program, {}, lambda run: run.start()) if names else ():
            if state != FAULT:
                return {cell: value for cell, value in state.items() if cell[1] in names}
    return {}


def _compare(program, is_exact, tally):
    try:
        task = oomdp.compile(program.text).task()
    except oomdp.CheckError as error:
        assert all(FORESEEN_FAULT.search(found.message) for found in error.diagnostics), str(error)
        tally["refused for a fault in the text"] += 1
        return
    chance, events = random.Random(program.text), set()
    if program.size < 2 and task.model.has_plain_actions and not program.has_fixed:
        task.simulator = without_start(task)

    def check(state, play, sample, listing):
        try:
            check_outcomes(task, outcomes(program, state, play), sample, is_exact and listing, tally)
        except TooMany:
            tally["steps with too many paths"] += 1

    if program.size > 1 or program.has_fixed:
        check({}, lambda run: run.start(), lambda: (task.reset(0), 0), lambda: [(*start, 0) for start in task.starts()])
    data = own_data(program, task)
    for seed in range(8):
        values = some_state(program, some_objects(program, task, chance), chance) | (data if seed % 4 else {})
        try:
            state, expected = built(task, values), legal_actions(program, values)
        except TooMany:
            continue
        found = attempt(task.actions, state)
        if FAULT in (expected, found):
            assert found == expected or (expected == FAULT and not task.model.has_plain_actions), state
            continue
        actions = [ground(task, *pair) for pair in expected]
        assert found == actions if task.model.has_plain_actions else Counter(found) == Counter(actions), state
        for position in chance.sample(range(len(found)), min(len(found), 1 + is_exact)):
            check(
                values,
                lambda run, chosen=expected[position]: (run.step(*chosen), events.update(run.events)),
                lambda given=(state, actions[position], seed): task.step(*given),
                lambda given=(state, actions[position]): task.transitions(*given),
            )
    tally["programs"] += 1
    tally.update(f"sound with {event}" for event in events)
    tally.update(f"with {form}" for form, pattern in FORMS.items() if re.search(pattern, program.text))
    tally["programs listed exactly"] += is_exact


def sound_steps(program, chance, states=3):
    """The events of each step that does not fault, from a few states. Only the plain evaluator runs."""
    found = []
    for _ in range(states):
        state = some_state(program, program.objects, chance)
        with suppress(TooMany):
            actions = legal_actions(program, state)
            for chosen in [] if actions == FAULT else actions[-1:]:
                outcomes(program, state, lambda run, chosen=chosen: (run.step(*chosen), found.append(run.events)))
    return found


def seeded(seed):
    """The program of a seed, and whether to list its outcomes. It has five statements or more, and one of the FORMS.

    Most long programs always fault. So nine in ten are picked for a step that does not, and in six its passes meet.
    """
    size, chance = 3 if seed % 200 == 0 else 2 if seed % 20 == 0 else 1 if seed % 3 == 0 else 0, random.Random(seed)
    is_wanted = chance.choices(
        [lambda steps: "a new in a pass" in set().union(*steps), any, len, lambda _: True], [1, 5, 3, 1]
    )[0]
    while True:
        program = Program(chance, size, statements=5)
        if re.search("|".join(FORMS.values()), program.text) and is_wanted(sound_steps(program, chance)):
            return program, size > 1 or seed % 10 == 1


def quickly_seeded(seed):
    chance = random.Random(seed)
    while True:
        program = Program(chance, seed % 2, statements=5)
        if re.search("|".join(FORMS.values()), program.text) and sound_steps(program, chance, 1):
            return program, seed % 50 == 1


def main(first, count, is_quick):
    tally, seed = Counter(), first
    gc.set_threshold(200_000, 50, 1000)
    while tally["programs"] < count:
        program, is_exact = (quickly_seeded if is_quick else seeded)(seed)
        try:
            compare(program, is_exact, tally)
        except Exception:
            tally["DISAGREEMENTS"] += 1
            print(f"seed {seed}:\n{program.text}\n{traceback.format_exc(limit=-3)[:3000]}", flush=True)
        if (seed := seed + 1) % 100 == 0 or tally["programs"] == count:
            print(f"next seed {seed}: {dict(tally)}", flush=True)
    return tally["DISAGREEMENTS"] > 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:] == ["quick"]))

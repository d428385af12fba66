"""Random PPDDL models, and an interpreter of them that shares no code with the importer.

A model is nested tuples, as its text is nested lists. A state is a set of ground atoms, and the outcomes of an effect
are those of Younes and Littman (2004), section 4. For a long run, from `tests`:

    python -m importers.ppddl_reference FIRST_SEED COUNT
"""

import random
import sys
import tempfile
from collections import Counter
from fractions import Fraction
from itertools import product
from pathlib import Path

import pytest

import oomdp_lang as oomdp

PARENTS = {"car": ["thing"], "van": ["car", "place"], "thing": ["object"], "place": ["object"], "key": ["object"]}
TYPES = ["object", *PARENTS, ("either", "key", "car"), ("either", "van", "place")]
CHANCES = [["1/2"], ["0.25", "3/4"], ["1/3", "0.5"], ["0.1", "0", "0.2"], ["1"]]
MOST_OUTCOMES = 300


def is_a(exact, type_):
    if isinstance(type_, tuple):
        return any(is_a(exact, own) for own in type_[1:])
    return exact == type_ or any(is_a(parent, type_) for parent in PARENTS.get(exact, ()))


def typed(variables):
    return tuple(part for name, type_ in variables for part in (name, "-", type_))


def untyped(parts):
    return list(zip(parts[::3], parts[2::3], strict=True))


class Model:
    """A domain and a problem, by a seed."""

    def __init__(self, seed, action_count=6):
        self.random = pick = random.Random(seed)
        self.types = ["object"] * 2 + pick.sample(TYPES, pick.choice([0, 2, 4]))
        self.constants = {"k": pick.choice(TYPES[:6])}
        self.objects = self.constants | {name: pick.choice(TYPES[:6]) for name in ("a", "b")}
        arities = {"p": 0, "q": 1, "r": 2, "s": pick.choice([1, 2, 3]), "d": 1}
        self.predicates = {name: [pick.choice(self.types) for _ in range(n)] for name, n in arities.items()}
        variable = [("?x", self.predicates["d"][0])]
        self.rules = [(variable, self.condition(variable, 2, "pqrs")) for _ in range(pick.choice([1, 2]))]
        self.costs = {name: pick.randrange(5) for name in self.objects if pick.random() < 0.9}
        self.actions = {}
        for number in range(action_count):
            parameters = [(f"?p{n}", pick.choice(self.types)) for n in range(pick.randrange(3))]
            precondition = self.condition(parameters, 2) if pick.random() < 0.5 else ("and",)
            self.actions[f"act{number}"] = parameters, precondition, ("and", *self.effects(parameters, 3))
        atoms = [(name, *objects) for name in "pqrs" for objects in product(*map(self.range, self.predicates[name]))]
        self.start = [atom for atom in atoms if pick.random() < 0.4]
        self.start.append(("probabilistic", "0.3", pick.choice(atoms), "1/2", ("and", *pick.choices(atoms, k=2))))
        literals = [pick.choice([atom, ("not", atom)]) for atom in pick.choices(atoms, k=3)]
        self.goal = ("and", *literals, self.condition([], 2))

    def range(self, type_):
        return [name for name, exact in self.objects.items() if is_a(exact, type_)]

    def atom(self, variables, names):
        """Its arguments may be of wider types than the predicate declares."""
        name, known = self.random.choice(names), [*dict(variables).items()]
        arguments = []
        for wanted in self.predicates[name]:
            fitting = [own for own, t in known * 3 if any(is_a(e, t) and is_a(e, wanted) for e in TYPES[:6])]
            fitting += ["k"] * is_a(self.constants["k"], wanted)
            if not fitting:
                return ("p",)
            arguments.append(self.random.choice(fitting))
        return (name, *arguments)

    def binders(self):
        names = self.random.sample(["?x", "?y", "?z", "?p0"], self.random.choice([1, 1, 2]))
        return [(name, self.random.choice(self.types)) for name in names]

    def condition(self, variables, depth, names="pqrsd"):
        kind = self.random.choice(
            ["atom", "atom", "=", *["not", "and", "or", "imply", "exists", "forall"] * (depth > 0)]
        )
        if kind == "atom":
            return self.atom(variables, names)
        if kind == "=":
            return ("=", *self.random.choices(["k", *dict(variables)], k=2))
        if kind in ("exists", "forall"):
            bound = self.binders()
            return (kind, typed(bound), self.condition(variables + bound, depth - 1, names))
        return (kind, *(self.condition(variables, depth - 1, names) for _ in range(1 if kind == "not" else 2)))

    def effects(self, variables, depth):
        return [self.effect(variables, depth) for _ in range(self.random.randint(1, 3))]

    def effect(self, variables, depth):
        kind = self.random.choice(["add", "delete"] * 2 + ["pay"] + ["when", "forall", "probabilistic"] * depth)
        if kind in ("add", "delete"):
            atom = self.atom(variables, "pqqrrr")
            return atom if kind == "add" else ("not", atom)
        if kind == "pay":
            amount = self.random.choice(["2", "1/4", ("*", "2", ("cost", self.random.choice(["k", *dict(variables)])))])
            return (self.random.choice(["increase", "decrease"]), ("reward",), amount)
        if kind == "when":
            return (kind, self.condition(variables, 1), ("and", *self.effects(variables, depth - 1)))
        if kind == "forall":
            bound = self.binders()
            return (kind, typed(bound), ("and", *self.effects(variables + bound, max(depth - len(bound), 0))))
        branches = ((chance, ("and", *self.effects(variables, depth - 1))) for chance in self.random.choice(CHANCES))
        return (kind, *(part for branch in branches for part in branch))

    def text(self):
        def written(part):
            return f"({' '.join(map(written, part))})" if isinstance(part, tuple) else str(part)

        signatures = ((name, *typed(zip(["?a", "?b", "?c"], t, strict=False))) for name, t in self.predicates.items())
        domain = [
            (":types", *typed((own, parent) for own, parents in PARENTS.items() for parent in parents)),
            (":constants", *typed(self.constants.items())),
            (":predicates", *signatures, ("is-a", "?x"), ("is-b", "?x")),
            (":functions", ("cost", "?x")),
            *((":derived", ("d", *typed(variable)), body) for variable, body in self.rules),
            *(
                (":action", name, ":parameters", typed(parameters), ":precondition", precondition, ":effect", effect)
                for name, (parameters, precondition, effect) in self.actions.items()
            ),
        ]
        problem = [
            (":domain", "random"),
            (":objects", *typed(list(self.objects.items())[1:])),
            (":init", ("is-a", "a"), ("is-b", "b")),  # Told apart, the objects are never renamed.
            (":init", *self.start, *(("=", ("cost", name), cost) for name, cost in self.costs.items())),
            (":goal", self.goal),
            (":goal-reward", 10),
        ]
        defines = (("(domain random)", domain), ("(problem one)", problem))
        return "".join("\n  ".join([f"(define {head}", *map(written, parts)]) + ")\n" for head, parts in defines)

    def bindings(self, variables, outer):
        choices = product(*(self.range(type_) for _, type_ in variables))
        return [outer | dict(zip(dict(variables), objects, strict=True)) for objects in choices]

    def holds(self, formula, state, binding):
        match formula:
            case ("not", inner):
                return not self.holds(inner, state, binding)
            case ("and" | "or" as kind, *parts):
                return (all if kind == "and" else any)(self.holds(part, state, binding) for part in parts)
            case ("imply", premise, conclusion):
                return self.holds(("or", ("not", premise), conclusion), state, binding)
            case ("forall" | "exists" as kind, variables, body):
                cases = (self.holds(body, state, inner) for inner in self.bindings(untyped(variables), binding))
                return (all if kind == "forall" else any)(cases)
        name, *objects = atom = tuple(binding.get(part, part) for part in formula)
        if name == "d":
            fits = objects[0] in self.range(self.predicates["d"][0])
            return fits and any(self.holds(body, state, {"?x": objects[0]}) for _, body in self.rules)
        return objects[0] == objects[1] if name == "=" else atom in state

    def outcomes(self, effect, state, binding):
        """The chance of each triple of adds, deletes and reward. A cost without a value is a KeyError."""
        none = frozenset()
        match effect:
            case ("and", *parts):
                return together([self.outcomes(part, state, binding) for part in parts])
            case ("forall", variables, body):
                return together([self.outcomes(body, state, b) for b in self.bindings(untyped(variables), binding)])
            case ("when", condition, body):
                return self.outcomes(body if self.holds(condition, state, binding) else ("and",), state, binding)
            case ("probabilistic", *parts):
                chances, found = [Fraction(chance) for chance in parts[::2]], Counter()
                for chance, body in zip([*chances, 1 - sum(chances)], [*parts[1::2], ("and",)], strict=True):
                    for outcome, own in self.outcomes(body, state, binding).items() if chance else ():
                        found[outcome] += chance * own
                return found
            case ("increase" | "decrease" as kind, _, amount):
                paid = Fraction(amount) if isinstance(amount, str) else 2 * self.costs[binding.get(amount[2][1], "k")]
                return {(none, none, paid if kind == "increase" else -paid): 1}
        atom = frozenset([tuple(binding.get(part, part) for part in (effect[1] if effect[0] == "not" else effect))])
        return {(none, atom, 0) if effect[0] == "not" else (atom, none, 0): 1}

    def successors(self, state):
        """For each applicable ground action, the chance of each next state and reward, or None if they are too many."""
        found = {}
        for name, (parameters, precondition, effect) in self.actions.items():
            for binding in (b for b in self.bindings(parameters, {}) if self.holds(precondition, state, b)):
                try:
                    outcomes = self.outcomes(effect, state, binding)
                except KeyError:
                    continue
                except OverflowError:
                    found[name, *binding.values()] = None
                    continue
                found[name, *binding.values()] = after = Counter()
                for (adds, deletes, paid), chance in outcomes.items():
                    following = state - deletes | adds
                    after[following, paid + 10 * self.holds(self.goal, following, {})] += chance
        return found


def together(distributions):
    found = {(frozenset(), frozenset(), 0): 1}
    for other in distributions:
        found, pairs = Counter(), product(found.items(), other.items())
        for ((adds, deletes, paid), chance), ((more, fewer, also), own) in pairs:
            found[adds | more, deletes | fewer, paid + also] += chance * own
        if len(found) > MOST_OUTCOMES:
            raise OverflowError
    return found


def atoms_of(state):
    """The true cells of the attributes that stand for predicates."""
    atoms = set()
    for owner, values in state.to_dict().items():
        for name in values.keys() & set("pqrs"):
            cells = values[name] if isinstance(values[name], dict) else {(): values[name]}
            for index in (index for index, value in cells.items() if value):
                index = index if isinstance(index, tuple) else (index,)
                atoms.add((name,) if owner == "world" else (name, owner, *index))
    return frozenset(atoms)


def summary(outcomes):
    """For each state, its chance and the first two moments of the reward."""
    found = Counter()
    for chance, state, reward in outcomes:
        for power in range(3):
            found[state, power] += float(chance * reward**power)
    return dict(found)


def compare(seed, folder, steps=6):
    """Checks the start, then each state of a random walk. Returns the text, and how many actions it compared."""
    model, compared = Model(seed), 0
    (path := Path(folder) / "random.pddl").write_text(model.text())
    task = oomdp.load(path).task()
    starts = ((chance, adds, 0) for (adds, _, _), chance in model.outcomes(("and", *model.start), (), {}).items())
    assert summary((chance, atoms_of(state), 0) for chance, state in task.starts()) == pytest.approx(summary(starts))
    state = task.reset(seed=seed)
    for step in range(steps):
        atoms = atoms_of(state)
        expected, is_goal = model.successors(atoms), model.holds(model.goal, atoms, {})
        assert task.is_goal(state) == is_goal
        if task.is_terminal(state):
            assert is_goal or not expected
            state = task.reset(seed=step)
            continue
        actions = {(action.name, *map(str, action.arguments)): action for action in task.actions(state)}
        assert actions.keys() <= expected.keys() and not is_goal
        for key in (key for key in expected if expected[key]):
            ours = ((chance, atoms_of(s), reward) for chance, s, reward in task.transitions(state, actions[key]))
            theirs = ((chance, *outcome) for outcome, chance in expected[key].items())
            assert summary(ours) == pytest.approx(summary(theirs), abs=1e-9), key
            compared += 1
        state, _ = task.step(state, model.random.choice(list(actions.values())), seed=step)
    return oomdp.import_model(path), compared


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    total = 0
    with tempfile.TemporaryDirectory() as scratch:
        for own_seed in range(first, first + count):
            print(own_seed, end=" ", flush=True)
            total += compare(own_seed, scratch)[1]
    print(f"\n{count} models agree, in {total} pairs of a state and an action")

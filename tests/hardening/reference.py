"""A plain evaluator of generated programs, written from the language's rules. It shares no code with the compiler.

Objects and enum members are their names, and a state is a dict from (object, attribute, indexes) to values.
"""

import math
import operator
from itertools import product

MOST_PATHS = 200
SLACK = 1e-9
FAULT = "fault"
STEPS = ("episode", "steps", ())
HORIZON = 2
OPERATIONS = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv},
    **{"//": operator.floordiv, "%": operator.mod, "negate": operator.neg, "not": operator.not_, "widen": float},
    **{"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    **{function.__name__: function for function in (abs, min, max, round, int, len)},
    **{name: getattr(math, name) for name in "floor ceil sqrt hypot exp log sin cos tan atan2".split()},  # noqa: SIM905
    "sign": lambda value: (value > 0) - (value < 0),
    "position": ["red", "green", "blue"].index,
    "tuple": lambda *items: items,
    "list": lambda *items: list(items),
    "range": lambda low, high: range(low, high + 1),
    "between": lambda value, low, high: low <= value <= high,
    "in": lambda value, members: value in members,
    "not in": lambda value, members: value not in members,
}


class Faulted(Exception):
    pass


class Rejected(Exception):
    pass


class TooMany(Exception):
    pass


class Undecided(Exception):
    """The run has come to a draw that it has no choice for."""


def need(condition):
    if not condition:
        raise Faulted


def checked(value):
    need(not isinstance(value, float) or math.isfinite(value))
    need(not isinstance(value, int) or -(2**63) <= value < 2**63)
    return value


def within(value, bounds):
    """The value as a type: None is any, "object" is not none, a list holds a tuple's bounds."""
    if isinstance(bounds, list):
        return tuple(map(within, value, bounds))
    need(bounds is None or (value is not None if bounds == "object" else bounds[0] <= value <= bounds[1]))
    return value


def apply(name, values):
    match name, values:
        case "+" | "-", [tuple() as left, right]:
            return tuple(apply(name, pair) for pair in zip(left, right, strict=True))
        case "**", [int() as base, int() as exponent]:
            need(exponent >= 0 and (abs(base) < 2 or exponent < 64))
            return checked(base**exponent)
        case "clamp", [value, low, high]:
            need(low <= high)
            return min(max(value, low), high)
        case "index", [items, position]:
            need(0 <= position < len(items))
            return items[position]
        case "cell", [rows, (x, y)]:
            return apply("index", [apply("index", [rows[::-1], y]), x])
    try:
        return checked(math.pow(*values) if name == "**" else OPERATIONS[name](*values))
    except (ZeroDivisionError, ValueError, OverflowError):
        raise Faulted from None


def probability(value):
    return min(max(within(value, (-SLACK, 1 + SLACK)), 0.0), 1.0)


def few(count):
    if within(count, (0, math.inf)) > 5:
        raise TooMany
    return count


class Run:
    """One way through a step, settled by a sequence of choices."""

    def __init__(self, program, state, choices=()):
        self.program, self.before, self.state, self.choices = program, state, dict(state), list(choices)
        self.reward = 0.0

    def draw(self, weighted):
        possible = [(value, weight) for value, weight in weighted if weight > 0]
        need(possible)
        if len(possible) == 1:
            return possible[0][0]
        if not self.choices:
            total = sum(weight for _, weight in possible)
            raise Undecided([weight / total for _, weight in possible])
        return possible[self.choices.pop(0)][0]

    def value(self, node, names):
        match node.kind, node.parts:
            case "constant", [value]:
                return value
            case "name", [name]:
                return names[name]
            case "objects", [name]:
                return self.program.members(name)
            case "attribute", _:
                cells = self.cells(node, names)
                need(cells[0] in self.state)
                return self.state[cells[0]]
            case "if", [condition, then, otherwise]:
                return self.value(then if self.value(condition, names) else otherwise, names)
            case "and", [left, right]:
                return self.value(left, names) and self.value(right, names)
            case "or", [left, right]:
                return self.value(left, names) or self.value(right, names)
            case "implies", [left, right]:
                return not self.value(left, names) or self.value(right, names)
            case "chain", [first, one, second, other, third]:
                left, middle = self.value(first, names), self.value(second, names)
                return apply(one, [left, middle]) and apply(other, [middle, self.value(third, names)])
            case "let", [name, value, body]:
                return self.value(body, {**names, name: self.value(value, names)})
            case "built", [name, last, item]:
                return [self.value(item, {**names, name: k}) for k in range(-1, last + 1) if k != 0]
            case "steps", []:
                return self.state[STEPS]
            case "categorical", [row]:
                return self.draw(enumerate(map(probability, self.value(row, names))))
            case "old", [inner]:
                now, self.state = self.state, self.before
                value = self.value(inner, names)
                self.state = now
                return value
            case "call", [parameters, arguments, body]:
                return self.value(body, self.bound(parameters, arguments, names))
            case "goal" | "terminal", []:
                return self.value(getattr(self.program, node.kind), {})
            case "stuck", []:
                return not any(self.applies(action) for action in self.program.actions)
            case "fold", [kind, binder, condition, element, weight]:
                return self.fold(kind, binder, condition, element, weight, names)
            case "bernoulli", [p]:
                p = probability(self.value(p, names))
                return self.draw([(True, p), (False, 1 - p)])
            case "binomial", [n, p]:
                n, p = few(self.value(n, names)), probability(self.value(p, names))
                return self.draw([(k, math.comb(n, k) * p**k * (1 - p) ** (n - k)) for k in range(n + 1)])
            case "poisson", [rate, cap]:
                rate, cap = (few(self.value(part, names)) for part in (rate, cap))
                below = [math.exp(-rate) * rate**k / math.factorial(k) for k in range(cap)]
                return self.draw(enumerate([*below, 1 - sum(below)]))
        return apply(node.kind, [self.value(part, names) for part in node.parts])

    def applies(self, action):
        def search(names, rest):
            if not rest:
                return self.value(action.requires, names)
            found = (search({**names, rest[0].name: value}, rest[1:]) for value in rest[0].values)
            return any(list(found) if rest[0].bounds == "object" else found)

        return search({}, action.parameters[::-1])

    def bound(self, parameters, arguments, names):
        return {p.name: within(self.value(a, names), p.bounds) for p, a in zip(parameters, arguments, strict=True)}

    def cells(self, place, names):
        owner, attribute, indexes = place.parts
        name = within(self.value(owner, names), "object")
        if not indexes:
            return [(name, attribute.name, cell) for cell in self.program.cells(attribute)]
        cell = tuple(self.value(index, names) for index in indexes)
        need(cell in self.program.cells(attribute))
        return [(name, attribute.name, cell)]

    def passes(self, binder, names):
        members = self.value(binder.domain, names)
        if len(members[:1001]) > 1000:
            raise TooMany
        for member in members:
            yield {**names, **dict(zip(binder.names, member if binder.names[1:] else [member], strict=True))}

    def fold(self, kind, binder, condition, element, weight, names):
        kept = (inner for inner in self.passes(binder, names) if not condition or self.value(condition, inner))
        if kind == "count":
            return len(list(kept))
        if kind in ("the", "choose"):
            options = [(inner, within(self.value(weight, inner), (0, math.inf)) if weight else 1) for inner in kept]
            if not options and element.type in ("A", "B"):
                return None
            need(kind == "choose" or len(options) == 1)
            return self.value(element, self.draw(options))
        values = (self.value(element, inner) for inner in kept)
        unordered = binder.domain.kind == "objects"
        if kind in ("forall", "exists"):
            return (all if kind == "forall" else any)(list(values) if unordered else values)
        values = list(values)
        if kind == "distinct":
            return len(set(values)) == len(values)
        if kind in ("min", "max"):
            return apply(kind, [values])
        if unordered and element.type == "int":
            return checked(sum(values) if kind == "sum" else math.prod(values))
        total = (float if element.type == "real" else int)(kind == "product")
        for value in sorted(values) if unordered else values:
            total = apply("+" if kind == "sum" else "*", [total, value])
        return total

    def block(self, statements, names):
        for statement in statements:
            names = self.statement(statement, names) or names

    def statement(self, node, names):
        match node.kind, node.parts:
            case "let", [new, value]:
                value = self.value(value, names)
                return {**names, **dict(zip(new, value if new[1:] else [value], strict=True))}
            case "assign", [places, sign, values]:
                located = [self.cells(place, names) for place in places]
                values = [self.value(value, names) for value in values]
                values = values[0] if len(values) < len(places) else values
                if sign:
                    need(all(cells[0] in self.state for cells in located))
                    values = [apply(sign, [self.state[at[0]], v]) for at, v in zip(located, values, strict=True)]
                written = {}
                for place, cells, value in zip(places, located, values, strict=True):
                    need(all(written.setdefault(cell, value) == value for cell in cells))
                    need(self.program.objects[cells[0][0]] != "T")
                    self.state.update(dict.fromkeys(cells, within(value, place.parts[1].bounds)))
            case "if", [condition, then, otherwise]:
                self.block(then if self.value(condition, names) else otherwise, names)
            case "for", [binder, condition, body]:
                self.loop(binder, condition, body, names)
            case "while", [condition, limit, body]:
                left = self.value(limit, names)
                while self.value(condition, names):
                    need((left := left - 1) >= 0)
                    self.block(body, names)
            case "random", [chances, branches]:
                weights = [probability(self.value(chance, names)) for chance in chances]
                within(sum(weights), (0 if len(branches) > len(weights) else 1 - SLACK, 1 + SLACK))
                self.block(self.draw(zip(branches, [*weights, 1 - sum(weights)], strict=False)), names)
            case "reward", [amount]:
                self.reward += self.value(amount, names)
            case "require", [condition]:
                if not self.value(condition, names):
                    raise Rejected
            case "run", [parameters, arguments, body]:
                self.block(body, self.bound(parameters, arguments, names))
        return None

    def loop(self, binder, condition, body, names):
        before, written = dict(self.state), {}
        for inner in self.passes(binder, names):
            if not condition or self.value(condition, inner):
                self.block(body, inner)
            if binder.domain.kind == "objects":
                written.update({cell: v for cell, v in self.state.items() if cell[0] == inner[binder.names[0]]})
                self.state = dict(before)
        self.state.update(written)

    def is_terminal(self):
        return self.value(self.program.goal, {}) or self.value(self.program.terminal, {})

    def step(self, action, arguments):
        self.block(action.body, arguments)
        self.block(self.program.after, {})
        if STEPS in self.state:
            self.state[STEPS] = min(self.state[STEPS] + 1, HORIZON)
        self.is_terminal()
        self.reward += self.value(self.program.reward, {})

    def start(self):
        program, wanted = self.program, []
        for name in program.objects:
            for attribute in program.attributes_of(name):
                cells = [(name, attribute.name, cell) for cell in program.cells(attribute)]
                wanted += cells
                if attribute.default:
                    self.state.update(dict.fromkeys(cells, within(self.value(attribute.default, {}), attribute.bounds)))
        self.state.update({STEPS: 0} if "steps" in program.text else {})
        self.block(program.init, {})
        need(all(cell in self.state for cell in wanted))
        self.is_terminal()


def outcomes(program, state, play):
    """Every (probability, state, reward) that `play(run)` can end in. The state of a fault is FAULT."""
    found, pending, paths = [], [((), 1.0)], 0
    while pending:
        if (paths := paths + 1) > MOST_PATHS:
            raise TooMany
        choices, chance = pending.pop()
        run = Run(program, state, choices)
        try:
            play(run)
            found.append((chance, run.state, run.reward))
        except Undecided as draw:
            pending += [((*choices, position), chance * share) for position, share in enumerate(draw.args[0])]
        except Faulted:
            found.append((chance, FAULT, 0.0))
        except Rejected:
            pass
    return found


def legal_actions(program, state):
    """Each (action, arguments) that applies, in the order of declaration, or FAULT."""
    run = Run(program, state)
    try:
        if run.is_terminal():
            return []
        ground = [
            (action, {parameter.name: value for parameter, value in zip(action.parameters, values, strict=True)})
            for action in program.actions
            for values in product(*(parameter.values for parameter in action.parameters))
        ]
        return [(action, names) for action, names in ground if run.value(action.requires, names)] or FAULT
    except Faulted:
        return FAULT

"""A plain evaluator of generated programs, written from the language's rules. It shares no code with the compiler.

Objects and enum members are their names, and a state is a dict from (object, attribute, indexes) to values. An object
exists if the state has its class, as the attribute CLASS.
"""

import math
import operator
from functools import reduce
from itertools import product

MOST_PATHS = 200
SLACK = 1e-9
FAULT = "fault"
CLASS = "class"
COLORS = ["red", "green", "blue"]
STEPS = ("episode", "steps", ())
HORIZON = 2
OPERATIONS = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv},
    **{"//": operator.floordiv, "%": operator.mod, "negate": operator.neg, "not": operator.not_, "widen": float},
    **{"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    **{function.__name__: function for function in (abs, min, max, round, int, len)},
    **{name: getattr(math, name) for name in "floor ceil sqrt hypot exp log sin cos tan atan2".split()},  # noqa: SIM905
    "sign": lambda value: (value > 0) - (value < 0),
    "position": COLORS.index,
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


def total_of(before, passes):
    """The value that several passes add up to, given the last value and the change of each; and the whole change."""
    if isinstance(before, tuple):
        return tuple(total_of(item, [(value[n], 0) for value, _ in passes])[0] for n, item in enumerate(before)), 0
    if isinstance(before, int):
        return checked(before + sum(value - before for value, _ in passes)), 0
    change = reduce(operator.add, sorted(change for _, change in passes))
    return checked(before + change), change


def members(state, name):
    """The objects of a class, or of the group `bs`."""
    objects = {thing: cls for (thing, attribute, _), cls in state.items() if attribute == CLASS}
    return [
        thing for thing, cls in objects.items() if name in ("A", cls) or thing.startswith(f"{name}[") and name == "bs"
    ]


def cells_of(state, axes):
    return list(
        product(*(range(a) if isinstance(a, int) else COLORS if a == "Color" else members(state, a) for a in axes))
    )


def values_of(state, parameter):
    """All choices of an argument. An array is a dict."""
    if parameter.axes:
        cells = cells_of(state, parameter.axes)
        return [dict(zip(cells, values, strict=True)) for values in product(parameter.values, repeat=len(cells))]
    return members(state, parameter.type) if parameter.bounds == "object" else parameter.values


def written_elsewhere(statements, own):
    """The attributes that are assigned on an object which is not plainly that of one of these names."""
    found, own = set(), set(own)

    def is_own(node):
        return node.kind == "name" and node.parts[0] in own

    for node in statements:
        match node.kind, node.parts:
            case "let", [[name], value] if is_own(value):
                own.add(name)
            case "assign", [places, _, _]:
                found |= {place.parts[1].name for place in places if not is_own(place.parts[0])}
            case "if", [_, *blocks]:
                found |= written_elsewhere(sum(blocks, []), own)
            case "for" | "while", [_, _, body]:
                found |= written_elsewhere(body, own)
            case "random", [_, blocks]:
                found |= written_elsewhere(sum(blocks, []), own)
            case "run", [parameters, arguments, body]:
                found |= written_elsewhere(
                    body, [p.name for p, a in zip(parameters, arguments, strict=True) if is_own(a)]
                )
    return found


class Run:
    """One way through a step, settled by a sequence of choices."""

    def __init__(self, program, state, choices=()):
        self.program, self.before, self.state, self.choices = program, state, dict(state), list(choices)
        self.reward, self.made = 0.0, 0
        self.touched = {}
        """What the running pass has done to each cell: None if it assigned, and else the change of a real."""
        self.events = set()
        """What passes have done together, as a measure of what a test covers."""
        self.added_up = set()
        """The attributes whose bounds hold only for the total of a running loop."""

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
                return members(self.state, name)
            case "attribute", _:
                cells = self.cells(node, names)
                need(cells[0] in self.state)
                value, attribute = self.state[cells[0]], node.parts[1]
                return value if attribute.type == "A" else within(value, attribute.bounds)
            case "argument", [name, attribute, indexes]:
                cell = tuple(self.value(index, names) for index in indexes)
                need(cell in cells_of(self.state, attribute.axes) or self.state is self.before and None not in cell)
                return names[name].get(cell, attribute.values[0])
            case "new", [cls, given]:
                return self.new(cls, {name: self.value(value, names) for name, value in given.items()})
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
            found = (search({**names, rest[0].name: value}, rest[1:]) for value in values_of(self.state, rest[0]))
            return any(list(found) if rest[0].bounds == "object" or has_arrays else found)

        has_arrays = any(parameter.axes for parameter in action.parameters)
        try:
            return search({}, action.parameters[::-1])
        except Faulted:
            raise (TooMany if has_arrays else Faulted) from None  # A search may or may not meet the fault.

    def bound(self, parameters, arguments, names):
        return {p.name: within(self.value(a, names), p.bounds) for p, a in zip(parameters, arguments, strict=True)}

    def cells(self, place, names):
        owner, attribute, indexes = place.parts
        name = within(self.value(owner, names), "object")
        need(self.exists(name))
        if not indexes:
            return [(name, attribute.name, cell) for cell in cells_of(self.state, attribute.axes)]
        cell = tuple(self.value(index, names) for index in indexes)
        need(cell in cells_of(self.state, attribute.axes))
        return [(name, attribute.name, cell)]

    def passes(self, binder, names):
        members = self.value(binder.domain, names)
        if len(members[:1001]) > 1000:
            raise TooMany
        for member in members:
            bound = {**names, **dict(zip(binder.names, member if binder.names[1:] else [member], strict=True))}
            yield from self.passes(binder.inner, bound) if binder.inner else [bound]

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
        unordered = "objects" in (binder.domain.kind, binder.inner and binder.inner.domain.kind)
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
                values = changes = values[0] if len(values) < len(places) else values
                if sign:
                    need(all(cells[0] in self.state for cells in located))
                    values = [apply(sign, [self.state[at[0]], v]) for at, v in zip(located, values, strict=True)]
                written = {}
                for place, cells, value, change in zip(places, located, values, changes, strict=True):
                    fresh, attribute = [cell for cell in cells if cell not in written], place.parts[1]
                    need(all(written.setdefault(cell, value) == value for cell in cells))
                    need(self.state[cells[0][0], CLASS, ()] != "T")
                    within(value, None if sign and attribute.name in self.added_up else attribute.bounds)
                    for cell in fresh:
                        self.write(
                            cell, value, (change if attribute.type == "real" else 0) * int(f"{sign}1") if sign else None
                        )
            case "new", _:
                self.value(node, names)
            case "delete", [target]:
                thing = within(self.value(target, names), "object")
                need(thing not in self.program.lasting)
                self.delete(thing)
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

    def exists(self, thing):
        return (thing, CLASS, ()) in self.state

    def write(self, cell, value, change):
        is_gone = cell[1] == "link" and not self.exists(value)
        self.state[cell], earlier = None if is_gone else value, self.touched.get(cell, 0)
        self.touched[cell] = None if None in (change, earlier) else earlier + change

    def new(self, cls, given):
        attributes = self.program.attributes_of(cls)
        values = {
            a.name: within(given[a.name] if a.name in given else self.value(a.default, {}), a.bounds)
            for a in attributes
        }
        self.made += 1
        self.admit(thing := f"new {self.made}", cls)
        for attribute in attributes:
            for cell in cells_of(self.state, attribute.axes):
                self.write((thing, attribute.name, cell), values[attribute.name], None)
        return thing

    def admit(self, thing, cls):
        """Makes an object exist, and gives each array that it indexes a cell for it."""
        self.state[thing, CLASS, ()] = cls
        need(sum(key[1] == CLASS and value == cls for key, value in self.state.items()) <= self.program.capacities[cls])
        for attribute in self.program.attributes.values():
            for owner in members(self.state, attribute.owner) if "A" in attribute.axes else ():
                for cell in cells_of(self.state, attribute.axes):
                    self.state.setdefault((owner, attribute.name, cell), attribute.default.parts[0])

    def delete(self, thing):
        kept = {cell: value for cell, value in self.state.items() if thing not in (cell[0], *cell[2])}
        self.state = {cell: None if (cell[1], value) == ("link", thing) else value for cell, value in kept.items()}

    def loop(self, binder, condition, body, names):
        is_in_order = binder.domain.kind != "objects"
        before, touched, added_up, results = self.state, self.touched, self.added_up, []
        for inner in self.passes(binder, names):
            if not is_in_order:
                self.state, self.touched = dict(before), {}
                self.added_up = added_up | written_elsewhere(body, binder.names)
            if not condition or self.value(condition, inner):
                self.block(body, inner)
            results.append((self.state, self.touched))
        if not is_in_order:
            self.state, self.touched, self.added_up = dict(before), touched, added_up
            self.merge(before, results)

    def merge(self, before, results):
        """Does what all passes did, each given as its last state and the cells that it touched."""
        for thing in members(before, "A"):
            if any((thing, CLASS, ()) not in state for state, _ in results):
                self.delete(thing)
                self.events.add("a delete in a pass")
        writes = {}
        for state, touched in results:
            for thing in (thing for thing in members(state, "A") if (thing, CLASS, ()) not in before):
                self.admit(thing, state[thing, CLASS, ()])
                self.events.add("a new in a pass")
            for cell in (cell for cell in touched if cell in state):
                writes.setdefault(cell, []).append((state[cell], touched[cell]))
        for cell, found in writes.items():
            (value, change), attribute = found[0], self.program.attributes[cell[1]]
            need(self.exists(cell[0]))
            need(all(other == found[0] if change is None else other[1] is not None for other in found))
            self.events |= {"equal writes" if change is None else "passes that add up"} if found[1:] else set()
            if change is not None and found[1:]:
                value, change = total_of(before[cell], found)
            if all(self.exists(i) for i, axis in zip(cell[2], attribute.axes, strict=True) if axis == "A"):
                within(value, None if attribute.name in self.added_up else attribute.bounds)
                self.write(cell, value, change)

    def finish(self):
        need(all(self.exists(value) for cell, value in self.state.items() if cell[1] == "boss"))

    def is_terminal(self):
        return self.value(self.program.goal, {}) or self.value(self.program.terminal, {})

    def step(self, action, arguments):
        self.block(action.body, arguments)
        self.block(self.program.after, {})
        if STEPS in self.state:
            self.state[STEPS] = min(self.state[STEPS] + 1, HORIZON)
        self.is_terminal()
        self.reward += self.value(self.program.reward, {})
        self.finish()

    def start(self):
        program = self.program
        self.state.update({(name, CLASS, ()): cls for name, cls in program.objects.items()})
        for name, cls in program.objects.items():
            for attribute in program.attributes_of(cls):
                cells = [(name, attribute.name, cell) for cell in cells_of(self.state, attribute.axes)]
                self.state.update(dict.fromkeys(cells, within(self.value(attribute.default, {}), attribute.bounds)))
        self.state.update({STEPS: 0} if "steps" in program.text else {})
        self.block(program.init, {})
        self.finish()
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
            for values in product(*(values_of(state, parameter) for parameter in action.parameters))
        ]
        return [(action, names) for action, names in ground if run.value(action.requires, names)] or FAULT
    except Faulted:
        return FAULT

"""Random well-typed programs. They declare only what they use, so that they compile quickly."""

import re
from collections import Counter
from functools import cached_property
from typing import Any, NamedTuple

from hardening.formulas import ATOM, TYPES, Formulas, Node, Where, binary, call, constant, gathered, variable
from hardening.reference import COLORS, HORIZON


class Attribute(NamedTuple):
    name: str
    type: str
    text: str
    bounds: Any = None
    axes: tuple = ()
    owner: str = "A"
    default: Node | None = None


class Parameter(NamedTuple):
    name: str
    type: str
    text: str
    bounds: Any
    values: list
    axes: tuple = ()


class Action(NamedTuple):
    name: str
    parameters: list
    requires: Node
    body: list


ATTRIBUTES = [
    Attribute("n", "int", "n: int[0..3]", (0, 3)),
    Attribute("k", "int", "k: int"),
    Attribute("extra", "int", "extra: int[0..3]", (0, 3), owner="B"),
    Attribute("stock", "int", "stock[Color]: int[0..3]", (0, 3), ("Color",)),
    Attribute("r", "real", "r: real"),
    Attribute("u", "real", "u: real[-3..4]", (-3, 4)),
    Attribute("on", "bool", "on: bool"),
    Attribute("lit", "bool", "lit[0..1, 0..2]: bool", None, (2, 3)),
    Attribute("knows", "bool", "knows[A]: bool", None, ("A",)),
    Attribute("owes", "int", "owes[A]: int[0..3]", (0, 3), ("A",)),
    Attribute("hue", "Color", "hue: Color"),
    Attribute("pos", "pair", "pos: (int[0..2], int[0..3])", [(0, 2), (0, 3)]),
    Attribute("link", "A", "link: A?"),
    Attribute("boss", "A", "boss: A", "object"),
]
FIXED = [
    Attribute("near", "bool", "near[A]: bool", None, ("A",), default=constant(False)),
    Attribute("toll", "int", "toll[A]: int", None, ("A",), default=constant(0)),
]
"""Sparse relations that only `init` writes."""


def names_of(parameters):
    """The type of each; an array stands for itself."""
    return {parameter.name: parameter if parameter.axes else parameter.type for parameter in parameters}


def braced(statements):
    return "{ " + "; ".join(statement.text for statement in statements) + " }"


class Program(Formulas):
    """Class B and task class T extend A. The objects are `a`, the group `bs`, and perhaps `others` and `t`.

    In half of the programs objects come and go. Some of the others have FIXED relations.
    """

    def __init__(self, random, size=2, statements=0):
        super().__init__(random)
        self.size, self.statements, self.has_turnover = size, 0, self.odds(2)
        self.indexes_group = not self.has_turnover or self.odds(5)
        self.has_fixed = not self.has_turnover and self.odds(3)
        self.group_size, self._effects = 3 if self.has_fixed else self.pick(2, 2, 1, 0, 3), []
        self.attributes = {attribute.name: attribute for attribute in FIXED if self.has_fixed}
        groups = [("a", "A", None), ("bs", "B", self.group_size)]
        groups += [("others", self.pick("A", "B"), 1)] * self.odds(2 if self.has_turnover else 4)
        groups += [("t", "T", None)] * (not self.has_fixed and self.odds(8))
        self.groups = groups[::-1] if self.odds(2) else groups
        self.objects = {
            name if count is None else f"{name}[{index}]": cls
            for name, cls, count in self.groups
            for index in range(1 if count is None else count)
        }
        self.capacities = Counter(self.objects.values())
        if self.has_turnover:
            self.lines["lasting"] = "def lasting() = a"
            for cls in "AB":
                self.capacities[cls] += self.pick(0, 1, 2, 3, 4)
                self.lines[cls] = f"capacity {cls} = {self.capacities[cls]}"
        never, state = constant(False), Where({})
        self.goal = self.expr("bool", state, 1) if size and self.odds(8) else never
        self.terminal = (
            self.expr("bool", state._replace(predicates=("goal", "stuck")), 1) if size and self.odds(8) else never
        )
        step = Where({}, chance=not self.odds(3), old=True, predicates=("goal", "terminal", "stuck"))
        self.actions = [self.action(step, size) for _ in range(1 + (size > 0 and self.odds(6)))]
        self.after = self.block(step, 1) if size > 1 and self.odds(4) else []
        self.reward = self.amount(step, 1) if size and self.odds(6) else constant(0)
        self.init = self.block(Where({}, chance=True), 1) if size > 1 and self.odds(2) else []
        if self.init and self.odds(2):
            condition = self.expr("bool", Where({}, chance=True), 1)
            self.init.append(Node("require", (condition,), f"require {condition.text}"))
        self.init[:0] = [self.fixing(attribute) for attribute in FIXED * 2 if self.has_fixed]
        while self.statements < statements:
            action = self.pick(*self.actions)
            action.body.extend(self.block(step._replace(names=names_of(action.parameters)), self.pick(1, 1, 2)))

    @cached_property
    def text(self):
        def declared(cls):
            own = [a for a in self.attributes.values() if a.owner == cls]
            return "{ " + ", ".join(a.text + (f" = {a.default.text}" if a.default else "") for a in own) + " }"

        lines = ["domain Random", f"class A {declared('A')}", f"class B extends A {declared('B')}"]
        lines += ["task class T extends A {}"] * ("t" in self.objects)
        lines += [f"object {name}{'' if n is None else [n]}: {cls}" for name, cls, n in self.groups]
        for action in self.actions:
            requires = f" requires {action.requires.text}" * (action.requires.text != "true")
            parameters = ", ".join(parameter.text for parameter in action.parameters)
            lines.append(f"action {action.name}({parameters}){requires} {braced(action.body)}")
        lines += [f"{word} {braced(getattr(self, word))}" for word in ("after", "init") if getattr(self, word)]
        settings = {word: getattr(self, word).text for word in ("goal", "terminal", "reward")}
        lines += [f"{word} {text}" for word, text in settings.items() if text not in ("false", "0")]
        return "\n".join([*lines, *self.lines.values(), "enum Color { red, green, blue }", f"horizon {HORIZON}"])

    @cached_property
    def lasting(self):
        """The objects that cannot be deleted."""
        rules = "\n".join(
            line for line in self.text.splitlines() if not line.startswith(("class ", "object ", "init "))
        )
        return ["a", "t", *(thing for thing in self.objects if thing.startswith("bs") and re.search(r"\bbs\[", rules))]

    def fixing(self, attribute):
        ends = (constant(thing, thing) for thing in self.random.choices(list(self.objects), k=2))
        value = constant(True if attribute.type == "bool" else self.pick(1, -3, 2**62))
        return self.assigned([self.related(attribute, *ends)], "", [value])

    def related(self, attribute, owner, index):
        return Node("attribute", (owner, attribute, [index]), f"{owner.at(ATOM)}.{attribute.name}[{index.text}]")

    def guarded(self, node, binder, where):
        """A condition or an int term, mostly joined with a cell of a FIXED relation at the binder's object."""
        if not self.has_fixed or binder.domain.kind != "objects" or self.odds(3):
            return node
        ends = [variable(binder.names[0]), self.leaf("A", where)][:: self.pick(1, -1)]
        is_term = node and node.type == "int"
        cell = self.related(FIXED[bool(is_term)], *ends)
        if not node:
            return cell
        left, right = [cell, node][:: self.pick(1, 1, -1)]
        return binary(left, "*" if is_term else self.pick("and", "and", "implies"), right)._replace(type=node.type)

    def attributes_of(self, cls):
        return [attribute for attribute in self.attributes.values() if attribute.owner in ("A", cls)]

    def some_value(self, attribute, random, objects):
        """A value for a state that is built by hand."""
        choices = {
            "int": [0, 1, 2, 3] if attribute.bounds else [0, 1, 2, 3, -1, -7, 63, 2**62, -(2**63)],
            "real": [0.0, 0.1, 0.5, 1.5, 2.5, -2.5] + [1e16, -1e308] * (not attribute.bounds),
            "bool": [True, False],
            "Color": COLORS,
            "pair": [(0, 0), (1, 2), (2, 1), (2, 0), (0, 1), (1, 3)],
            "A": [*objects, *[None] * (not attribute.bounds)],
        }
        return random.choice(choices[attribute.type])

    def declare(self, attribute):
        if attribute.name not in self.attributes:
            objects = ["a"] if self.has_turnover else self.objects
            value = self.some_value(attribute._replace(bounds=attribute.bounds or "any"), self.random, objects)
            default = constant(value, str(value)) if attribute.type == "A" else constant(value)
            must_be_constant = "t" in self.objects or (self.has_turnover and "A" in attribute.axes)
            if not must_be_constant and attribute.type == "bool" and self.odds(4):
                default = call("bernoulli", constant(0.25))
            self.attributes[attribute.name] = attribute._replace(default=default)
        return self.attributes[attribute.name]

    def attribute(self, type_, where, depth, owner=None):
        known = [name for name, other in where.names.items() if other in ("A", "B")]
        if owner is None:
            owner = variable(self.pick(*known)) if known and not self.odds(4) else constant("a")
            owner = self.expr(self.pick("A", "B"), where, depth) if depth > 0 or self.odds(12) else owner
        owner = owner._replace(text=f"({owner.text})") if owner.text[0] == "[" else owner
        is_b = owner.type == "B" or where.names.get(owner.text) == "B"
        fitting = [a for a in ATTRIBUTES if a.type == type_ and (a.owner == "A" or is_b)]
        attribute = self.declare(self.pick(*fitting, *[a for a in fitting if a.name in self.attributes] * 4))
        indexes = [
            self.below(axis, where, 0) if isinstance(axis, int) else self.expr(axis, where, 0)
            for axis in attribute.axes
        ]
        text = f"{owner.at(ATOM)}.{attribute.name}" + f"[{', '.join(i.text for i in indexes)}]" * bool(indexes)
        return Node("attribute", (owner, attribute, indexes), text)

    def parameters(self, are_listed=False):
        kinds = [
            ("A", "A", "object", []),
            ("B", "B", "object", []),
            ("int", "int[0..2]", (0, 2), [0, 1, 2]),
            ("Color", "Color", None, COLORS),
            ("bool", "bool", None, [False, True]),
        ]
        if not are_listed:
            kinds[1:2] = [("int", "int", None, []), ("real", "real", None, []), ("A", "A?", None, [])]
            kinds.append(("pair", "(int, int)", None, []))
        chosen = [(self.fresh("p"), *self.pick(*kinds)) for _ in range(self.pick(0, 1, 0, 1, 2))]
        return [Parameter(name, type_, f"{name}: {text}", *rest) for name, type_, text, *rest in chosen]

    def action(self, where, size):
        parameters = self.parameters(are_listed=True)
        if has_array := self.odds(8):
            name, axis = self.fresh("q"), self.pick("A", "B", "Color")
            type_, text, values = self.pick(("bool", "bool", [False, True]), ("int", "int[0..1]", [0, 1]))
            parameters[1:] = [Parameter(name, type_, f"{name}[{axis}]: {text}", None, values, (axis,))]
        names = names_of(parameters)
        requires = (
            self.expr("bool", Where(names), 1 + has_array) if self.odds(2 if has_array else 5) else constant(True)
        )
        return Action(self.fresh("act"), parameters, requires, self.block(where._replace(names=names), size))

    def amount(self, where, depth):
        return call("clamp", self.number(where, depth), constant(-99.0), constant(99.0))

    def block(self, where, depth):
        statements = []
        for _ in range(1 + (self.size > 0 and self.odds(4 if self.size < 2 else 2))):
            if self.has_turnover and self.odds(8):
                name, value = self.fresh("x"), self.new(where)
                statements.append(Node("let", ([name], value), f"let {name} = {value.text}"))
                where = where._replace(names={**where.names, name: value.type})
            elif self.odds(4):
                type_ = self.pick(*TYPES)
                names = [self.fresh("x") for _ in range(1 + (type_ == "pair" and self.odds(2)))]
                value = self.expr(type_, where, max(depth, 1))
                statements.append(Node("let", (names, value), f"let {', '.join(names)} = {value.text}"))
                where = where._replace(names={**where.names, **dict.fromkeys(names, "int" if names[1:] else type_)})
            statements.append(self.statement(where, depth))
        self.statements += len(statements)
        return statements

    def new(self, where):
        cls = self.pick("A", "B")
        known = self.attributes_of(cls)
        chosen = self.random.sample(known, min(len(known), self.pick(0, 1, 1, 2)))
        given = {attribute.name: self.stored(attribute, where, 0) for attribute in chosen}
        text = f"new {cls}({', '.join(f'{name} = {value.text}' for name, value in given.items())})"
        return Node("new", (cls, given), text, type=cls)

    def delete(self, where):
        """Mostly of an object that can go."""
        known = [name for name, other in where.names.items() if other in ("A", "B")]
        if not known and not self.odds(4):
            binder, inside = self.bound(where, Node("objects", ("B",), "B"), "B")
            condition, body = self.leaf("bool", inside, True), [self.delete(inside)]
            return Node("for", (binder, condition, body), f"for {binder.text} if {condition.text} {braced(body)}")
        target = variable(self.pick(*known)) if known and not self.odds(4) else self.attribute("A", where, 0)
        deletion = Node(
            "delete", (target,), f"delete {target.text}" if target.text[0].isalpha() else f"delete({target.text})"
        )
        condition = binary(target, "in", Node("objects", ("B",), "B"))
        return (
            deletion
            if self.odds(4)
            else Node("if", (condition, [deletion], []), f"if {condition.text} {braced([deletion])}")
        )

    def statement(self, where, depth):
        def branch():
            condition, then = self.expr("bool", where, 1), self.block(where, depth - 1)
            otherwise = self.block(where, depth - 1) if self.odds(3) else []
            text = f"if {condition.text} {braced(then)}" + f" else {braced(otherwise)}" * bool(otherwise)
            return Node("if", (condition, then, otherwise), text)

        def loop():
            binders, inside = [], where
            for _ in range(1 + self.odds(3)):
                binder, inside = self.binder(inside, 0, self.odds(2))
                binders.append(binder)
                if binder.domain.kind == "objects":
                    keeps_to_own = not (inside.own or inside.is_shared) and self.odds(3)
                    inside = inside._replace(own=binder.names[0] if keeps_to_own else None, is_shared=not keeps_to_own)
            condition = self.expr("bool", inside, 1) if self.odds(3) or "t" in self.objects else None
            condition = self.guarded(condition, binders[-1], inside)
            body, head = self.block(inside, depth - 1), ", ".join(binder.text for binder in binders)
            text = f"for {head}{f' if {condition.text}' if condition else ''} {braced(body)}"
            for binder in reversed(binders):
                condition, body = None, [Node("for", (binder, condition, body), text)]
            return body[0]

        def repeat():
            counter = self.place("int", where, 0)
            condition = binary(counter, "<", constant(2))
            condition = binary(condition, "and", self.expr("bool", where, 1)) if self.odds(2) else condition
            limit, count = self.pick(constant(2), self.below(4, where, 0)), self.assigned([counter], "+", [constant(1)])
            body = [*self.block(where, depth - 1), count]
            return Node(
                "while", (condition, limit, body), f"while {condition.text} at most {limit.text} {braced(body)}"
            )

        def lottery():
            first = self.probability(where)
            chances = self.pick([first], [first, binary(constant(1), "-", first)])
            branches = [self.block(where, depth - 1) for _ in "ab"]
            heads = [*(chance.text for chance in chances), "else"]
            text = " ".join(f"{head}: {braced(body)}" for head, body in zip(heads, branches, strict=False))
            return Node("random", (chances, branches), f"random {{ {text} }}")

        def reward():
            amount = self.amount(where, depth)
            return Node("reward", (amount,), f"reward {amount.text}")

        return self.one_of(
            *[lambda: self.assignment(where, max(depth, 1))] * 4,
            *[where.is_shared and (lambda: self.shared_assignment(where))] * 6,
            *[self.has_turnover and (lambda: self.delete(where))] * 2,
            self.has_turnover and (lambda: self.new(where)),
            self.has_turnover and (lambda: self.assigned([self.place("A", where, 0)], "", [self.new(where)])),
            where.old and reward,
            *[depth > 0 and maker for maker in (branch, *[loop] * 8, repeat)],
            depth > 0 and where.chance and lottery,
            depth > 0 and (lambda: self.effect(where, depth - 1)),
        )

    def shared_assignment(self, where):
        """One that several passes can well do together."""
        type_ = self.pick("int", "int", "real", "real", "pair", "bool", "A")
        owner = self.pick(None, None, constant("a"), self.attribute("A", where, 0))
        place = self.attribute(type_, where, 0, owner)
        if type_ in ("bool", "A") or self.odds(5):
            return self.assigned([place], "", [self.stored(place.parts[1], where, 0)])
        change = self.pick(constant(1), binary(self.below(3, where, 0), "-", constant(1))) if type_ == "int" else None
        return self.assigned([place], self.pick("+", "-"), [change or self.leaf(type_, where)])

    def effect(self, where, depth):
        """A call of an effect. One that is called again shares its locals with the first call."""
        key = (where.chance, where.old, bool(where.own), where.is_shared)
        if not (known := [effect for effect in self._effects if effect[0] == key]):
            name, parameters = self.fresh("e"), self.parameters()
            parameters += [Parameter("me", "A", "me: A", "object", [])] * bool(where.own)
            body = self.block(where._replace(names={p.name: p.type for p in parameters}, own=where.own and "me"), depth)
            self.lines[name] = f"effect {name}({', '.join(p.text for p in parameters)}) {braced(body)}"
            self._effects += (known := [(key, name, parameters, body)])
        _, name, parameters, body = known[0]
        arguments = [variable(where.own) if p.name == "me" else self.argument(p, where) for p in parameters]
        return Node("run", (parameters, arguments, body), call(name, *arguments).text)

    def place(self, type_, where, depth):
        return self.attribute(type_, where, depth, variable(where.own) if where.own else None)

    def assigned(self, places, sign, values):
        text = f"{', '.join(place.text for place in places)} {sign}= {', '.join(value.text for value in values)}"
        return Node("assign", (places, sign, values), text)

    def assignment(self, where, depth):
        places = [self.place(self.pick(*TYPES), where, self.odds(6)) for _ in range(1 + self.odds(5))]
        if self.odds(12):
            return self.assigned([self.place("int", where, 0) for _ in "xy"], "", [self.leaf("pair", where, True)])
        owner, attribute, indexes = places[0].parts
        if attribute.type in ("int", "real", "pair") and self.odds(5):
            return self.assigned(places[:1], self.pick("+", "-"), [self.expr(attribute.type, where, depth - 1)])
        if indexes and self.odds(4):
            places[0] = Node("attribute", (owner, attribute, []), f"{owner.at(ATOM)}.{attribute.name}")
        return self.assigned(places, "", [self.stored(place.parts[1], where, depth) for place in places])

    def stored(self, attribute, where, depth):
        """A value that mostly fits the attribute."""
        if attribute.type == "real":
            value = self.number(where, depth)
            return call("min", call("abs", value), constant(4.25)) if attribute.bounds else value
        if attribute.type == "pair" and not self.odds(3):
            return gathered("tuple", self.below(3, where, depth), self.below(4, where, 0))
        if attribute.type == "int" and attribute.bounds:
            return self.below(4, where, depth + 1)
        return self.expr(attribute.type, where, depth)

"""Random well-typed expressions, each as a tree for the plain evaluator and as text for the compiler."""

from typing import NamedTuple

from hardening.reference import COLORS

OPEN, IMPLIES, OR, AND, NOT, COMPARISON, RANGE, SUM, TERM, UNARY, POWER, ATOM = range(12)
LEVELS = {"implies": IMPLIES, "or": OR, "and": AND, "+": SUM, "-": SUM, "**": POWER}
LEVELS |= dict.fromkeys(["*", "/", "//", "%"], TERM)
TYPES = ["int", "int", "real", "bool", "Color", "pair", "A"]
ORDERS = ["<", "<=", ">", ">=", "==", "!="]
CONSTANTS = {
    "INTS": ([2, 0, 3, 1], "[2, 0, 3, 1]"),
    "RATES": ([0.5, 2.0, -1.25], "[0.5, 2, -1.25]"),
    "ROWS": ([[1], [], [2, 3]], "[[1], [], [2, 3]]"),
    "SPOTS": ([(0, 1), (2, 2), (1, 0)], "[(0, 1), (2, 2), (1, 0)]"),
    "MAP": ([".#.", "x.#", "..x"], 'grid """\n  .#.\n  x.#\n  ..x\n"""'),
}


class Node(NamedTuple):
    kind: str
    parts: tuple
    text: str
    level: int = ATOM
    type: str = ""

    def at(self, level):
        """The text, in parentheses only where precedence asks for them."""
        return self.text if self.level >= level else f"({self.text})"


class Binder(NamedTuple):
    names: list
    domain: Node
    text: str
    inner: "Binder | None" = None


class Where(NamedTuple):
    """What an expression or statement may do at its place."""

    names: dict
    chance: bool = False
    old: bool = False
    predicates: tuple = ()
    own: str | None = None
    """In a loop over objects that keeps to its own: the only name that is assigned to."""
    is_shared: bool = False
    """In a loop whose passes write anywhere."""


def constant(value, text=None):
    return Node("constant", (value,), text or str(value).lower(), UNARY if str(value)[0] == "-" else ATOM)


def variable(name):
    return Node("name", (name,), name)


def binary(left, sign, right):
    level = LEVELS.get(sign, COMPARISON)
    levels = {POWER: (ATOM, UNARY), IMPLIES: (OR, IMPLIES), COMPARISON: (RANGE, RANGE)}.get(level, (level, level + 1))
    return Node(sign, (left, right), f"{left.at(levels[0])} {sign} {right.at(levels[1])}", level)


def call(name, *arguments):
    return Node(name, arguments, f"{name}({', '.join(argument.text for argument in arguments)})")


def gathered(kind, *items):
    text = ", ".join(item.text for item in items)
    return Node(kind, items, f"({text})" if kind == "tuple" else f"[{text}]")


def indexed(whole, position):
    return Node("index", (whole, position), f"{whole.at(ATOM)}[{position.text}]")


def without(names, name):
    return {other: type_ for other, type_ in names.items() if other != name}


def widened(node):
    return Node("widen", (node,), node.text, node.level)


class Formulas:
    """The base of the generator of programs, which supplies `attribute`, `parameters`, `guarded` and the objects."""

    def __init__(self, random):
        self.random, self.lines, self._count = random, {}, 0
        self.indexes_group = True

    def pick(self, *options):
        return self.random.choice(options)

    def one_of(self, *makers):
        return self.random.choice([maker for maker in makers if maker])()

    def odds(self, one_in):
        return self.random.randrange(one_in) == one_in - 1

    def fresh(self, stem):
        self._count += 1
        return f"{stem}{self._count}"

    def named(self, name):
        self.lines[name] = f"const {name} = {CONSTANTS[name][1]}"
        return constant(CONSTANTS[name][0], name)

    def literal(self, type_):
        match type_:
            case "int":
                return constant(self.pick(2**62, 1 - 2**63, 2**31) if self.odds(30) else self.pick(1, 2, 3, 0, -1, 5))
            case "real":
                return constant(self.pick(1e308, 1e16) if self.odds(30) else self.pick(0.5, 0.1, 1.5, -2.5, 0.0, 3.0))
            case "pair":
                return gathered("tuple", constant(self.pick(0, 1, 2)), constant(self.pick(0, 1, 2)))
            case "A":
                return constant("a")
        return constant(self.pick(*COLORS) if type_ == "Color" else self.pick(True, False))

    def leaf(self, type_, where, varies=False):
        known = [name for name, other in where.names.items() if other == type_ or (type_, other) == ("A", "B")]
        if known and not varies and not self.odds(3):
            return variable(self.pick(*known))
        arrays = [(name, p) for name, p in where.names.items() if not isinstance(p, str) and p.type == type_]
        if arrays and self.odds(2):
            name, array = self.pick(*arrays)
            (index,) = indexes = [
                self.expr(axis, where._replace(names=without(where.names, name)), 0) for axis in array.axes
            ]
            return Node("argument", (name, array, indexes), f"{name}[{index.text}]")
        if type_ == "B" and not self.indexes_group:
            binder, inside = self.bound(where, Node("objects", ("B",), "B"), "B")
            member, condition = variable(binder.names[0])._replace(type="B"), self.leaf("bool", inside, True)
            return Node(
                "fold",
                ("the", binder, condition, member, None),
                f"the({member.text} for {binder.text} if {condition.text})",
            )
        if type_ == "B":
            return indexed(Node("objects", ("bs",), "bs"), self.below(self.group_size or 1, where, 0))
        return self.literal(type_) if not varies and self.odds(2) else self.attribute(type_, where, 0)

    def below(self, count, where, depth):
        """An int that is mostly from 0 up to the count, and that the checker cannot know."""
        value = self.expr("int", where, depth - 1) if depth > 0 else self.leaf("int", where)
        if depth < 1 and value.kind != "attribute":
            return binary(value, "%", constant(count))
        return value if self.odds(8) and value.kind == "attribute" else binary(value, "%", constant(count))

    def probability(self, where):
        if self.odds(2):
            return binary(self.below(3, where, 0), "/", constant(2))
        return constant(self.pick(0.5, 0.25, 1, 0))

    def number(self, where, depth):
        """A real, or an int that widens to one."""
        return widened(self.expr("int", where, depth)) if self.odds(2) else self.expr("real", where, depth)

    def expr(self, type_, where, depth):
        if depth <= 0:
            return self.leaf(type_, where)._replace(type=type_)
        depth -= 1 + self.odds(3)

        def inner(wanted=type_):
            return self.expr(wanted, where, depth)

        def conditional():
            parts = [inner("bool"), inner(), self.number(where, depth) if type_ == "real" else inner()]
            parts[2] = constant(None) if type_ == "A" and self.odds(3) else parts[2]
            return Node("if", tuple(parts), "if {} then {} else {}".format(*(part.text for part in parts)), OPEN)

        def local():
            name, value = self.fresh("l"), inner(self.pick(*TYPES))
            body = self.expr(type_, where._replace(names={**where.names, name: value.type}), depth)
            return Node("let", (name, value, body), f"let {name} = {value.text}: {body.text}", OPEN)

        special = getattr(self, f"_{type_.lower()}", None)
        return self.one_of(
            *[special and (lambda: special(inner, where, depth))] * 8,
            conditional,
            local,
            lambda: self.function(type_, where, depth),
            lambda: self.fold("choose" if where.chance and not self.odds(5) else "the", type_, where, depth),
            type_ != "B" and (lambda: self.attribute(type_, where, depth)),
            type_ != "B" and (lambda: indexed(gathered("list", inner(), inner()), self.below(2, where, 0))),
            where.old and (lambda: call("old", inner())),
        )._replace(type=type_)

    def _int(self, inner, where, depth):
        def categorical():
            first = self.probability(where)
            return call("categorical", gathered("list", first, constant(0), binary(constant(1), "-", first)))

        def built():
            name, last = self.fresh("v"), self.pick(0, 1, 2)
            reads = binary(variable(name), "+", self.leaf("int", where, True))
            item = self.pick(binary(variable(name), "*", variable(name)), reads)
            items = Node("built", (name, last, item), f"[{item.text} for {name} in -1..{last} if {name} != 0]")
            return indexed(items, self.below(last + 1, where, 0))

        return self.one_of(
            built,
            lambda: call("index", inner("Color"))._replace(kind="position"),
            where.chance and categorical,
            where.old and (lambda: Node("steps", (), "steps")),
            lambda: binary(inner(), self.pick("+", "-", "*"), inner()),
            lambda: binary(inner(), self.pick("//", "%"), self.pick(constant(-2), self.leaf("int", where, True))),
            lambda: binary(inner(), "**", self.pick(constant(2), self.leaf("int", where, True))),
            lambda: self.negated(inner()),
            lambda: call(self.pick("abs", "sign"), inner()),
            lambda: call(self.pick("min", "max"), inner(), inner()),
            lambda: call("clamp", inner(), self.leaf("int", where, True), constant(2)),
            lambda: call(self.pick("floor", "ceil", "round", "int", "sign"), inner("real")),
            lambda: call("round", call("hypot", *(self.below(9, where, depth) for _ in "xy"))),
            lambda: indexed(inner("pair"), self.below(2, where, 0)),
            lambda: indexed(self.named("INTS"), self.below(4, where, depth)),
            lambda: call("len", indexed(self.named("ROWS"), self.below(3, where, depth))),
            *[lambda: self.fold(self.pick("sum", "product", "min", "max", "count"), "int", where, depth)] * 3,
            where.chance and (lambda: call("binomial", self.below(4, where, 0), self.probability(where))),
            where.chance and (lambda: call("poisson", constant(self.pick(0.5, 2, 0)), self.below(3, where, 0))),
        )

    def _real(self, inner, where, depth):
        def by_color():
            color = inner("Color")
            return Node("index", (self.named("RATES"), Node("position", (color,), "")), f"RATES[{color.text}]")

        return self.one_of(
            lambda: binary(inner(), self.pick("+", "-", "*"), self.number(where, depth)),
            lambda: binary(self.number(where, depth), self.pick("/", "//", "%"), self.leaf("real", where, True)),
            lambda: binary(widened(inner("int")), "/", widened(constant(self.pick(3, -2)))),
            lambda: binary(self.leaf("real", where, True), "**", self.number(where, depth)),
            lambda: self.negated(inner()),
            lambda: call(self.pick("sqrt", "log", "exp"), self.leaf("real", where, True)),
            lambda: call(self.pick("sin", "cos", "tan", "abs"), inner()),
            lambda: call("atan2", inner(), constant(2)),
            lambda: call(self.pick("min", "max"), self.number(where, depth), inner()),
            by_color,
            *[lambda: self.fold(self.pick("sum", "product", "min", "max"), "real", where, depth)] * 3,
        )

    def _color(self, inner, where, depth):
        return self.one_of(inner, lambda: indexed(constant(COLORS, "Color"), self.below(3, where, depth)))

    def _pair(self, inner, where, depth):
        return self.one_of(
            lambda: gathered("tuple", inner("int"), inner("int")),
            lambda: binary(inner(), self.pick("+", "-"), inner()),
            lambda: indexed(self.named("SPOTS"), self.below(3, where, depth)),
        )

    def _bool(self, inner, where, depth):
        def negation():
            operand = inner()
            return Node("not", (operand,), f"not {operand.at(NOT)}", NOT)

        def chain():
            parts = (inner("int"), self.pick(*ORDERS), inner("int"), self.pick(*ORDERS), inner("int"))
            return Node("chain", parts, " ".join(p if isinstance(p, str) else p.at(RANGE) for p in parts), COMPARISON)

        def between():
            parts = (self.number(where, depth), widened(inner("int")), inner("real"))
            return Node("between", parts, "{} in {}..{}".format(*(part.at(SUM) for part in parts)), COMPARISON)

        def member():
            domain, type_ = self.domain(where, depth)
            return binary(inner("A" if type_ == "B" else type_), self.pick("in", "not in"), domain)

        def cell():
            place = self.leaf("pair", where, True)
            found = Node("cell", (self.named("MAP"), place), f"MAP[{place.text}]")
            return binary(found, "==", constant("#", '"#"'))

        def on_grid():
            self.named("MAP")
            return binary(inner("pair"), "in", constant([(x, y) for x in range(3) for y in range(3)], "MAP"))

        def predicate():
            word = self.pick(*where.predicates)
            return Node(word, (), word)

        type_ = self.pick(*TYPES)
        return self.one_of(
            *[lambda: binary(inner(), self.pick("and", "or", "implies"), inner())] * 2,
            lambda: binary(inner("int"), self.pick(*ORDERS), inner("int")),
            lambda: binary(inner("real"), self.pick(*ORDERS), self.number(where, depth)),
            lambda: binary(inner(type_), self.pick("==", "!="), inner(type_)),
            lambda: binary(inner("A"), "==", constant(None)),
            *[lambda: self.fold(self.pick("forall", "exists"), "bool", where, depth)] * 2,
            lambda: self.fold("distinct", type_, where, depth),
            where.predicates and predicate,
            *[where.chance and (lambda: call("bernoulli", self.probability(where)))] * 3,
            *(negation, chain, between, member, member, cell, on_grid),
        )

    def negated(self, operand):
        return Node("negate", (operand,), f"-{operand.at(UNARY)}", UNARY)

    def domain(self, where, depth, of_objects=False):
        """A domain, and the type of its members."""

        def objects():
            name = self.pick("A", "A", "B", "bs")
            return Node("objects", (name,), name), "A" if name == "A" else "B"

        def interval():
            low, high = constant(self.pick(0, 1, -1)), self.pick(constant(2), self.below(4, where, depth))
            return Node("range", (low, high), f"{low.at(SUM)}..{high.at(SUM)}", RANGE), "int"

        def cells():
            self.named("MAP")
            return constant([(2, 0), (0, 1), (2, 1), (1, 2)], 'cells(MAP, "x#")'), "pair"

        type_ = self.pick(*TYPES)
        return self.one_of(
            *[objects] * (20 if of_objects else 4),
            *(interval, interval, cells),
            lambda: (constant(COLORS, "Color"), "Color"),
            lambda: self.pick((self.named("INTS"), "int"), (self.named("SPOTS"), "pair")),
            lambda: (indexed(self.named("ROWS"), self.below(3, where, 0)), "int"),
            lambda: (gathered("list", *(self.expr(type_, where, depth) for _ in "ab")), type_),
        )

    def binder(self, where, depth, of_objects=False):
        """A binder, and the place inside it."""
        return self.bound(where, *self.domain(where, depth, of_objects))

    def bound(self, where, domain, type_):
        names = [self.fresh("v") for _ in range(1 + (type_ == "pair" and self.odds(2)))]
        pattern = f"({', '.join(names)})" if names[1:] else names[0]
        inside = where._replace(names={**where.names, **dict.fromkeys(names, "int" if names[1:] else type_)})
        return Binder(names, domain, f"{pattern} in {domain.at(RANGE)}"), inside

    def fold(self, kind, type_, where, depth):
        binder, inside = self.binder(where, depth - 1, type_ in ("A", "B"))
        if kind in ("forall", "exists"):
            body = self.guarded(self.expr("bool", inside, depth + 1 - self.odds(2)), binder, inside)
            return Node("fold", (kind, binder, None, body, None), f"{kind} {binder.text}: {body.text}", OPEN)
        second = None
        if self.odds(5):
            second, inside = self.binder(inside._replace(chance=False), 0)
            binder, inside = binder._replace(text=f"{binder.text}, {second.text}"), inside._replace(chance=where.chance)
        condition = self.expr("bool", inside, depth) if kind in ("the", "count") or self.odds(3) else None
        weight = self.below(3, inside, 0) if kind == "choose" and self.odds(3) else None
        element = self.expr(type_, inside, depth)
        if (kind, type_) == ("sum", "int") and self.odds(2):
            element = self.guarded(element, second or binder, inside)
        else:
            condition = self.guarded(condition, second or binder, inside)
        text = f"{binder.text.partition(' in ')[0] if kind == 'count' else element.text} for {binder.text}"
        text += (f" if {condition.text}" if condition else "") + (f" weighted {weight.text}" if weight else "")
        if second and kind == "sum" and type_ == "int":
            element, condition = Node("fold", (kind, second, condition, element, None), "", type="int"), None
        else:
            binder = binder._replace(inner=second)
        return Node("fold", (kind, binder, condition, element, weight), f"{kind}({text})")

    def function(self, type_, where, depth):
        name, parameters = self.fresh("f"), self.parameters()
        body = self.expr(type_, where._replace(names={p.name: p.type for p in parameters}), depth)
        word = "prop" if type_ == "bool" and not where.chance else "def"
        self.lines[name] = f"{word} {name}({', '.join(p.text for p in parameters)}) = {body.text}"
        arguments = [self.argument(parameter, where) for parameter in parameters]
        return Node("call", (parameters, arguments, body), call(name, *arguments).text)

    def argument(self, parameter, where):
        if isinstance(parameter.bounds, tuple):
            return self.below(3, where, 0)
        return self.number(where, 0) if parameter.type == "real" else self.expr(parameter.type, where, self.odds(3))

"""Random RDDL domains without chance, rich in the aggregations that the importer rewrites."""

import random
from itertools import product

OBJECTS = {"a": ["a1", "a2", "a3"], "b": ["b1", "b2"], "e": ["@p", "@q"]}
SHAPES = [(), ("a",), ("b",), ("a", "a"), ("a", "b"), ("e", "a"), ("e",)]


class _Writer:
    def __init__(self, seed):
        self.random, self.fluents, self.count = random.Random(seed), [], 0

    def declare(self, kind, how_many):
        made = [
            (f"{kind[0].upper()}{n}", kind, self.random.choice(SHAPES), self.random.choice(["bool", "bool", "int"]))
            for n in range(how_many)
        ]
        return [(name, kind, shape, "bool" if kind == "action" else type_) for name, kind, shape, type_ in made]

    def binders(self, types):
        self.count += len(types)
        return [(f"?v{self.count - n}", type_) for n, type_ in enumerate(types)]

    def read(self, type_, scope):
        options = {own: [name for name, other in scope if other == own][-2:] for own in OBJECTS}
        options["e"].append("@q")
        fitting = [f for f in self.fluents if f[3] == type_ and all(options[own] for own in f[2])]
        if not fitting:
            return "true" if type_ == "bool" else "2"
        name, _, shape, _ = self.random.choices(fitting, [1 + 2 * len(f[2]) for f in fitting])[0]
        return _applied(name, [self.random.choice(options[own]) for own in shape])

    def expression(self, type_, scope, depth):
        def part(wanted=type_, inside=scope):
            return self.expression(wanted, inside, depth - 1)

        pick = self.random.choice
        if depth <= 0:
            return (
                self.read(type_, scope)
                if type_ == "bool"
                else pick(["0", "1", "3", *[self.read(pick(["bool", "int"]), scope)] * 4])
            )
        if len(scope) < 4 and self.random.random() < 0.35:
            bound = self.binders(self.random.choices(list(OBJECTS), k=pick([1, 1, 2])))
            name = pick(["exists", "forall"] if type_ == "bool" else ["sum", "sum", "sum", "max", "prod"])
            body = self.expression(type_, scope + bound, max(1, depth - 1))
            if name == "prod":
                body = f"if ({part('bool', scope + bound)}) then {pick(['-1', f'sgn[{body}]'])} else 1"
            return f"({name}_{{{', '.join(f'{v} : {t}' for v, t in bound)}}} [{body}])"
        if type_ == "int":
            return pick(
                [
                    lambda: f"({part()} {pick('+-*')} {part()})",
                    lambda: f"({part('bool')} * {part()})",
                    lambda: f"(if ({part('bool')}) then {part()} else {pick(['0', part()])})",
                    lambda: f"(-{part()})",
                ]
            )()
        alike = [f"({x} {pick(['==', '~='])} {y})" for (x, s), (y, t) in product(scope, scope) if s == t and x != y]
        return pick(
            [
                *[lambda: f"({part()} {pick(['^', '^', '^', '|', '=>', '=>', '<=>'])} {part()})"] * 4,
                lambda: f"~{part()}",
                lambda: f"({part('int')} {pick(['<=', '>', '=='])} {part('int')})",
                lambda: f"({pick(alike or ['true'])} ^ {part()})",
            ]
        )()

    def cpf(self, fluent):
        name, kind, shape, type_ = fluent
        scope = self.binders(shape)
        value = self.expression(type_, scope, 4 if kind == "state" else 2)
        head = _applied(name + "'" * (kind == "state"), [variable for variable, _ in scope])
        return f"{head} = {value if type_ == 'bool' else f'mod[{value}, 7]'};"

    def facts(self, fluents):
        for name, _, shape, type_ in fluents:
            for cell in product(*map(OBJECTS.get, shape)):
                yield f"{_applied(name, cell)} = {self.random.choice(['true', 'false'] if type_ == 'bool' else '0125')};"


def _applied(name, arguments):
    return f"{name}({', '.join(arguments)})" if arguments else name


def random_domain(seed):
    """The text of a domain and its instance. An even seed has one action a step."""
    writer = _Writer(seed)
    fixed, states, actions, others = map(writer.declare, ("non", "state", "action", "interm"), (6, 10, 3, 3))
    writer.fluents, cpfs, preconditions = fixed + states, [], []
    for name, _, shape, _ in actions[:2]:
        scope = writer.binders(shape)
        rule = f"{_applied(name, [variable for variable, _ in scope])} => {writer.expression('bool', scope, 2)}"
        preconditions.append(
            f"forall_{{{', '.join(f'{v} : {t}' for v, t in scope)}}} [{rule}];" if scope else f"{rule};"
        )
    writer.fluents += actions * 2
    for fluent in others + states:
        cpfs.append(writer.cpf(fluent))
        writer.fluents.append((fluent[0] + "'" * (fluent[1] == "state"), *fluent[1:]))
    declarations = [
        f"{_applied(name, shape)} : {{ {kind}-fluent, {type_}"
        + ("" if kind == "interm" else f", default = {'false' if type_ == 'bool' else 0}")
        + " };"
        for name, kind, shape, type_ in fixed + states + actions + others
    ]
    return "\n".join(
        [
            "domain d { types { a : object; b : object; e : { @p, @q }; };",
            *("pvariables {", *declarations, "};", "cpfs {", *cpfs, "};"),
            f"reward = {writer.expression('int', [], 4)};",
            *("action-preconditions {", *preconditions, "}; }"),
            "instance i { domain = d; objects { a : {a1, a2, a3}; b : {b1, b2}; };",
            *("non-fluents {", *writer.facts(fixed), "};", "init-state {", *writer.facts(states), "};"),
            f"max-nondef-actions = {1 + 2 * (seed % 2)}; horizon = 40; discount = 1.0; }}\n",
        ]
    )

"""No word of the newer forms is reserved: a program that has it as a name means what it does with any other name."""

import pytest

import oomdp_lang as oomdp
from oomdp_lang.editor.formatter import formatted
from oomdp_lang.model import ir
from oomdp_lang.syntax.source import Source

WORDS = (
    "new delete capacity objective steps index char gamma beta categorical exponential geometric weibull average "
    "finite discounted goal_cost episode Episode"
)
BASE = "class C { x, y: int = 0 } object o: C effect f() { o.y += 1 } effect g(k: int) { o.y += k } def h() = o\n"
AS_A_VALUE = (
    "o.x = W o.y = W f() o.x = W g(1) o.x = W h().y = W if W == W { reward W } let z = W f() let v = W let u = v"
)
PROGRAMS = {
    "constant": f"const W = 2 const K = W action a {{ {AS_A_VALUE} }} reward W discount 0.5 task t {{ const W = 3 }}",
    "local": f"action a {{ let W = 2 {AS_A_VALUE} }}",
    "parameter": f"action a(W: int[0..1]) requires W in 0..1 or W > 2 {{ {AS_A_VALUE} }}",
    "binder": f"action a {{ for W in 0..1 {{ {AS_A_VALUE} }} }} goal exists W in C: W.x > sum(W for W in 0..1)",
    "object": "object W: C action a { W.x = 1 W.y = o.x W.x, W.y = 1, 2 let p = W W.x = 3 let q = W f() } goal W == o",
    "group": "object W[2]: C action a { W[0].x = o.x W [1].x = 2 for c in W { c.x = 1 } }",
    "effect": "effect W(c: C) { c.x = 1 } action a { W(o) o.x = o.y W (o) let v = o W(v) }",
    "function": "def W(k: int) = o action a { W(1).x = 1 o.x = o.y W(2).y = W(3).x }",
    "class": "class W extends C { m: W? = none } class D extends W {} object w: W action a(p: W) { p.m = w }",
    "enum": "enum W { i, j } class D { m: W = i n[W]: int = 0 } object d: D action a(p: W) { d.m = p }",
    "member": "enum E { i W j } class D { m: E = W n: E = i } object d: D action a { d.m = W d.n = W f() }",
    "attribute": "class D { m: int = 0 W n: int = 1 } object d: D(W = 2) action a { d.W = d.W d.m = d.W f() }",
    "action": "action W {} action a {} policy p { a if o.x > 0 W a W if true }",
    "task": "action a {} goal o.x > 0 task W {} task t extends W {} experiment W { target W }",
    "option": "action a {} option W { goal o.x > 0 }",
    "policy": "action a {} policy W { a }",
    "feature": "object W: C action a {} features { tiles(4) { o.x: 1 W.x: 1 W.y: 1 } }",
}


def meaning(text):
    """The checked rules without their names."""

    def shape(node):
        facts = [vars(node).get(field) for field in ("operator", "kind")]
        facts += [node.value] if isinstance(node, ir.Const) else [node.name] if isinstance(node, ir.Op) else []
        return type(node), facts, [shape(child) for child in ir.children(node)]

    model = oomdp.compile(text).task().model
    parts = (model.actions, model.after, model.goal, model.reward, model.object_lines)
    return [shape(node) for node in ir.children(parts)], len(model.attributes), model.objective


@pytest.mark.parametrize("kind", PROGRAMS)
def test_a_new_word_serves_as_a_name(kind):
    text = "domain W " + BASE + PROGRAMS[kind]
    expected = meaning(text.replace("W", "usual"))
    for word in WORDS.split():
        assert meaning(text.replace("W", word)) == expected, word
    for word in ("new", "delete"):
        assert meaning(text.replace("W", word).replace(" ", " # so\n")) == expected, word
        assert meaning(formatted(Source.of("f", text.replace("W", word)))) == expected, word


def test_a_constant_named_objective_is_what_set_replaces():
    model = oomdp.compile("domain D const objective = 1 action a {} objective finite").task(objective=2).model
    assert (model.constants["objective"].value, model.objective) == (2, "finite")

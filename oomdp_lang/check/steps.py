"""`steps`, the number of steps taken so far.

Where a rule reads it, the task gets one more object, whose one attribute counts. So keys, observations, mappings and
stored policies treat it as any other value.
"""

from typing import TYPE_CHECKING

from oomdp_lang.check.scope import Scope
from oomdp_lang.check.usage import Use
from oomdp_lang.model import ir, types
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.names import uses
from oomdp_lang.syntax.reserved import DEFAULT_HORIZON

if TYPE_CHECKING:
    from oomdp_lang.check.overrides import Declarations
    from oomdp_lang.check.symbols import SymbolTable

STEPS = "steps"


def declare_counter(found: "Declarations") -> None:
    """Adds `class Episode { steps: int[0..horizon] = 0 }` and `object episode: Episode`, if a rule reads `steps`."""
    read = None if STEPS in found.names else _first_read(found)
    if read is None:
        return
    span, horizon = read.span, found.settings.get("horizon")

    def free(word: str) -> tree.Name:
        return free(word + "_") if word in found.names else tree.Name(span, word)

    last = horizon.value if horizon else tree.Number(span, DEFAULT_HORIZON)
    type_ = tree.NamedType(span, tree.Name(span, "int"), tree.Range(span, tree.Number(span, 0), last))
    attribute = tree.Attribute(span, tree.Name(span, STEPS), (), type_, tree.Number(span, 0))
    cls = tree.Class(span, free("Episode"), None, False, (attribute,))
    found.counter = tree.Object(span, free("episode"), None, cls.name, ())
    found.names |= {cls.name.text: cls, found.counter.name.text: found.counter}


def _first_read(found: "Declarations") -> tree.Name | None:
    rules = [node for node in found.names.values() if isinstance(node, tree.Function | tree.Effect)]
    settings = [found.settings.get(word) for word in ("goal", "terminal", "reward")]
    for rule in (
        *rules,
        *found.actions.values(),
        found.after,
        *settings,
        *found.options.values(),
        *found.policies.values(),
    ):
        for name, space, visible in uses(rule, {}) if rule and STEPS in rule.span.text else ():
            if name.text == STEPS and space == "global" and STEPS not in visible:
                return name
    return None


def check_steps(node: tree.Name, scope: Scope) -> ir.Place:
    """The counter's attribute."""
    symbols = scope.symbols
    if symbols.declarations.counter is None:
        advice = (
            "read it in a function, effect, action, option or policy, or in `after`, `goal`, `terminal` or `reward`"
        )
        scope.fail(node.span, "`steps` is part of the state only if a rule reads it, and none does", advice)
    scope.use(Use.STATE, node.span)
    name = symbols.declarations.counter.name
    scope.usage.named.setdefault(name.text, node.span)
    group = symbols.group(name)
    attribute = symbols.attribute(group.cls, tree.Name(node.span, STEPS))
    return ir.Place(node.span, attribute.type, ir.Const(node.span, types.Ref(group.cls), group.ids[0]), attribute)


def counting(symbols: "SymbolTable") -> ir.Block:
    """What follows `after`: the counter goes up, as far as the horizon."""
    if (counter := symbols.declarations.counter) is None:
        return ()
    span = counter.span
    place = check_steps(counter.name, Scope(symbols))
    assert isinstance(place.type, types.Number) and place.type.bounds
    for write in (write for rule in symbols.rules for write in rule.writes if write.attribute is place.attribute):
        symbols.report(write.span, "`steps` counts by itself, and cannot be assigned")
    following = ir.Op(span, types.INT, "+", (place, ir.Const(span, types.INT, 1)))
    capped = ir.Op(span, place.type, "min", (following, ir.Const(span, types.INT, place.type.bounds[1])))
    return (ir.Assign(span, (place,), (capped,)),)

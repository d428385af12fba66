"""The words for faults that both the evaluator of constants and the compiled code can meet."""

from oomdp_lang import limits
from oomdp_lang.model import ir, types


def overflow(node: ir.Node) -> str:
    """An int left 64 bits."""
    return f"overflow: {node.span.quoted} does not fit in a 64-bit int"


def not_finite(node: ir.Node) -> str:
    """A real is infinite or not a number."""
    return f"{node.span.quoted} is not a finite number"


def division_by_zero(node: ir.Op) -> str:
    """The right side of `/`, `//` or `%` is 0."""
    return f"division by zero: {node.arguments[1].span.quoted} is 0"


def negative_power(node: ir.Op) -> str:
    """An int has a negative exponent."""
    return f"an int cannot be raised to the negative power {ir.VALUE}; make the base real"


def outside_list(node: ir.Op) -> str:
    """An index lies outside a list."""
    return f"the index {ir.VALUE} is outside the list {node.arguments[0].span.quoted}"


def outside_grid(node: ir.Op) -> str:
    """A place lies outside a grid."""
    return f"the place {ir.VALUE} is outside the grid {node.arguments[0].span.quoted}"


def crossed_bounds(node: ir.Expr) -> str:
    """The bounds of `clamp` or `uniform` are the wrong way round."""
    return f"the lower bound is above the upper one in {node.span.quoted}"


def no_values(node: ir.Fold) -> str:
    """A fold that needs a value has none."""
    return f"`{node.kind}` has no values to pick from"


def several_matches(node: ir.Fold) -> str:
    """`the` has more than one match."""
    return f"`the` found several matches in {node.domain.span.quoted}"


def fixed_message(attribute: ir.Attribute, owner: str) -> str:
    """An assignment reaches a task object."""
    return f"cannot assign `{attribute.name}` of {owner}: the values of a task object are fixed"


def no_room(cls: types.Class, capacity: int) -> str:
    """A `new` goes past the capacity of its class."""
    advice = f"raise it with `capacity {cls.name} = …`"
    return f"there is no room for another `{cls.name}`: its capacity is {capacity}; {advice}"


def undeletable(owner: str, is_task: bool) -> str:
    """A `delete` reaches an object that must always exist."""
    return f"cannot delete {owner}: " + (
        "it is a task object" if is_task else "a rule names it, so it must always exist"
    )


def too_many_passes() -> str:
    """A step, or a search for legal actions, runs too long."""
    return f"the loops of one step took more than the limit of {limits.LOOP_PASSES:,} passes"

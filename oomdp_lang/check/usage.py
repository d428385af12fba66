"""What a piece of a program does besides giving a value. The checker gathers it, and forbids it where it must."""

from dataclasses import dataclass, field
from enum import Enum

from oomdp_lang.model import ir
from oomdp_lang.syntax.diagnostics import Diagnostic
from oomdp_lang.syntax.source import Span
from oomdp_lang.value_classes import value_class


class Use(Enum):
    """Something that some bodies may not do. The value says it in a message's words."""

    CHANCE = "draws by chance"
    OLD = "reads the state before a step"
    STATE = "reads an attribute"
    OBJECTS = "uses objects"
    EXISTENCE = "ranges over objects that come and go"
    REWARD = "adds a reward"
    REQUIRE = "uses `require`, which belongs in `init`"


@value_class
class Write:
    """An assignment to an attribute."""

    span: Span
    owner: ir.Expr
    attribute: ir.Attribute
    is_certain: bool
    """No condition stands between the start of the body and this write."""


@dataclass
class Usage:
    """All that one body does, its calls included."""

    uses: dict[Use, Span] = field(default_factory=dict)
    named: dict[str, Span] = field(default_factory=dict)
    indexed: dict[str, Span] = field(default_factory=dict)
    writes: list[Write] = field(default_factory=list)
    certain_faults: list[Diagnostic] = field(default_factory=list)
    """Faults that the body meets whenever it runs. A function's are reported only where it is surely called."""
    size: int = 0
    """The nodes of the body once its calls are inlined."""
    depth: int = 0
    """How deeply those nodes nest."""
    span: Span | None = None
    """The first of them."""


OF_ONE_STATE = (Use.CHANCE, Use.OLD)
"""What a formula about one state cannot do."""

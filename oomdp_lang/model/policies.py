"""A checked `policy` block."""

from collections.abc import Mapping

from oomdp_lang.model import ir
from oomdp_lang.syntax.source import Span
from oomdp_lang.syntax.tree import Record

AS_METHOD = "policy "
"""With a policy's name after it: the method that follows that policy and learns nothing."""


class Rule(Record):
    """An action for each binding that meets the condition. Of the legal ones, those of the greatest score stay."""

    span: Span
    action: str
    arguments: tuple[ir.Expr, ...]
    binders: tuple[tuple[ir.Local, ir.Domain], ...]
    condition: ir.Expr | None
    score: ir.Expr | None


class DecisionList(Record):
    """Rules in order. The first that has a legal action decides."""

    rules: tuple[Rule, ...]
    first_named: Mapping[str, Span]
    """Where it first names an object or a group. That does not change the task's symmetry."""
    first_indexed: Mapping[str, Span]
    """Where it first indexes a group."""

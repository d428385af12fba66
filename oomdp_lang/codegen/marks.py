"""Emits the functions that evaluate a view in a state."""

from collections.abc import Sequence
from contextlib import ExitStack

from oomdp_lang.codegen import functions  # noqa: F401 (it registers all emitters)
from oomdp_lang.codegen.chance import Generator
from oomdp_lang.codegen.code import Value
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.layout import Layout
from oomdp_lang.codegen.unit import DOUBLE, WORD, Unit
from oomdp_lang.model import ir, types
from oomdp_lang.model.marks import REAL_FIELDS, WHOLE_FIELDS, Mark, View

MOST_SHAPES = 100_000
LABEL_START = 1 + len(REAL_FIELDS) + len(WHOLE_FIELDS)


def label_values(mark: Mark) -> list[ir.Expr]:
    """The parts of a label that depend on the state."""
    return [part for part in mark.label if not isinstance(part, str)]


def words_of(values: Sequence[ir.Expr]) -> int:
    """The words that these scalars and tuples take."""
    return sum(len(types.scalars(value.type)) for value in values)


def row_width(view: View) -> int:
    """The words of one shape's row."""
    return LABEL_START + max((words_of(label_values(mark)) for mark in view.marks), default=0)


def view_unit(layout: Layout, view: View) -> Unit:
    """`marks(context, state, _, rows)` gives the number of shapes, and writes a row for each.

    A row holds the mark's number, its fields and its label's values. `shown(context, state, _, words)` writes the
    values of `show`.
    """
    unit = Unit()
    code = Emitter(unit, "marks", layout, Generator)
    count = code.cell(0)
    for number, mark in enumerate(view.marks):
        with ExitStack() as blocks:
            for loop in mark.loops:
                blocks.enter_context(code.each(loop.local, code.members(loop.domain), mark.span))
                if loop.condition:
                    blocks.enter_context(code.if_then(code.value(loop.condition)))
            message = f"a picture can hold {MOST_SHAPES:,} shapes at most"
            code.require(code.compare(code.load(count), "<", MOST_SHAPES), mark.span, message)
            _emit_row(number, mark, code.at(code.output, code.mul(code.load(count), WORD(row_width(view)))), code)
            code.increase(count)
    code.ret(code.load(count))

    code = Emitter(unit, "shown", layout, Generator)
    _emit_values([value for _, value in view.shown], code.output, code)
    code.ret(WORD(0))
    return unit


def _emit_row(number: int, mark: Mark, row: Value, code: Emitter) -> None:
    code.put(row, 0, number)
    for position, name in enumerate((*REAL_FIELDS, *WHOLE_FIELDS), 1):
        absent = DOUBLE(0.0) if name in REAL_FIELDS else WORD(-1)
        value = code.value(mark.fields[name]) if name in mark.fields else absent
        if name in REAL_FIELDS and value.type != DOUBLE:
            value = code.sitofp(value, DOUBLE)
        code.put(row, position, code.to_word(value))
    _emit_values(label_values(mark), code.at(row, LABEL_START), code)


def _emit_values(values: Sequence[ir.Expr], words: Value, code: Emitter) -> None:
    for position, part in enumerate([part for value in values for part in code.parts(code.value(value))]):
        code.put(words, position, code.to_word(part))

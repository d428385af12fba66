"""Reads the text of a grid."""

import unicodedata
from collections import Counter
from textwrap import dedent

from oomdp_lang.model.grids import Grid
from oomdp_lang.syntax.diagnostics import CheckError, Diagnostic
from oomdp_lang.syntax.source import Span


def read_grid(span: Span) -> Grid:
    """The grid in a literal, without its common indent. Its rows must be equally long."""
    start = span.start + span.text.index('"""') + 3
    lines = span.source.text[start : span.end - 3].split("\n")
    rows = []
    for line, row in zip(lines, dedent("\n".join(lines)).split("\n"), strict=True):
        row, end = row.rstrip(), start + len(line.rstrip())
        rows.append((row, Span(span.source, end - len(row), end)))
        start += len(line) + 1
    filled = [number for number, (row, _) in enumerate(rows) if row]
    if not filled:
        raise CheckError([Diagnostic(span, "this grid has no rows")])
    rows = rows[filled[0] : filled[-1] + 1]
    widths = [len(row) for row, _ in rows]
    usual = Counter(widths).most_common(1)[0][0]
    for row, place in rows:
        if "\t" in row:
            raise CheckError([Diagnostic(place, "a grid cannot hold a tab; indent all its rows alike")])
        if odd := next((char for char in row if not char.isprintable()), None):
            message = f"a grid cannot hold the invisible character {unicodedata.name(odd, ascii(odd))}; type a space"
            raise CheckError([Diagnostic(place, message)])
    for row, place in rows:
        if len(row) != usual:
            message = f"this row of the grid has {len(row)} cells, but the others have {usual}"
            note = "white space at the end of a row does not count, so write empty cells as `.`"
            raise CheckError([Diagnostic(place, message, (note,) if len(row) < usual else ())])
    return Grid(tuple(row for row, _ in reversed(rows)))

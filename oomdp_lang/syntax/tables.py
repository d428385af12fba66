"""Reads large lists of plain numbers as JSON, which is a hundred times as fast as parsing them."""

import json
import math
import re
from itertools import chain
from typing import Any

from oomdp_lang import limits
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.source import Source, Span

_SHORTEST = 500
"""In characters."""
_PLAIN = r"[-+0-9.,\s\[\]Etruefals]"
_START = re.compile(rf'#[^\n]*|"""[\s\S]*?"""|"[^"\n]*"|\bsweep\s+\w+\s+in\s*\[|(\[)(?={_PLAIN}{{{_SHORTEST}}})')
"""The values of a `sweep` each keep their own text."""
_MOST_MISSES = 100


def without_tables(text: str, source: Source) -> tuple[str, dict[int, tree.Table]]:
    """The text with the inside of each table blank, and the tables by where they start."""
    pieces, tables, done, position, misses = [], {}, 0, 0, 0
    while misses < _MOST_MISSES and (found := _START.search(text, position)):
        position = found.end()
        if not found[1]:
            continue
        table = _table_at(text, found.start(), source)
        misses, position = misses + (not table), table.span.end if table else position
        if table and position - found.start() >= _SHORTEST:
            tables[found.start()] = table
            pieces += [text[done : found.end()], " " * (position - 1 - found.end())]
            done = position - 1
    return "".join([*pieces, text[done:]]), tables


def _table_at(text: str, start: int, source: Source) -> tree.Table | None:
    """The list that starts here, if its items are all numbers or all bools at one depth."""
    try:
        value, end = json.JSONDecoder().raw_decode(text, start)
    except (ValueError, RecursionError):
        return None
    items, lengths = [value], []
    while (kinds := set(map(type, items))) == {list}:
        lengths.append((min(map(len, items)), max(map(len, items))))
        items = list(chain.from_iterable(items))
    if len(items) < 2 or len(lengths) > limits.LIST_DEPTH or not (kinds == {bool} or kinds <= {int, float}):
        return None
    if int in kinds and not all(abs(item) < 2**63 for item in items if type(item) is int):
        return None
    if float in kinds and not all(map(math.isfinite, items)):
        return None
    item_type = float if float in kinds else kinds.pop()
    return tree.Table(Span(source, start, end), _frozen(value, len(lengths), item_type), item_type, tuple(lengths))


def _frozen(value: list[Any], depth: int, item_type: type) -> tuple[Any, ...]:
    return tuple(map(item_type, value)) if depth == 1 else tuple(_frozen(row, depth - 1, item_type) for row in value)

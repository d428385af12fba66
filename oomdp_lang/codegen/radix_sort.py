"""Emits a least-significant-digit radix sort, which takes linear time."""

from oomdp_lang.codegen.code import Code, Value
from oomdp_lang.codegen.unit import WORD

LOWEST_BIT = 32
"""An item is sorted by its bits from this one up. Those below are the caller's."""
_DIGIT_BITS = 8


def radix_sort(items: Value, count: int, bits: int, code: Code) -> Value:
    """The address of the items in the stable order of so many bits. It may overwrite them."""
    other, starts = (code.at(code.context, code.unit.reserve(words)) for words in (count, 1 << _DIGIT_BITS))
    for low in range(0, bits, _DIGIT_BITS):
        digits, total = 1 << min(_DIGIT_BITS, bits - low), code.cell(0)

        def start_of(item: Value, shift: int = LOWEST_BIT + low, mask: int = digits - 1) -> Value:
            return code.at(starts, code.and_(code.lshr(item, WORD(shift)), WORD(mask)))

        with code.count(digits) as digit:
            code.put(starts, digit, 0)
        with code.count(count) as position:
            code.increase(start_of(code.get(items, position)))
        with code.count(digits) as digit:
            size = code.get(starts, digit)
            code.put(starts, digit, code.load(total))
            code.increase(total, size)
        with code.count(count) as position:
            item = code.get(items, position)
            code.put(other, code.load(start_of(item)), item)
            code.increase(start_of(item))
        items, other = other, items
    return items

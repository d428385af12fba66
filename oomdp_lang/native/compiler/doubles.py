"""Numba's type for an array of doubles that may be coded. Kernels can index it, and ask for its length."""

import operator
from contextlib import ExitStack
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model


class Doubles(types.Type):
    """It is laid out as the tuple of its parts."""

    types = types.uint8[::1], types.uint16[::1], types.float64[::1]


DOUBLES = Doubles("oomdp_doubles")


@register_model(Doubles)
class _Model(models.StructModel):
    def __init__(self, manager: Any, type_: Any) -> None:
        super().__init__(manager, type_, list(zip(("bytes", "codes", "table"), Doubles.types, strict=True)))


@infer_global(operator.getitem)
class _Item(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        is_ours = arguments[0] == DOUBLES and isinstance(arguments[1], types.Integer)
        return types.float64(DOUBLES, types.uint64) if is_ours else None


@infer_global(len)
class _Length(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        return types.int64(DOUBLES) if arguments[0] == DOUBLES else None


def _arrays(target: Any, builder: Any, value: Any) -> list[Any]:
    return [target.make_array(t)(target, builder, builder.extract_value(value, n)) for n, t in enumerate(Doubles.types)]


@lower_builtin(operator.getitem, Doubles, types.uint64)
def _item(target: Any, builder: Any, signature: Any, values: Any) -> Any:
    *both, table = _arrays(target, builder, values[0])
    place = cgutils.alloca_once_value(builder, values[1])
    with ExitStack() as branches:
        for codes in both:
            has_codes, has_none = branches.enter_context(builder.if_else(cgutils.is_not_null(builder, codes.nitems)))
            with has_codes:
                builder.store(builder.zext(builder.load(builder.gep(codes.data, [values[1]])), values[1].type), place)
            branches.enter_context(has_none)
    return builder.load(builder.gep(table.data, [builder.load(place)]))


@lower_builtin(len, Doubles)
def _length(target: Any, builder: Any, signature: Any, values: Any) -> Any:
    bytes_, codes, table = _arrays(target, builder, values[0])
    count = builder.add(bytes_.nitems, codes.nitems)
    return builder.select(cgutils.is_not_null(builder, count), count, table.nitems)

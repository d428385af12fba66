"""One LLVM module in the making, with its constants, scratch space and fault sites."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir as ll

from oomdp_lang import limits
from oomdp_lang.errors import OomdpError
from oomdp_lang.model import types
from oomdp_lang.native import abi
from oomdp_lang.syntax.source import Span
from oomdp_lang.value_classes import value_class

T = TypeVar("T")

BIT, BYTE, WORD, DOUBLE = ll.IntType(1), ll.IntType(8), ll.IntType(64), ll.DoubleType()
WORDS = WORD.as_pointer()
SIGNATURE = ll.FunctionType(WORD, [WORDS, WORDS, WORD, WORDS])
_SMALL_TABLE = 256


@value_class
class Site:
    """A place that can fault. The value that its message shows, if any, is left in the context."""

    span: Span
    message: str
    value_type: types.Type | None = None
    value_offset: int = 0


class Unit:
    """Functions that are compiled together and share one layout of the context."""

    def __init__(self) -> None:
        self.module = ll.Module(context=ll.Context())
        self.sites: list[Site] = []
        self.context_words = abi.HEADER_WORDS
        self.data: list[np.ndarray] = []
        """Large constants, which the code reads by address."""
        self._made: dict[tuple[int, object], tuple[object, Any]] = {}

    def reserve(self, words: int) -> int:
        """The offset of that much scratch space in the context."""
        self.context_words += words
        if 8 * self.context_words > limits.TABLE_BYTES:
            raise OomdpError(f"this task's draws and folds need more than the limit of {limits.TABLE_BYTES >> 30} GiB")
        return self.context_words - words

    def site(self, span: Span, message: str, value_type: types.Type | None = None) -> int:
        """Registers a place that can fault, and gives its number."""
        offset = self.reserve(len(types.scalars(value_type))) if value_type else 0
        self.sites.append(Site(span, message, value_type, offset))
        return len(self.sites) - 1

    def constant(self, value: Any, type_: types.Type) -> ll.Constant:
        """A value of the model as an LLVM constant. Lists and grids become tables."""
        if isinstance(type_, types.Tuple):
            return ll.Constant(llvm_type(type_), list(map(self.constant, value, type_.items)))
        if types.is_scalar(type_):
            return ll.Constant(llvm_type(type_), float(value) if types.is_real(type_) else int(value))
        return self.once(value, type_, lambda: ll.Constant(llvm_type(type_), self._fields(value, type_)))

    def _fields(self, value: Any, type_: types.Type) -> list[int | ll.Constant]:
        if isinstance(type_, types.List) and _is_large(type_):
            return [WORD(self._stored(value, type_)).inttoptr(llvm_type(type_.item).as_pointer()), len(value)]
        if isinstance(type_, types.List):
            return [self.table(llvm_type(type_.item), [self.constant(v, type_.item) for v in value]), len(value)]
        return [self.table(WORD, [ord(char) for row in value.rows for char in row]), value.width, value.height]

    def _stored(self, items: Any, type_: types.List) -> int:
        """The address of a list's items, laid out as LLVM would. As code they would take long to compile."""

        def store() -> int:
            inner = type_.item
            if isinstance(inner, types.List):
                return self.hold(np.array([(self._stored(item, inner), len(item)) for item in items], np.int64))
            kinds = ["?" if t == types.BOOL else "f8" if types.is_real(t) else "i8" for t in types.scalars(inner)]
            return self.hold(np.array(list(items), np.dtype(",".join(kinds), align=True)))

        return self.once(items, ("stored", type_), store)

    def hold(self, array: np.ndarray) -> int:
        """The address of an array that lives as long as the code."""
        self.data.append(array)
        return array.ctypes.data

    def once(self, value: object, purpose: object, make: Callable[[], T]) -> T:
        """What is made of a large constant, however often the program mentions it."""
        key = id(value), purpose
        if key not in self._made:
            self._made[key] = value, make()  # Holding the value keeps its id unique.
        return self._made[key][1]

    def table(self, item_type: ll.Type, items: Sequence[int | ll.Constant]) -> ll.Constant:
        """A pointer to constant data."""
        array = ll.Constant(ll.ArrayType(item_type, len(items)), items)
        variable = ll.GlobalVariable(self.module, array.type, self.module.get_unique_name("table"))
        variable.initializer, variable.global_constant, variable.linkage = array, True, "private"
        return variable.bitcast(item_type.as_pointer())

    def external(self, name: str, result: ll.Type, *parameters: ll.Type) -> ll.Function:
        """A function without side effects from LLVM or the maths library."""
        if name not in self.module.globals:
            function = ll.Function(self.module, ll.FunctionType(result, parameters), name)
            function.attributes.add("readnone")
            function.attributes.add("nounwind")
        return self.module.globals[name]


def _is_large(type_: types.Type) -> bool:
    """Whether a list may have many scalars, and no grids."""
    most = 1
    while isinstance(type_, types.List):
        most, type_ = most * type_.longest, type_.item
    return most > _SMALL_TABLE and type_ != types.GRID


def llvm_type(type_: types.Type) -> ll.Type:
    """A list is its address and length; a grid is its address, width and height."""
    match type_:
        case types.Tuple():
            return ll.LiteralStructType(map(llvm_type, type_.items))
        case types.List():
            return ll.LiteralStructType([llvm_type(type_.item).as_pointer(), WORD])
        case types.GRID:
            return ll.LiteralStructType([WORDS, WORD, WORD])
    if isinstance(type_, types.Array):
        return WORDS
    return BIT if type_ == types.BOOL else DOUBLE if types.is_real(type_) else WORD

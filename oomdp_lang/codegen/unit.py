"""One LLVM module in the making, with its constants, scratch space and fault sites."""

from dataclasses import dataclass
from typing import Any

from llvmlite import ir as ll

from oomdp_lang.model import types
from oomdp_lang.native import abi
from oomdp_lang.syntax.source import Span

BIT, BYTE, WORD, DOUBLE = ll.IntType(1), ll.IntType(8), ll.IntType(64), ll.DoubleType()
WORDS = WORD.as_pointer()
SIGNATURE = ll.FunctionType(WORD, [WORDS, WORDS, WORD, WORDS])


@dataclass(frozen=True)
class Site:
    """A place that can fault. The value that its message shows, if any, is left in the context."""

    span: Span
    message: str
    value_type: types.Type | None = None
    value_offset: int = 0


class Unit:
    def __init__(self) -> None:
        self.module = ll.Module(context=ll.Context())
        self.sites: list[Site] = []
        self.context_words = abi.HEADER_WORDS
        self._tables: dict[tuple[int, types.Type], tuple[Any, ll.Constant]] = {}

    def reserve(self, words: int) -> int:
        """The offset of that much scratch space in the context."""
        self.context_words += words
        return self.context_words - words

    def site(self, span: Span, message: str, value_type: types.Type | None = None) -> int:
        offset = self.reserve(len(types.scalars(value_type))) if value_type else 0
        self.sites.append(Site(span, message, value_type, offset))
        return len(self.sites) - 1

    def constant(self, value: Any, type_: types.Type) -> ll.Constant:
        if isinstance(type_, types.Tuple):
            return ll.Constant(llvm_type(type_), list(map(self.constant, value, type_.items)))
        if types.is_scalar(type_):
            return ll.Constant(llvm_type(type_), float(value) if types.is_real(type_) else int(value))
        key = id(value), type_
        if key not in self._tables:
            if isinstance(type_, types.List):
                parts = [self.table(llvm_type(type_.item), [self.constant(v, type_.item) for v in value]), len(value)]
            else:
                parts = [self.table(WORD, [ord(char) for row in value.rows for char in row]), value.width, value.height]
            self._tables[key] = value, ll.Constant(llvm_type(type_), parts)  # Holding the value keeps its id unique.
        return self._tables[key][1]

    def table(self, item_type: ll.Type, items: list[Any] | bytearray) -> ll.Constant:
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


def llvm_type(type_: types.Type) -> ll.Type:
    """A list is its address and length; a grid is its address, width and height."""
    match type_:
        case types.Tuple():
            return ll.LiteralStructType(map(llvm_type, type_.items))
        case types.List():
            return ll.LiteralStructType([llvm_type(type_.item).as_pointer(), WORD])
        case types.GRID:
            return ll.LiteralStructType([WORDS, WORD, WORD])
    return BIT if type_ == types.BOOL else DOUBLE if types.is_real(type_) else WORD

"""The observation that is a state's number, found by a binary search for its key."""

from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.keys import KeyPlan
from oomdp_lang.codegen.observations import Observation
from oomdp_lang.codegen.unit import BIT, SIGNATURE, WORD, WORDS

ARGUMENTS = ("key_function", "key_context", "key", "unpack_function", "template", "table", "count")
"""The words that `observe` finds in its context. The table has a row of key and number for each state, in order."""


class StateNumber(Observation):
    """It also renames the objects as the key orders them, so that an action means the same in all equal states."""

    size, dtype = 1, "i8"

    def __init__(self, plan: KeyPlan) -> None:
        super().__init__(plan.layout)
        self.key_words = plan.words
        self.arguments_at = 0
        """Their offset in the context, once `observe` is emitted."""

    def emit(self, code: Emitter) -> None:
        self.arguments_at = code.unit.reserve(len(ARGUMENTS))
        given = {name: code.get(code.context, offset) for offset, name in enumerate(ARGUMENTS, self.arguments_at)}
        context, key, template, table = (
            code.inttoptr(given[name], WORDS) for name in ("key_context", "key", "template", "table")
        )
        code.call(code.inttoptr(given["key_function"], SIGNATURE.as_pointer()), [context, code.input, WORD(0), key])
        low, high, found = code.cell(0), code.cell(given["count"]), code.cell(0)
        with code.forever() as leave_if:
            is_left = code.compare(code.load(low), "<", code.load(high))
            within = " within the horizon" * (self.model.objective == "finite")
            message = f"this state cannot be reached from the start{within}, so it has no number"
            code.require(is_left, self.model.origin, message)
            middle = code.lshr(code.add(code.load(low), code.load(high)), WORD(1))
            row = code.at(table, code.mul(middle, WORD(self.key_words + 1)))
            is_same, is_before = code.cell(BIT(1)), code.cell(BIT(0))
            with code.span(0, self.key_words - 1) as (position, leave_row_if):
                code.store(code.compare(code.get(row, position), "==", code.get(key, position)), is_same)
                code.store(code.compare(code.get(row, position), "<", code.get(key, position)), is_before)
                leave_row_if(code.not_(code.load(is_same)))
            code.store(code.get(row, self.key_words), found)
            leave_if(code.load(is_same))
            code.store(code.select(code.load(is_before), code.plus(middle, 1), code.load(low)), low)
            code.store(code.select(code.load(is_before), code.load(high), middle), high)
        code.put(code.output, 0, code.load(found))
        code.copy(code.input, template, self.layout.size)
        code.call(code.inttoptr(given["unpack_function"], SIGNATURE.as_pointer()), [context, key, WORD(0), code.input])
        code.ret(WORD(0))

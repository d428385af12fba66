"""Steps that LLVM can vectorise across environments: real arithmetic and conditions, without loops or draws.

Such a step runs speculatively, with a flag in place of each fault. An environment that raises the flag is stepped
again in the ordinary way.
"""

from oomdp_lang.codegen.arithmetic import maths
from oomdp_lang.codegen.chance import Generator
from oomdp_lang.codegen.code import Value
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.layout import Layout
from oomdp_lang.codegen.trigonometry import is_reducible, sine_or_cosine
from oomdp_lang.codegen.unit import BIT, WORD, Unit
from oomdp_lang.model import ir, types
from oomdp_lang.model.task import TaskModel
from oomdp_lang.syntax.source import Span

FAILED = -1
_MOST_WORDS = 16
"""So many fit the stack buffers that LLVM turns into registers."""
_MOST_NODES = 1000
"""Every lane runs every branch, so long programs gain nothing."""
_PLAIN = (
    *(ir.Var, ir.Select, ir.Bind, ir.Narrow, ir.Old, ir.Fail, ir.Function, ir.Call),
    *(ir.Let, ir.Assign, ir.If, ir.Reward, ir.Effect, ir.Run, ir.Action),
)
_OPERATIONS = {
    *("+", "-", "*", "/", "negate", "abs", "min", "max", "clamp", "sign", "sqrt", "sin", "cos"),
    *("not", "==", "!=", "<", "<=", ">", ">=", "between", "widen", "tuple", "item"),
}
"""None of them can trap or touch memory, whatever a lane that has failed gives it."""


def fits_lanes(model: TaskModel) -> bool:
    """Whether the task's step can run speculatively."""
    if model.population.transient:
        return False
    nodes = list(ir.walk((*model.actions, *model.after, model.goal, model.terminal, model.reward)))
    words = sum(attribute.width * len(model.owners(attribute)) for attribute in model.attributes)
    has_reals = any(types.is_real(item) for attribute in model.attributes for item in types.scalars(attribute.type))
    has_arrays = any(field.axes for action in model.actions for field in action.fields)
    return (
        has_reals
        and not has_arrays
        and 0 < words <= _MOST_WORDS
        and len(nodes) <= _MOST_NODES
        and all(map(_is_plain, nodes))
    )


def _is_plain(node: ir.Node) -> bool:
    match node:
        case ir.Op():
            return node.name in _OPERATIONS
        case ir.Const():
            return all(map(types.is_scalar, types.scalars(node.type)))
        case ir.Place():
            # LLVM is told that an int lies within its bounds, which a failed lane may have broken.
            is_sound = all(types.is_real(item) or item == types.BOOL for item in types.scalars(node.type))
            return is_sound and isinstance(node.owner, ir.Const) and not node.attribute.axes
    return type(node) in _PLAIN


class OwnTrigonometry(Emitter):
    """Has the sine and cosine of the lanes, so that a step gives the same bits with them and without."""

    def value(self, node: ir.Expr) -> Value:
        if not (isinstance(node, ir.Op) and node.name in ("sin", "cos")):
            return super().value(node)
        return self._trigonometric(node, self.value(node.arguments[0]))

    def _trigonometric(self, node: ir.Op, angle: Value) -> Value:
        near, far = lambda: sine_or_cosine(node.name, angle, self), lambda: maths(node.name, [angle], self)
        return self.either(is_reducible(angle, self), near, far)


class Speculation(OwnTrigonometry):
    """A function that goes on after a fault, and then gives FAILED."""

    def __init__(self, unit: Unit, name: str, layout: Layout) -> None:
        super().__init__(unit, name, layout, Generator, is_private=True)
        self.function.attributes.add("alwaysinline")
        self._has_failed = self.cell(BIT(0))

    def fault_if(
        self, condition: Value, span: Span, message: str, value: Value | None = None, type_: types.Type = types.INT
    ) -> None:
        self.store(self.or_(self.load(self._has_failed), condition), self._has_failed)

    def ret(self, value: Value) -> Value:
        return super().ret(self.select(self.load(self._has_failed), WORD(FAILED), value))

    def _trigonometric(self, node: ir.Op, angle: Value) -> Value:
        self.require(is_reducible(angle, self), node.span, "")
        return sine_or_cosine(node.name, angle, self)

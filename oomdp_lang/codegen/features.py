"""Emits the function that measures a state's features, each in units of its width."""

from functools import partial

from oomdp_lang.codegen.code import Value, word
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.unit import BIT, DOUBLE, WORD
from oomdp_lang.model import ir, types
from oomdp_lang.model.features import Dimension, Subset
from oomdp_lang.model.task import TaskModel
from oomdp_lang.value_classes import value_class

FARTHEST = 2.0**30


@value_class
class Block:
    """Points that are alike and have no order: one for each object of a cell, or a single one for no object."""

    start: int
    ids: tuple[int, ...]
    dimensions: tuple[tuple[ir.Local | None, Dimension], ...]

    @property
    def points(self) -> int:
        """The number of points."""
        return len(self.ids) or 1

    @property
    def end(self) -> int:
        """The position after its last feature."""
        return self.start + self.points * len(self.dimensions)


def feature_blocks(model: TaskModel) -> list[tuple[Subset, list[Block]]]:
    """Each subset's blocks, laid one after another in the vector of all features."""
    result, start = [], 0
    for subset in model.features if isinstance(model.features, tuple) else ():
        shapes = [(tuple[int, ...](), [part]) for part in subset.parts if part.local is None]
        shapes += [(cell, [part for part in subset.parts if cell[0] in part.owners]) for cell in model.cells]
        blocks = []
        for ids, parts in shapes:
            if dimensions := tuple((part.local, dimension) for part in parts for dimension in part.dimensions):
                if not model.population.transient.isdisjoint(ids):
                    dimensions = (_existence(model.population.classes[ids[0]], model), *dimensions)
                blocks.append(Block(start, ids, dimensions))
                start = blocks[-1].end
        result.append((subset, blocks))
    return result


def _existence(cls: types.Class, model: TaskModel) -> tuple[ir.Local, Dimension]:
    """The first dimension of a point whose object may not exist. If it does not, all others are 0."""
    span, local = model.origin, ir.Local("each", types.Ref(cls))
    among = ir.Existing(**vars(ir.interval(span, local.type, model.population.extents[cls.name])))
    return local, Dimension(ir.Exists(span, types.BOOL, ir.Var(span, local.type, local), among), None)


def emit_features(code: Emitter) -> None:
    """`features(context, state, _, vector)`."""
    vector, population = code.bitcast(code.output, DOUBLE.as_pointer()), code.model.population
    for block in (block for _, blocks in feature_blocks(code.model) for block in blocks):
        with code.count(block.points) as point:
            id_ = code.get(code.unit.table(WORD, list(block.ids or [0])), point)
            exists = code.references.is_taken(id_, population.classes[block.ids[0]]) if block.ids else BIT(1)
            for position, (local, dimension) in enumerate(block.dimensions):
                code.locals.update({local: id_} if local else {})
                value = code.either(exists, partial(_measured, dimension, code), lambda: DOUBLE(0.0))
                code.put(vector, code.plus(code.mul(point, word(len(block.dimensions))), block.start + position), value)
    code.ret(WORD(0))


def _measured(dimension: Dimension, code: Emitter) -> Value:
    value, span = code.value(dimension.value), dimension.value.span
    value = value if value.type == DOUBLE else code.sitofp(code.zext(value, WORD), DOUBLE)
    value = code.fdiv(value, DOUBLE(dimension.width or 1.0))
    message = f"the feature {span.quoted} is more than {FARTHEST:,.0f} widths away from 0"
    code.require(code.between(value, DOUBLE(-FARTHEST), DOUBLE(FARTHEST)), span, message)
    return value

"""What the checked models of two tasks alone show to be the same, whatever their layout and number of objects."""

from collections.abc import Iterable

from oomdp_lang.model import ir, types
from oomdp_lang.model.task import TaskModel
from oomdp_lang.syntax.source import Span

Cell = tuple[int, ir.Attribute]
"""An attribute of one object."""

_PLACES_IN_TEXT = ("span", "message", "is_literal")


class _Shapes:
    """Numbers pieces of a model so that two have one number when they compute the same in the same way."""

    def __init__(self, numbers: dict[object, int]) -> None:
        self._numbers, self._known = numbers, dict[int, int]()

    def __call__(self, part: object) -> object:
        match part:
            case ir.Const(type=types.Ref()):
                return part.span.text
            case ir.Const():
                return repr(part.value)
            case ir.Interval(item_type=types.Ref(cls)) | ir.Axis(type=types.Ref(cls)):
                return cls.name
            case ir.Attribute():
                return part.owner.name, part.name
            case ir.Field():
                return part.local.name, self(part.axes), None if isinstance(part.type, types.Ref) else part.type
            case ir.Local():
                return part.name
            case ir.Node() | ir.Axis():
                if id(part) not in self._known:
                    fields = (self(value) for name, value in vars(part).items() if name not in _PLACES_IN_TEXT)
                    self._known[id(part)] = self._numbers.setdefault((type(part), *fields), len(self._numbers))
                return self._known[id(part)]
            case tuple():
                return tuple(map(self, part))
            case types.Type():
                return None
        return part


def are_alike(source: TaskModel, ours: ir.Piece, target: TaskModel, theirs: ir.Piece) -> bool:
    """Whether a piece of each model does the same, the task objects that they read included."""
    numbers: dict[object, int] = {}
    is_same_code = _Shapes(numbers)(ours) == _Shapes(numbers)(theirs)
    return is_same_code and _fixed_values_read(source, ours) == _fixed_values_read(target, theirs)


def moves_alike(source: TaskModel, target: TaskModel) -> bool:
    """Whether the actions and `after` of two tasks do the same."""
    return are_alike(source, (source.actions, source.after), target, (target.actions, target.after))


def cells_read(model: TaskModel, part: ir.Piece) -> set[Cell]:
    """The attributes of objects that a piece of the model may read or write."""
    return _cells(model, (node for node in ir.walk(part) if isinstance(node, ir.Place)))


def cells_written(model: TaskModel, part: ir.Piece) -> set[Cell]:
    """The attributes of objects that a piece of the model may write."""
    nodes, population = list(ir.walk(part)), model.population
    cells = _cells(model, (place for node in nodes if isinstance(node, ir.Assign) for place in node.places))
    for node in nodes:
        match node:
            case ir.New(cls=cls) | ir.Delete(target=ir.Expr(type=types.Ref(cls))):
                ids = population.transient.intersection(population.extents[cls.name])
                for attribute in model.stored if ids else ():
                    owners, others = model.owners(attribute), (attribute.type, *attribute.coordinate_types[1:])
                    refers = any(isinstance(t, types.Ref) and t.cls.root == cls.root for t in others)
                    cells.update((id_, attribute) for id_ in (owners if refers else ids.intersection(owners)))
    return cells


def first_turnover(model: TaskModel) -> Span:
    """The first `new` or `delete`, for a message that refuses them; failing those, the `domain` line."""
    nodes = ir.walk((model.init, model.actions, model.after))
    spans = (node.span for node in nodes if isinstance(node, ir.New | ir.Delete))
    return min(spans, key=lambda span: span.start, default=model.origin)


def _cells(model: TaskModel, places: Iterable[ir.Place]) -> set[Cell]:
    def owners(owner: ir.Expr) -> Iterable[int]:
        assert isinstance(owner.type, types.Ref)
        return [owner.value] if isinstance(owner, ir.Const) else model.population.extents[owner.type.cls.name]

    return {(id_, place.attribute) for place in places for id_ in owners(place.owner)}


def _fixed_values_read(model: TaskModel, part: ir.Piece) -> list[tuple[str, str, str]]:
    fixed = cells_read(model, part) & model.fixed_values.keys()
    return sorted((model.population.names[id_], a.name, repr(model.fixed_values[id_, a])) for id_, a in fixed)

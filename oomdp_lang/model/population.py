"""The objects of a task. Ids follow the class tree, so that each class, with its subclasses, is one range.

Where objects come and go, there is an id for each that there is room for, and a state says which of them exist.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import field
from functools import cached_property

from oomdp_lang.model import ir, types
from oomdp_lang.model.types import Class
from oomdp_lang.syntax.source import Span
from oomdp_lang.value_classes import value_class


@value_class
class Group:
    """What one `object` line makes, or else the spare room of a class, which goes by the class's name."""

    name: str
    cls: Class
    ids: range
    is_single: bool
    is_room: bool = False


@value_class
class Turnover:
    """What a task's text says about objects that come and go."""

    made: frozenset[str] = frozenset()
    """The classes after `new`."""
    deleted: frozenset[str] = frozenset()
    """The classes of what stands after `delete`. It may be an object of any subclass."""
    named: frozenset[str] = frozenset()
    """The objects and groups that rules name."""
    indexed: frozenset[str] = frozenset()

    def deletes(self, cls: Class) -> bool:
        """Whether a `delete` may reach an object of exactly this class."""
        return not cls.is_task and any(ancestor.name in self.deleted for ancestor in cls.lineage())


@value_class
class Population:
    """The objects: `names` and `classes` go by id, and `extents` has the ids of each class."""

    groups: dict[str, Group]
    """In the order of declaration, and then the spare room."""
    extents: dict[str, range]
    names: tuple[str, ...]
    classes: tuple[Class, ...]
    capacities: dict[str, int]
    """The most objects of exactly each class at one time."""
    turnover: Turnover
    origin: Span
    _as_declared: dict[range, list[int]] = field(default_factory=dict)

    @cached_property
    def ids(self) -> dict[str, int]:
        """The id of each name, in the order of declaration."""
        return {self.names[id_]: id_ for group in self.groups.values() for id_ in group.ids}

    def as_declared(self, ids: range) -> list[int]:
        """These ids in the order of the `object` lines."""
        if ids not in self._as_declared:
            self._as_declared[ids] = [id_ for id_ in self.ids.values() if id_ in ids]
        return self._as_declared[ids]

    def exactly(self, class_name: str) -> list[int]:
        """The objects of a class, without those of its subclasses."""
        return [id_ for id_ in self.extents.get(class_name, ()) if self.classes[id_].name == class_name]

    @cached_property
    def transient(self) -> frozenset[int]:
        """The ids that some states have no object for."""
        return frozenset(id_ for group in self._transient_groups for id_ in group.ids)

    def varies(self, ids: range) -> bool:
        """Whether any of these ids is transient."""
        return any(max(ids.start, g.ids.start) < min(ids.stop, g.ids.stop) for g in self._transient_groups)

    def comes_and_goes(self, type_: types.Type) -> bool:
        """Whether it is a reference that can lead to a transient object."""
        return isinstance(type_, types.Ref) and self.varies(self.extents[type_.cls.name])

    def room_for(self, class_name: str) -> list[range]:
        """The ids that `new` can take, the spare ones first. A group that a rule names takes no new members."""
        groups = (g for g in reversed(self._transient_groups) if g.cls.name == class_name)
        return [group.ids for group in groups if group.name not in self.turnover.named]

    @cached_property
    def presence(self) -> dict[str, ir.Attribute]:
        """For each topmost class with transient objects, the hidden attribute that says which of its objects exist."""
        roots = (group.cls.root for group in self._transient_groups)
        return {root.name: ir.Attribute("exists", root, (), types.BOOL, self.origin) for root in roots}

    @cached_property
    def _transient_groups(self) -> list[Group]:
        turnover = self.turnover
        return [
            group
            for group in self.groups.values()
            if group.ids and (group.is_room or turnover.deletes(group.cls))
            if group.name not in (turnover.named if group.is_single else turnover.indexed)
        ]


def populate(
    classes: Sequence[Class],
    lines: Sequence[tuple[str, Class, int | None]],
    capacities: Mapping[str, int],
    turnover: Turnover,
    origin: Span,
) -> Population:
    """Numbers the objects of lines that give a name, a class and, for a group, its size; and then the spare room."""
    names: list[str] = []
    exact: list[Class] = []
    groups, extents = {}, {}
    own_lines, subclasses = defaultdict(list), defaultdict(list)
    declared, closed = Counter[str](), Counter[str]()
    for name, cls, size in lines:
        declared[cls.name] += 1 if size is None else size
        if size and name in turnover.named - turnover.indexed and cls.name in turnover.made and turnover.deletes(cls):
            closed[cls.name] += size  # What replaces a deleted member needs room outside the group.
    capacities = {**declared, **capacities}
    spare = [(c.name, c, capacities.get(c.name, 0) - declared[c.name] + closed[c.name]) for c in classes]
    lines = [*lines, *(line for line in spare if line[2] > 0)]
    for name, cls, size in lines:
        own_lines[cls.name].append((name, size))
    for cls in classes:
        subclasses[cls.base and cls.base.name].append(cls)

    def number(cls: Class) -> None:
        start = len(names)
        for name, size in own_lines[cls.name]:
            members = [name] if size is None else [f"{name}[{index}]" for index in range(size)]
            groups[name] = Group(
                name, cls, range(len(names), len(names) + len(members)), size is None, name == cls.name
            )
            names.extend(members)
            exact.extend([cls] * len(members))
        for subclass in subclasses[cls.name]:
            number(subclass)
        extents[cls.name] = range(start, len(names))

    for root in subclasses[None]:
        number(root)
    ordered = {name: groups[name] for name, _, _ in lines}
    most = {cls.name: capacities.get(cls.name, 0) for cls in classes}
    return Population(ordered, extents, tuple(names), tuple(exact), most, turnover, origin)

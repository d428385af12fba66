"""The objects of a task. Ids follow the class tree, so that each class, with its subclasses, is one range."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from oomdp_lang.model.types import Class


@dataclass(frozen=True)
class Group:
    """What one `object` line makes."""

    name: str
    cls: Class
    ids: range
    is_single: bool


@dataclass(frozen=True)
class Population:
    """The objects: `names` and `classes` go by id, and `extents` has the ids of each class."""

    groups: dict[str, Group]
    """In the order of declaration."""
    extents: dict[str, range]
    names: tuple[str, ...]
    classes: tuple[Class, ...]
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


def populate(classes: Sequence[Class], lines: Sequence[tuple[str, Class, int | None]]) -> Population:
    """Numbers the objects of lines that give a name, a class and, for a group, its size."""
    names: list[str] = []
    exact: list[Class] = []
    groups, extents = {}, {}
    own_lines, subclasses = defaultdict(list), defaultdict(list)
    for name, cls, size in lines:
        own_lines[cls.name].append((name, size))
    for cls in classes:
        subclasses[cls.base and cls.base.name].append(cls)

    def number(cls: Class) -> None:
        start = len(names)
        for name, size in own_lines[cls.name]:
            members = [name] if size is None else [f"{name}[{index}]" for index in range(size)]
            groups[name] = Group(name, cls, range(len(names), len(names) + len(members)), size is None)
            names.extend(members)
            exact.extend([cls] * len(members))
        for subclass in subclasses[cls.name]:
            number(subclass)
        extents[cls.name] = range(start, len(names))

    for root in subclasses[None]:
        number(root)
    return Population({name: groups[name] for name, _, _ in lines}, extents, tuple(names), tuple(exact))

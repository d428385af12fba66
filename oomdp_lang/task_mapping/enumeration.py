"""Class-wise mappings (MacGlashan, 2013, section 4.1).

A class with k objects in the source and n in the target has C(n, k) mappings, and those of a task are the product over
its classes. An object map lists, for each object of the source, the target's object that stands for it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice
from math import comb, prod

from oomdp_lang.model import types
from oomdp_lang.model.task import TaskModel
from oomdp_lang.task_mapping.dominance import task_object_values

_FEWEST_SPREAD = 5


@dataclass(frozen=True)
class Role:
    """Source objects that are interchangeable, and the target's objects that may stand for them."""

    members: tuple[int, ...]
    pool: tuple[int, ...]
    may_share: bool = False


class MappingEnumeration:
    """The object maps between two tasks, made as they are needed."""

    def __init__(self, source: TaskModel, target: TaskModel) -> None:
        self._object_count = len(source.population.names)
        self._target = target
        self.roles: list[Role] = []
        short = []
        for name in dict.fromkeys(cls.name for cls in source.population.classes):
            own, theirs = source.population.exactly(name), target.population.exactly(name)
            if source.classes[name].is_task:
                self.roles += _task_roles(source, target, own, theirs)
            elif len(own) <= len(theirs):
                self.roles += _ordinary_roles(source, target, own, theirs)
            else:
                short.append((own, theirs))
        for own, theirs in short:
            self.roles += _stand_in_roles(source, target, own, theirs)

    def for_any_naming(self) -> list[Role]:
        """The roles with their pools widened by every renaming of the target, whose states cannot tell those apart."""
        cell_of = {id_: cell for cell in self._target.cells for id_ in cell}
        return [
            replace(role, pool=tuple(sorted({i for id_ in role.pool for i in cell_of[id_]}))) for role in self.roles
        ]

    def given(self, pairs: Mapping[int, int]) -> list[Role]:
        """The roles with some of the choices made."""
        made = [Role((member,), (id_,), may_share=True) for member, id_ in pairs.items()]
        return made + [replace(role, members=tuple(m for m in role.members if m not in pairs)) for role in self.roles]

    def count(self, roles: Sequence[Role] | None = None) -> int:
        """The number of maps that `each` gives."""
        sizes, taken = [], set[int]()
        for role in self.roles if roles is None else roles:
            free = role.pool if role.may_share else [id_ for id_ in role.pool if id_ not in taken]
            sizes.append(comb(len(free), len(role.members)))
            taken.update(free[: len(role.members)])
        return prod(sizes)

    def each(self, roles: Sequence[Role] | None = None) -> Iterator[tuple[int, ...]]:
        """For each source object, the target's object that stands for it."""
        roles = self.roles if roles is None else roles
        object_map = [types.NO_OBJECT] * self._object_count
        pending: list[Iterator[tuple[int, ...]]] = []
        while True:
            if len(pending) < len(roles):
                role = roles[len(pending)]
                taken = set() if role.may_share else {object_map[i] for r in roles[: len(pending)] for i in r.members}
                pending.append(combinations([id_ for id_ in role.pool if id_ not in taken], len(role.members)))
            else:
                yield tuple(object_map)
            while pending and (picked := next(pending[-1], None)) is None:
                pending.pop()
            if not pending:
                return
            for member, id_ in zip(roles[len(pending) - 1].members, picked or (), strict=True):
                object_map[member] = id_

    def covering(self, most: int) -> list[tuple[int, ...]]:
        """At most so many mappings, which between them use every object about equally often.

        They take runs of neighbours in the target's sorted order, since objects that are alike tend to act together.
        """
        roles = self.for_any_naming()
        if self.count(roles) <= most:
            return list(islice(self.each(roles), most))
        # Every new state asks each mapping, so take only enough to use every object.
        enough = max(-(-len(role.pool) // len(role.members)) for role in roles if role.members)
        found, most = [], min(most, max(_FEWEST_SPREAD, enough))
        for turn in range(most):
            object_map = [types.NO_OBJECT] * self._object_count
            for number, role in enumerate(roles):
                free = [id_ for id_ in role.pool if role.may_share or id_ not in object_map]
                start = len(free) * ((turn * (2 * number + 1)) % most) // most
                stride = 1 + turn % 2 * (len(free) < most and len(free) > 2 * len(role.members))
                for position, member in enumerate(role.members[: len(free)]):
                    object_map[member] = free[(start + stride * position) % len(free)]
            found.append(self.canonical(object_map))
        return list(dict.fromkeys(found))

    def canonical(self, object_map: Sequence[int]) -> tuple[int, ...]:
        """The same mapping with the objects of each role in order."""
        ordered = list(object_map)
        for role in self.roles:
            for member, id_ in zip(role.members, sorted(object_map[member] for member in role.members), strict=True):
                ordered[member] = id_
        return tuple(ordered)

    def role_numbers(self) -> list[int]:
        """For each object of the source, the number of its role."""
        numbers = [len(self.roles)] * self._object_count
        for number, role in enumerate(self.roles):
            for member in role.members:
                numbers[member] = number
        return numbers


def _ordinary_roles(source: TaskModel, target: TaskModel, own: list[int], theirs: list[int]) -> list[Role]:
    """A named object stands for the one of its name, and so does one that a task object refers to."""
    referred = {value for (_, attribute), value in source.fixed_values.items() if isinstance(attribute.type, types.Ref)}
    by_name: dict[str | None, list[int]] = {}
    for id_ in own:
        by_name.setdefault(source.population.names[id_] if id_ in referred else source.named[id_], []).append(id_)
    roles = []
    for name, members in by_name.items():
        pool = [id_ for id_ in _ids_named(name, target) if id_ in theirs]
        roles.append(Role(tuple(members), tuple(pool if len(pool) >= len(members) else theirs)))
    return sorted(roles, key=lambda role: len(role.pool))


def _stand_in_roles(source: TaskModel, target: TaskModel, own: list[int], theirs: list[int]) -> list[Role]:
    """For a class of which the target has too few: spare objects of the nearest related classes stand in.

    Failing those, some stand for two. Failing any, the source's objects keep values of their own.
    """
    classes, pool = target.population.classes, list(theirs)
    for ancestor in source.population.classes[own[0]].lineage():
        related = [
            id_ for id_, cls in enumerate(classes) if cls.extends(ancestor) and not cls.is_task and id_ not in pool
        ]
        if len(pool) < len(own):
            pool += [id_ for id_ in related if not source.signature.get(classes[id_].name)]
    if not pool:
        return []
    return [Role(tuple(own[start : start + len(pool)]), tuple(pool), True) for start in range(0, len(own), len(pool))]


def _ids_named(name: str | None, model: TaskModel) -> Sequence[int]:
    if name in model.population.ids:
        return [model.population.ids[name]]
    return model.population.groups[name].ids if name in model.population.groups else ()


def _task_roles(source: TaskModel, target: TaskModel, own: list[int], theirs: list[int]) -> list[Role]:
    """Task objects bring their own values. Which stands for which matters only to actions and references."""

    def takes(type_: types.Type) -> bool:
        return isinstance(type_, types.Ref) and own[0] in source.population.extents[type_.cls.name]

    in_actions = any(takes(t) for a in source.actions for f in a.fields for t in (f.type, *(x.type for x in f.axes)))
    in_states = any(takes(t) for a in source.attributes for t in (a.type, *(axis.type for axis in a.axes)))
    if not theirs or not (in_actions or in_states):
        return []
    matched: dict[int, int] = {}
    likenesses = [lambda a, b: source.named[a] == source.population.names[a] == target.population.names[b]]
    if len(own) == len(theirs) or not in_actions:
        likenesses += [
            lambda a, b: task_object_values(source, a) == task_object_values(target, b),
            lambda a, b: source.population.names[a] == target.population.names[b],
            lambda a, b: True,
        ]
    for is_like in likenesses:
        for id_ in (id_ for id_ in own if id_ not in matched):
            for other in [other for other in theirs if other not in matched.values() and is_like(id_, other)][:1]:
                matched[id_] = other
    assigned = [Role((id_,), tuple(theirs), len(own) > len(theirs)) for id_ in own if id_ not in matched and in_actions]
    return [*(Role((id_,), (other,)) for id_, other in matched.items()), *assigned]

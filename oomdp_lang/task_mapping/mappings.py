"""Mappings between a source task and a target, as Python objects."""

from collections.abc import Iterator
from collections.abc import Mapping as Dict
from dataclasses import dataclass
from itertools import islice

import numpy as np

from oomdp_lang.arguments import A_TASK, expect
from oomdp_lang.errors import OomdpError, shortened, unknown
from oomdp_lang.model import types
from oomdp_lang.runtime.actions import Action
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task
from oomdp_lang.task_mapping.dominance import incompatibility
from oomdp_lang.task_mapping.enumeration import MappingEnumeration


@dataclass(frozen=True)
class Mapping:
    """Which of the target's objects stand for the source's."""

    source: Task
    target: Task
    object_map: tuple[int, ...]

    @property
    def objects(self) -> dict[str, str]:
        """From the names of the source's objects to the target's."""
        ours, theirs = self.source.model.population, self.target.model.population.names
        return {
            name: theirs[self.object_map[id_]]
            for name, id_ in ours.ids.items()
            if self.object_map[id_] != types.NO_OBJECT
        }

    def state(self, state: State) -> State | None:
        """The source's state for one of the target's, or None where the mapping does not apply."""
        from oomdp_lang.task_mapping.projection import new_projection, project_all  # Counting needs no kernels.

        projection = new_projection(self.source, self.target)
        states, applies = project_all(
            projection, self.target.own(state).array[None], np.array(self.object_map, np.int64)
        )
        return State(self.source, self.source.layout.compact(states).tobytes()) if applies[0] else None

    def action(self, action: Action) -> Action | None:
        """The target's action for one of the source's, or None where it has none."""
        from oomdp_lang.values.renaming import NO_ACTION, action_map, image_of

        index = self.source.action_space.index(action)
        image = image_of(action_map(self.source.model, self.target.model), index, np.array(self.object_map, np.int64))
        return None if image == NO_ACTION else self.target.action_space.at(int(image))

    def __repr__(self) -> str:
        return shortened(", ".join(f"{ours}={theirs}" for ours, theirs in self.objects.items())) or "no objects"


class Mappings:
    """All class-wise mappings from a target to a source. They are made as they are needed."""

    def __init__(self, source: Task, target: Task) -> None:
        self.source, self.target = expect(source, Task, A_TASK), expect(target, Task, A_TASK)
        self.incompatibility = incompatibility(source.model, target.model)
        """Why there are none, if there are none."""
        self._enumeration = None if self.incompatibility else MappingEnumeration(source.model, target.model)
        self.count = self._enumeration.count() if self._enumeration else 0
        """Their number, which may be too large for `len`."""

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Mapping]:
        return (
            Mapping(self.source, self.target, object_map)
            for object_map in (self._enumeration.each() if self._enumeration else ())
        )

    def __getitem__(self, index: int) -> Mapping:
        return next(islice(self, range(self.count)[expect(index, int | np.integer, "a position")], None))

    def __repr__(self) -> str:
        return f"Mappings({self.count:,} from {self.target} to {self.source})"


def mappings(source: Task, target: Task) -> Mappings:
    """All the ways in which objects of the target can stand for the source's."""
    return Mappings(source, target)


def mapping(source: Task, target: Task, objects: Dict[str, str]) -> Mapping:
    """The first mapping in which these objects of the source, by name, have these of the target stand for them."""
    if reason := incompatibility(expect(source, Task, A_TASK).model, expect(target, Task, A_TASK).model):
        raise OomdpError(f"{source} cannot be a source for {target}: {reason}")
    ours, theirs = source.model.population, target.model.population
    given: dict[int, int] = {}
    for name, other in expect(objects, Dict, "a dict from the source's objects to the target's").items():
        for word, population, side in ((name, ours, "source"), (other, theirs, "target")):
            if expect(word, str, "the name of an object") not in population.ids:
                raise OomdpError(unknown(f"object in the {side} named", word, population.ids))
        if ours.classes[ours.ids[name]].name != theirs.classes[theirs.ids[other]].name:
            raise OomdpError(f"`{other}` cannot stand for `{name}`: their classes differ")
        if theirs.ids[other] in given.values() and not ours.classes[ours.ids[name]].is_task:
            raise OomdpError(f"`{other}` cannot stand for two objects")
        given[ours.ids[name]] = theirs.ids[other]
    enumeration = MappingEnumeration(source.model, target.model)
    object_map = next(enumeration.each(enumeration.given(given)), None)
    if object_map is None:
        raise OomdpError("no mapping has those pairs: a named object stands for the one of its name")
    return Mapping(source, target, object_map)

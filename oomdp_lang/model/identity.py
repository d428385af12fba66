"""Which objects keep their identity, and why."""

from typing import NamedTuple

from oomdp_lang.model.task import TaskModel


class Identity(NamedTuple):
    """Objects that may be renamed among themselves, or one that may not, and why."""

    names: list[str]
    class_name: str
    are_interchangeable: bool
    reason: str


def identities(model: TaskModel) -> list[Identity]:
    """One for each set of objects that are renamed among themselves, and for each that is not. Spare room has none."""
    population, found = model.population, []
    room = {id_ for group in population.groups.values() if group.is_room for id_ in group.ids}
    for cell in (cell for cell in model.cells if cell[0] not in room):
        name, cls = model.named[cell[0]], population.classes[cell[0]]
        group = (name or "").partition("[")[0]
        where = (model.first_named if group == name else model.first_indexed).get(group)
        if where and group != name:
            reason = f"keeps its identity: a rule indexes `{group}` at line {where.line}"
        elif where and not cell[1:]:
            reason = f"keeps its identity: a rule names `{group}` at line {where.line}"
        elif where:
            reason = f"interchangeable only among themselves: a rule names `{group}` at line {where.line}"
        elif cell[1:]:
            reason = "interchangeable: no rule names them"
        else:
            reason = "keeps its identity: " + (
                "its fixed values set it apart" if cls.is_task else "no other is like it"
            )
        kind = f"{cls.name} (a task object)" if cls.is_task else cls.name
        found.append(Identity([population.names[id_] for id_ in cell if id_ not in room], kind, len(cell) > 1, reason))
    return found


def capacities(model: TaskModel) -> dict[str, int]:
    """That of each class whose objects come and go."""
    population = model.population
    names = (population.classes[id_].name for id_ in sorted(population.transient))
    return {name: population.capacities[name] for name in names}

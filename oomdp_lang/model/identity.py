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
    """One for each set of objects that are renamed among themselves, and for each that is not."""
    population, found = model.population, []
    for cell in model.cells:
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
        found.append(Identity([population.names[id_] for id_ in cell], kind, len(cell) > 1, reason))
    return found

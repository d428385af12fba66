"""The policies of the small tasks: solved where they can be, and learned otherwise."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oomdp_lang.arguments import shown
from oomdp_lang.errors import OomdpError, unknown
from oomdp_lang.generalization.advice import Advisor
from oomdp_lang.generalization.shield import safe_solution
from oomdp_lang.methods.learn import learn
from oomdp_lang.methods.optima import graded_solution
from oomdp_lang.planning.following import stages_of
from oomdp_lang.planning.graph import StateGraph, explore
from oomdp_lang.planning.structure import links
from oomdp_lang.progress import Progress
from oomdp_lang.runtime.domain import Domain
from oomdp_lang.runtime.task import Task
from oomdp_lang.task_mapping.dominance import incompatibility
from oomdp_lang.task_mapping.goals import have_same_goal
from oomdp_lang.values.policy import GreedyPolicy, TaskPolicy
from oomdp_lang.values.tabular.values import TableValues, states_of_keys

_SOLVED_STATES, _LEARNED_STEPS = 400_000, 500_000
_LONGEST_ERRAND = 300

Source = str | Task | TaskPolicy


class Teacher(NamedTuple):
    policy: TaskPolicy
    origin: str
    """`solved`, `learned` or `given`."""
    graph: StateGraph | None = None
    penalty: float = np.inf
    """What its values charge for an unsafe action."""


def task_beside(target: Task, name: str) -> Task:
    """Another task of the target's file, with the target's overrides and its objective."""
    domain = Domain(target.model.program)
    if name not in domain.tasks:
        raise OomdpError(unknown("task", name, domain.tasks))
    # What a task sets for itself is what makes it that task, so the target's overrides leave it alone.
    own = domain.task(name).model.own_settings
    overrides = {key: text for key, text in target.model.overrides.items() if key not in own}
    task, objective = domain.task(name, **overrides), target.model.objective
    return task if task.model.objective == objective else domain.task(name, **overrides | {"objective": objective})


def smaller_tasks(target: Task) -> list[Task]:
    """Those of its file that have the same goal, the smallest first."""
    tasks = (task_beside(target, name) for name in Domain(target.model.program).tasks if name != target.name)
    smaller = (task for task in tasks if target.signature.strictly_dominates(task.signature))
    fitting = (
        t for t in smaller if have_same_goal(t.model, target.model) and not incompatibility(t.model, target.model)
    )
    return sorted(fitting, key=lambda task: len(task.model.population.names))


def teachers_for(target: Task, sources: Sequence[Source] | None, seed: int, progress: Progress) -> list[Teacher]:
    """The smallest first. Without sources they are those of the file's smaller tasks that have the same goal."""
    sources = smaller_tasks(target) if sources is None else sources
    if not sources:
        raise OomdpError(
            f"`{target.label}` has no smaller task with the same goal; add one to the file, or name a source"
        )
    found = []
    for source in sources:
        source = task_beside(target, source) if isinstance(source, str) else source
        if not isinstance(source, Task | TaskPolicy):
            raise OomdpError(f"a source is a task, its name or a policy for it, but got {shown(source)}")
        task = source if isinstance(source, Task) else source.task
        if reason := incompatibility(task.model, target.model, loosely=True):
            raise OomdpError(f"`{task.label}` cannot be a source for `{target.label}`: {reason}")
        found.append(_taught(task, seed, progress) if isinstance(source, Task) else Teacher(source.learned, "given"))
    return sorted(found, key=lambda teacher: teacher.policy.task.layout.size)


def _taught(task: Task, seed: int, progress: Progress) -> Teacher:
    def tell(text: object) -> None:
        progress(f"`{task.label}`: {text}")

    try:
        solution = graded_solution(explore(task, _SOLVED_STATES, progress=tell), tell)
        safe, penalty = safe_solution(solution, tell) or (solution, np.inf)
        return Teacher(safe.policy, "solved", solution.graph, penalty)
    except OomdpError:
        # A fault in the task's rules comes up again here, and then it is the caller's to see.
        return Teacher(
            learn(task, steps=_LEARNED_STEPS, seed=seed, progress=lambda n: tell(f"{n:,} steps")).policy, "learned"
        )


def advisor_of(teacher: Teacher, gap: float, target: Task) -> Advisor | None:
    """None unless the teacher has action values, and mappings lead to its task."""
    policy, graph = teacher.policy, teacher.graph
    if not isinstance(policy, GreedyPolicy) or incompatibility(policy.task.model, target.model):
        return None
    if not graph or not isinstance(policy.values, TableValues):
        return Advisor(policy, gap)
    task = graph.task
    words = [
        word
        for attribute in task.layout.held
        for id_ in task.model.owners(attribute)
        if len(target.model.population.exactly(name := task.model.population.classes[id_].name))
        > task.signature.get(name, np.inf)
        for _, first in task.layout.cells(id_, attribute)
        for word in range(first, first + attribute.width // attribute.cell_count)
    ]
    kinds = np.unique(states_of_keys(task, graph.keys)[:, words], axis=0, return_inverse=True)[1].ravel()
    chain = stages_of(policy, graph, None, prunes=False).mdp_at(1)
    moves = links(chain, chain.probabilities).tocoo()
    moves.data *= kinds[moves.row] == kinds[moves.col]
    steps, moves = np.zeros(len(graph)), moves.tocsr()
    for _ in range(min(task.horizon, _LONGEST_ERRAND)):
        steps = 1 + moves @ steps
    values = TableValues(policy.values.keys, policy.values.table, steps, shares_twins=False)
    return Advisor(GreedyPolicy(task, values, policy.experience), gap)

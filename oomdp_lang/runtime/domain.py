"""A checked program and its tasks."""

from typing import Any

from oomdp_lang.arguments import expect
from oomdp_lang.check import check_program, check_task
from oomdp_lang.entry_points import entry_point
from oomdp_lang.errors import shortened
from oomdp_lang.runtime.task import Task
from oomdp_lang.runtime.values import override_text
from oomdp_lang.syntax.program import Program
from oomdp_lang.syntax.source import Source


class Domain:
    """A checked file: its tasks, policies and experiments. `load` and `compile` make one."""

    def __init__(self, program: Program) -> None:
        self.program = expect(program, Program, "a parsed program (`load` and `compile` make a domain)")
        models, self.experiments = check_program(program)
        self._tasks = {name: Task(model) for name, model in models.items()}

    @property
    def name(self) -> str:
        """The name in the `domain` line."""
        return self.task().model.domain_name

    @property
    def tasks(self) -> tuple[str, ...]:
        """The names of the tasks, the default one first."""
        return tuple(self._tasks)

    def task(self, name: str | None = None, /, **overrides: object) -> Task:
        """A task, with constants or settings replaced by Python values or by the text of expressions."""
        name = self.tasks[0] if name is None else expect(name, str, "the name of a task")
        if name in self._tasks and not overrides:
            return self._tasks[name]
        constants = self._tasks.get(name, self.task()).model.constants
        texts = {key: override_text(key, value, constants.get(key)) for key, value in overrides.items()}
        return Task(check_task(self.program, name, texts))

    @property
    def policies(self) -> tuple[str, ...]:
        """The names of the `policy` blocks."""
        return self.task().model.policy_names

    def policy(self, name: str) -> Any:
        """The policy of a `policy` block. It acts on a state of any task; its own is the first that it fits."""
        expect(name, str, "the name of a policy")
        fitting = (task for task in self._tasks.values() if name in task.model.policies)
        return entry_point("rule_policy")(name, next(fitting, self.task()))

    def __reduce__(self) -> tuple[object, ...]:
        return _from_sources, (self.program.sources,)

    def __repr__(self) -> str:
        return shortened(f"Domain({self.name}, tasks: {', '.join(self.tasks)})")

    def _repr_html_(self) -> str:
        return entry_point("domain_html")(self)


def _from_sources(sources: tuple[Source, ...]) -> Domain:
    return Domain(Program.of(sources))

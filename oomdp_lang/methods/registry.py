"""The methods, one entry each. Other folders ask an entry what it takes, and never test its name.

The checker and `--help` list the entries, so this file imports no NumPy: a builder is found by name on first use.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal

from oomdp_lang.arguments import shown
from oomdp_lang.errors import OomdpError, unknown
from oomdp_lang.methods import parameters as p
from oomdp_lang.methods.parameters import Parameter
from oomdp_lang.model.vocabulary import Vocabulary

if TYPE_CHECKING:
    from oomdp_lang.model.task import TaskModel

LEARNERS = ("q", "sarsa", "sarsa_lambda")
EXTENSIONS = ("auto", "nystrom", "stretch", "tile", "patch")
"""The ways to carry a source's basis over to a target. The first picks among the others."""


@dataclass(frozen=True)
class Method:
    """What a method takes, and how it is built."""

    name: str
    builder: str | Callable[..., Any]
    """A function, or its name as `module:function`. An online method's makes a `Learner` of a `Setup`. That of a
    method on a basis is called as `lspi` is."""
    parameters: tuple[Parameter, ...] = ()
    sources: Literal["none", "optional", "required"] = "required"
    learners: tuple[str, ...] = ()
    kind: Literal["online", "basis", "planner"] = "online"
    """`learn` runs the online ones. Those on a basis learn from random walks, and their sources are bases. A
    planner learns nothing from its episodes, and its builder is called as `planner` is."""
    is_self_tuning: bool = False
    """It sets its own parameters, so those that an experiment's methods share do not reach it."""
    takes_larger_sources: bool = False
    """Its sources may have objects that the target lacks."""
    alone: str | None = None
    """The name under which experiments also run it without sources, as its own baseline."""
    extension: str = EXTENSIONS[0]

    @property
    def build(self) -> Callable[..., Any]:
        """The builder, with its module imported."""
        return resolve_name(self.builder) if isinstance(self.builder, str) else self.builder

    def learner_on(self, task: "TaskModel", asked: str | None = None) -> str | None:
        """The learner that was asked for, or else the default on this task. None if the method uses none."""
        if asked is None:
            return (
                "sarsa_lambda" if task.features and "sarsa_lambda" in self.learners else next(iter(self.learners), None)
            )
        if _name_among("learner", asked, LEARNERS) not in self.learners:
            raise OomdpError(f"the method `{self.name}` is a kind of Q-learning, and cannot use the learner `{asked}`")
        return asked

    def parameters_on(self, task: "TaskModel", learner: str | None = None) -> tuple[str, ...]:
        """The names of the parameters that it takes on this task, with this learner or its default."""
        traces = [p.TRACE_DECAY] * (self.learner_on(task, learner) == "sarsa_lambda")
        return tuple(parameter.name for parameter in (*self.parameters, *traces))

    def share_of(
        self, task: "TaskModel", learner: str | None, parameters: Mapping[str, float]
    ) -> tuple[str | None, dict[str, float]]:
        """Of a learner and parameters that several methods share, those that this one takes."""
        learner = learner if learner in self.learners else None
        taken = self.parameters_on(task, learner)
        return learner, {name: value for name, value in parameters.items() if name in taken}

    def check_taken(self, task: "TaskModel", learner: str | None, parameters: Mapping[str, float]) -> None:
        """Refuses a parameter that would have no effect."""
        taken = self.parameters_on(task, learner)
        for name in parameters:
            if name not in taken:
                has_traces = name == p.TRACE_DECAY.name and "sarsa_lambda" in self.learners
                advice = "only the learner `sarsa_lambda` has it" if has_traces else "it takes " + ", ".join(taken)
                raise OomdpError(f"the method `{self.name}` has no use for `{name}`; {advice}")


_IN = "oomdp_lang.methods."
SCRATCH = Method("scratch", _IN + "scratch:build", p.OF_EPSILON_GREEDY, "none", LEARNERS)
OPT = Method("opt", _IN + "opt.build:build", (*p.OF_EPSILON_GREEDY, p.V, p.IOTA, p.TAU), learners=LEARNERS)
AUTO = Method(
    "auto",
    _IN + "auto.entry:build",
    (p.ALPHA, p.Q0, p.EPSILON, p.V),
    "optional",
    ("q",),
    is_self_tuning=True,
    takes_larger_sources=True,
    alone="auto_alone",
)
VALUE = Method("value", _IN + "value:build", p.OF_EPSILON_GREEDY, learners=LEARNERS)
RPI = Method("rpi", "oomdp_lang.spectral.control:lspi", p.OF_LSPI, "none", kind="basis")
RTPI = replace(RPI, name="rtpi", sources="required")

METHODS = {
    method.name: method
    for method in (
        SCRATCH,
        OPT,
        AUTO,
        Method("prql", _IN + "prql:build", (p.ALPHA, p.Q0, p.PSI_DECAY, p.TEMPERATURE_STEP), learners=("q",)),
        Method("sso", _IN + "sso:build", p.OF_EPSILON_GREEDY, learners=("q",)),
        replace(OPT, name="opt_one", builder=_IN + "opt.build:build_one"),
        VALUE,
        Method("opt_unrestricted", _IN + "opt.build:build_unrestricted", p.OF_EPSILON_GREEDY, learners=LEARNERS),
        RPI,
        RTPI,
        *(replace(RTPI, name=f"rtpi_{extension}", extension=extension) for extension in EXTENSIONS[1:]),
        Method("plan", "oomdp_lang.search.planner:planner", p.OF_A_PLANNER, "optional", kind="planner"),
    )
}
"""Figures give out colours in this order, so a new method goes last."""

ONLINE = tuple(name for name, method in METHODS.items() if method.kind == "online")
NAMES = tuple(name for method in METHODS.values() for name in (method.name, method.alone) if name)
"""All that the command line can ask for."""
SOLVE = "solve"
SOURCE_METHODS = (SCRATCH.name, AUTO.name, SOLVE)
"""The ways in which an experiment gets a source's policy."""
PARAMETERS = {each.name: each for method in METHODS.values() for each in (*method.parameters, p.TRACE_DECAY)}


def online_method(name: object) -> Method:
    """The entry of a method that `learn` can run."""
    return METHODS[_name_among("method", name, ONLINE)]


def _name_among(what: str, name: object, known: tuple[str, ...]) -> str:
    if not isinstance(name, str):
        raise OomdpError(f"a {what} is a name, such as {known[0]!r}, but got {shown(name)}")
    if name not in known:
        raise OomdpError(unknown(what, name, known))
    return name


def parameter_error(name: str, value: object) -> str | None:
    """What is wrong with a parameter's name or value, if anything."""
    if name not in PARAMETERS:
        return "λ is called `trace_decay`" if name.startswith("lam") else unknown("parameter", name, PARAMETERS)
    return PARAMETERS[name].error(value)


def checked_parameters(given: Mapping[str, Any]) -> dict[str, float]:
    """Those that are not None, as floats, if each is known and in its range."""
    given = {name: value for name, value in given.items() if value is not None}
    for name, value in given.items():
        if error := parameter_error(name, value):
            raise OomdpError(error)
    return {name: float(value) for name, value in given.items()}


def vocabulary() -> Vocabulary:
    """The names that `experiment` blocks and an experiment's keywords may use."""
    words = {"learner": LEARNERS, "source_method": SOURCE_METHODS}
    return Vocabulary(tuple(METHODS), words, tuple(PARAMETERS), parameter_error)

"""Which learners and parameters each method takes. `learn` refuses all others."""

from collections.abc import Mapping

from oomdp_lang.errors import OomdpError, unknown
from oomdp_lang.model.vocabulary import LEARNERS, METHODS
from oomdp_lang.runtime.task import Task

_EPSILON_GREEDY = ("alpha", "q0", "epsilon", "epsilon_decay")
_PARAMETERS = {
    "opt": (*_EPSILON_GREEDY, "v", "iota", "tau"),
    "opt_one": (*_EPSILON_GREEDY, "v", "iota", "tau"),
    "prql": ("alpha", "q0", "psi_decay", "temperature_step"),
    "auto": ("alpha", "q0", "epsilon", "v"),
}


def learners_of(method: str) -> tuple[str, ...]:
    """The learners that a method can use. PRQL, SSO and `auto` are kinds of Q-learning."""
    return ("q",) if method in ("prql", "sso", "auto") else LEARNERS


def learner_of(task: Task, method: str, asked: str | None = None) -> str:
    """The learner that was asked for, or else the method's default on this task."""
    for what, name, known in (("method", method, METHODS), ("learner", "q" if asked is None else asked, LEARNERS)):
        if not isinstance(name, str):
            raise OomdpError(f"a {what} is a name, such as {known[0]!r}, but got {name!r:.80}")
        if name not in known:
            raise OomdpError(unknown(what, name, known))
    if asked and asked not in learners_of(method):
        raise OomdpError(f"the method `{method}` is a kind of Q-learning, and cannot use the learner `{asked}`")
    return asked or ("sarsa_lambda" if task.model.features and "sarsa_lambda" in learners_of(method) else "q")


def parameters_of(task: Task, method: str, learner: str | None = None) -> tuple[str, ...]:
    """The names of the parameters that a method takes on this task, with this learner or its default."""
    traces = ("trace_decay",) if learner_of(task, method, learner) == "sarsa_lambda" else ()
    return (*_PARAMETERS.get(method, _EPSILON_GREEDY), *traces)


def share_of(
    task: Task, method: str, learner: str | None, parameters: Mapping[str, float]
) -> tuple[str | None, dict[str, float]]:
    """Of a learner and parameters that several methods share, those that one method takes."""
    learner = learner if learner in learners_of(method) else None
    taken = parameters_of(task, method, learner)
    return learner, {name: value for name, value in parameters.items() if name in taken}


def check_taken(task: Task, method: str, learner: str, parameters: Mapping[str, float]) -> None:
    """Refuses a parameter that would have no effect."""
    taken = parameters_of(task, method, learner)
    for name in parameters:
        if name not in taken:
            has_traces = name == "trace_decay" and "sarsa_lambda" in learners_of(method)
            advice = "only the learner `sarsa_lambda` has it" if has_traces else "it takes " + ", ".join(taken)
            raise OomdpError(f"the method `{method}` has no use for `{name}`; {advice}")

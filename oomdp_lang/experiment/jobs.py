"""A plan: the jobs that each trial runs. It holds all that its trials need, and nothing of this machine."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from oomdp_lang.errors import counted
from oomdp_lang.experiment.fingerprints import fingerprint
from oomdp_lang.experiment.methods import BASIS, SOLVE, USER, is_on_basis, policy_of
from oomdp_lang.runtime.domain import Domain
from oomdp_lang.runtime.task import Task
from oomdp_lang.task_mapping.dominance import Verdict
from oomdp_lang.values.storage import policy_of_bytes


@dataclass(frozen=True)
class Job:
    """One run of a learner or the solver, or else a saved policy or basis, known by the hash of its file."""

    name: str
    task: str = ""
    overrides: Mapping[str, str] = field(default_factory=dict)
    subgoal: str | None = None
    method: str = ""
    learner: str | None = None
    episodes: int = 0
    parameters: Mapping[str, Any] = field(default_factory=dict)
    sources: "tuple[Job, ...]" = ()
    mappings: tuple[Mapping[str, str], ...] = ()
    saved: str | None = None
    steps: int = 0
    """The budget, where it is not in episodes."""
    code: str = ""
    """The fingerprint of a user's method."""

    @staticmethod
    def of(data: Mapping[str, Any]) -> "Job":
        """The job that a manifest describes."""
        return Job(**{**data, "sources": tuple(map(Job.of, data["sources"])), "mappings": tuple(data["mappings"])})

    @property
    def key(self) -> str:
        """Jobs with one key give one result in a trial, so they run once."""
        return repr(self)

    @property
    def is_on_basis(self) -> bool:
        """Whether it runs LSPI on random walks, and not an online learner."""
        return is_on_basis(self.method)

    @property
    def budget(self) -> int:
        """Its steps or episodes, whichever are limited."""
        return self.steps or self.episodes

    @property
    def unit(self) -> str:
        """That of the budget."""
        return "step" if self.steps else "episode"

    @property
    def origin(self) -> str:
        """In words, how a source's policy is got."""
        if policy_of(self.method):
            return "the rules in the file"
        if self.saved or self.method == SOLVE:
            return "a saved policy" if self.saved else "solved exactly"
        earlier = f" from {', '.join(source.name for source in self.sources)}" * bool(self.sources)
        return f"{self.method}{earlier}, {counted(self.budget, self.unit)}"

    def all_sources(self) -> Iterator["Job"]:
        """Its sources and theirs, each after those that it needs."""
        for source in self.sources:
            yield from source.all_sources()
            yield source

    def build_task(self, domain: Domain) -> Task:
        """The task, with its overrides and subgoal."""
        task = domain.task(self.task, **self.overrides)
        return task.subgoal(self.subgoal) if self.subgoal else task


@dataclass(frozen=True)
class Arm:
    """A method at one point of the sweeps. It is compared with the first arm at that point."""

    swept: Mapping[str, str]
    """The value of each swept name."""
    job: Job

    @property
    def point(self) -> str:
        """The swept values as one text."""
        return point_text(self.swept)

    @property
    def label(self) -> str:
        """The name of its results."""
        return f"{self.job.name} ({self.point})" if self.swept else self.job.name


def point_text(swept: Mapping[str, str]) -> str:
    """As in `alpha=0.1, n=3`."""
    return ", ".join(f"{name}={text}" for name, text in swept.items())


@dataclass(frozen=True, repr=False)
class Plan:
    """An experiment with every setting settled."""

    name: str
    files: tuple[tuple[str, str], ...]
    arms: tuple[Arm, ...]
    trials: int
    seed: int
    threshold: float | None
    verdicts: tuple[Verdict, ...]
    saved: Mapping[str, bytes] = field(default_factory=dict)
    checkpoints: int = 1
    """How often a run's greedy policy is scored, at even intervals. The last time is at its end."""
    functions: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)
    """The user's methods, by name. Only a caller gives them; no file does."""

    @property
    def size(self) -> str:
        """The trials, the budget and the seed, in words."""
        job = self.arms[0].job
        return f"{counted(self.trials, 'trial')} of {counted(job.budget, job.unit)}, seed {self.seed}"

    @property
    def source_policies(self) -> list[Job]:
        """The jobs that give source policies. A trial runs each once, for all methods."""
        jobs = {source.key: source for arm in self.arms for source in arm.job.all_sources()}
        return [job for job in jobs.values() if job.method != BASIS]

    @property
    def user_methods(self) -> dict[str, str]:
        """The fingerprint of each, by name."""
        return {arm.job.name: arm.job.code for arm in self.arms if arm.job.method == USER}

    def with_functions(self, functions: Mapping[str, Callable[[Any], Any]]) -> "Plan":
        """The plan, with these as its user's methods."""
        codes = {name: fingerprint(function) for name, function in functions.items()}
        arms = tuple(Arm(arm.swept, replace(arm.job, code=codes.get(arm.job.name, arm.job.code))) for arm in self.arms)
        return replace(self, arms=arms, functions=functions)

    @property
    def jobs_in_trial(self) -> int:
        """The unit of progress."""
        return len(self.source_policies) + len({arm.job.key for arm in self.arms})

    def checkpoints_of(self, job: Job) -> list[int]:
        """How much of the budget is spent at each."""
        return sorted({-(-job.budget * number // self.checkpoints) for number in range(1, self.checkpoints + 1)})

    def to_json(self) -> dict[str, Any]:
        """All but the saved sources and the functions."""
        data = asdict(replace(self, functions={}))
        return {name: value for name, value in data.items() if name not in ("saved", "functions")}

    @staticmethod
    def of(data: Mapping[str, Any], saved: Mapping[str, bytes]) -> "Plan":
        """The plan that a manifest describes."""
        arms = tuple(Arm(arm["swept"], Job.of(arm["job"])) for arm in data["arms"])
        files, verdicts = tuple(map(tuple, data["files"])), tuple(Verdict(**verdict) for verdict in data["verdicts"])
        return Plan(**{**data, "files": files, "arms": arms, "verdicts": verdicts, "saved": saved, "functions": {}})

    def __repr__(self) -> str:
        return f"Plan({counted(len(self.arms), 'arm')}, {self.size})"


def read_saved(data: bytes, name: str, method: str) -> Any:
    """The policy or basis in a file's bytes."""
    if method != BASIS:
        return policy_of_bytes(data, name)
    from oomdp_lang.spectral.basis import basis_of_bytes  # Only bases need SciPy's solvers.

    return basis_of_bytes(data, name)

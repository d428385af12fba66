"""The stored form of a trial. Version 2 added the scores of greedy policies and of sources."""

from dataclasses import replace

import numpy as np

from oomdp_lang import archive
from oomdp_lang.experiment.jobs import Plan
from oomdp_lang.experiment.methods import USER
from oomdp_lang.experiment.trial import SERIES, Outcome, Score, Trial
from oomdp_lang.learning.run import SourceUse

VERSION = 2


def trial_bytes(trial: Trial) -> bytes:
    """The content of a trial's file."""
    arms, arrays = [], dict[str, np.ndarray]()
    for number, outcome in enumerate(trial.outcomes):
        sources = [{name: value for name, value in vars(use).items() if name != "steps"} for use in outcome.sources]
        arms.append({name: getattr(outcome, name) for name in ("learner", "parameters", "period", "scores")})
        arms[-1]["sources"] = sources
        if outcome.steps_played_for_it:
            arms[-1]["steps_played_for_it"] = outcome.steps_played_for_it
        if outcome.extra_steps:
            arms[-1]["extra_steps"] = outcome.extra_steps
        if outcome.fit:
            arms[-1]["fit"], arrays[f"{number}.images"] = outcome.fit, outcome.images
        arrays |= {f"{number}.{name}": values for name, values in outcome.series.items()}
        arrays |= {f"{number}.source.{position}": use.steps for position, use in enumerate(outcome.sources)}
        arrays[f"{number}.policy"] = np.frombuffer(outcome.policy, np.uint8)
    return archive.pack("trial", VERSION, {"arms": arms, "source_scores": trial.source_scores}, arrays)


def trial_of_bytes(data: bytes, name: str, plan: Plan) -> Trial:
    """The trial in a file of any version so far."""
    outcomes = []
    with archive.unpack(data, "trial", VERSION, name) as (header, arrays):

        def scores(part: dict[str, list[list[float]]], key: str, count: int) -> tuple[Score, ...]:
            if header["version"] == 1:
                return ()
            return tuple(Score(*pair) for pair in np.array(part[key], np.float64).reshape(count, 2).tolist())

        for number, (arm, planned) in enumerate(zip(header["arms"], plan.arms, strict=True)):
            job = planned.job
            episodes = job.episodes or len(arrays[f"{number}.returns"])
            series = {key: arrays[f"{number}.{key}"].reshape(episodes) for key in SERIES}
            sources = tuple(
                SourceUse(**{**use, "mappings": tuple(use["mappings"])}, steps=arrays[f"{number}.source.{position}"])
                for position, use in enumerate(arm["sources"])
            )
            policy = arrays[f"{number}.policy"].tobytes()
            count = 1 if job.is_on_basis else len(plan.checkpoints_of(job))
            own = scores(arm, "scores", min(count, len(arm["scores"])) if job.method == USER else count)
            played = {by: int(steps) for by, steps in arm.get("steps_played_for_it", {}).items()}
            fit = (arm["fit"], arrays[f"{number}.images"]) if job.is_on_basis else ()
            settings = arm["learner"], arm["parameters"]
            outcome = Outcome(series, *settings, sources, arm["period"], policy, own, *fit)
            outcomes.append(replace(outcome, steps_played_for_it=played, extra_steps=int(arm.get("extra_steps", 0))))
        return Trial(tuple(outcomes), scores(header, "source_scores", len(plan.source_policies)))

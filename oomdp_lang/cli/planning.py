"""`oomdp plan`."""

from typing import Annotated

from oomdp_lang.cli.console import AsJson, File, Overrides, TaskName, load_task, status
from oomdp_lang.cli.exact import facts_of_sample, show_facts
from oomdp_lang.cli.parameters import Option


def plan(
    file: File,
    task: TaskName = None,
    overrides: Overrides = None,
    sources: Annotated[
        list[str] | None,
        Option("--from", metavar="SOURCE", help="A policy or a smaller task, as a guide. [default: it makes one]"),
    ] = None,
    seconds: Annotated[float | None, Option(metavar="S", help="The time for a step. [default: 0.1]")] = None,
    simulations: Annotated[
        int | None, Option(min=1, metavar="N", help="The simulations for a step. A seed then gives one result.")
    ] = None,
    preparation: Annotated[
        float | None, Option(metavar="S", help="The most time to prepare in. [default: 2,000 steps', up to 20]")
    ] = None,
    episodes: Annotated[int, Option(min=1, metavar="N")] = 10,
    jobs: Annotated[
        int | None, Option(min=1, max=1024, metavar="N", help="Episodes at a time. [default: all cores]")
    ] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run episodes on this Dask cluster.")] = None,
    seed: Annotated[int, Option(min=0, metavar="N")] = 0,
    as_json: AsJson = False,
) -> None:
    """Play episodes with a planner that searches at each step."""
    target = load_task(file, task, overrides)
    from oomdp_lang.experiment.scoring import evaluate
    from oomdp_lang.search.planner import planner
    from oomdp_lang.values.storage import find_sources

    with status() as progress:
        policy = planner(
            target,
            find_sources(sources or [], target),
            seconds=seconds,
            simulations=simulations,
            preparation=preparation,
            seed=seed,
            progress=progress,
        )
        sample = evaluate(policy, episodes=episodes, seed=seed, jobs=jobs, scheduler=scheduler, progress=progress)
    show_facts(facts_of_sample(sample) | {"budget": f"{policy.budget} a step", "guidance": policy.guidance}, as_json)

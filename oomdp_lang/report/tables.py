"""An experiment's tables, and the notes that say what they count."""

from collections.abc import Mapping

from oomdp_lang.errors import counted
from oomdp_lang.experiment.basis_results import basis_notes, basis_table
from oomdp_lang.experiment.measures import EARLY, LATE, WINDOW, MethodResults
from oomdp_lang.experiment.results import Results
from oomdp_lang.experiment.trial import TEST_HORIZON, episodes_of_test, task_of
from oomdp_lang.statistics import Estimate, least_p_value
from oomdp_lang.tables import aligned

Table = list[list[str]]
"""A header, and then rows."""

HEADINGS = {
    "total": "total reward",
    "mean_return": "mean return",
    "regret": "regret",
    "mean_regret": "mean regret",
    "jumpstart": "jumpstart",
    "final": "final return",
    "time_to_threshold": "{unit}s to threshold",
    "greedy_return": "greedy return",
    "goal_share": "goals",
    "p": "p",
}
_LISTED_THRESHOLDS = 4


def method_tables(results: Results) -> list[Table]:
    """That of the learning curves, that of the methods on a basis, or both."""
    return [_method_table(results)] * results.learns_online + [basis_table(results.on_bases)] * bool(results.on_bases)


def _method_table(results: Results) -> Table:
    job = results.plan.arms[0].job
    headings = {name: text.format(unit=job.unit) for name, text in HEADINGS.items()}
    del headings["total" if job.steps else "mean_return"]
    rows = []
    for label, own in results.methods.items():
        cells = {"label": label, **_cells(own.measures), "time_to_threshold": _time_to_threshold(own)}
        if own.p_value is not None:
            cells["p"] = "<0.001" if own.p_value < 0.001 else f"{own.p_value:.3f}"
        rows.append(cells)
    return _table({"label": "method", **headings}, rows)


def source_table(results: Results) -> Table:
    """How each source policy was got, and how good it is in its own task."""
    rows = []
    is_shared = len({source.used_by for source in results.sources}) == 1
    for source in results.sources:
        job, optimum = source.job, source.reference.optimum
        given = {"learner": job.learner} if job.learner else {}
        settings = "".join(
            f" {name}={v}" for name, v in (given | {n: f"{v:g}" for n, v in job.parameters.items()}).items()
        )
        cells = {"name": job.name, "origin": job.origin + "," * bool(settings) + settings, **_cells(source.measures)}
        cells["optimum"] = "" if optimum is None else str(Estimate(optimum, None))
        rows.append(cells | {"used_by": "" if is_shared else ", ".join(source.used_by)})
    scores = {name: HEADINGS[name] for name in ("greedy_return", "goal_share")}
    return _table({"name": "source", "origin": "learned by", **scores, "optimum": "optimum", "used_by": "for"}, rows)


def _cells(measures: Mapping[str, Estimate]) -> dict[str, str]:
    return {name: _percent(each.mean) if name == "goal_share" else str(each) for name, each in measures.items()}


def _percent(share: float) -> str:
    """Only all is 100%, and only none 0%."""
    return ">99%" if 0.99 < share < 1 else "<1%" if 0 < share < 0.01 else f"{share:.0%}"


def _time_to_threshold(own: MethodResults) -> str:
    time, trials = own.measures["time_to_threshold"], len(own.outcomes)
    reached = trials - own.trials_short_of_threshold
    if reached == trials:
        return str(time)
    return f"≥ {time.mean:,.0f} ({reached} of {trials})" if reached else "not reached"


def _table(headings: Mapping[str, str], rows: list[dict[str, str]]) -> Table:
    columns = [name for name in headings if any(row.get(name) for row in rows)]
    return [[row.get(name, "") for name in columns] for row in (headings, *rows)]


def notes(results: Results) -> list[str]:
    """What the tables count, and what is missing from them."""
    found = ["± marks 95% intervals over the trials."] * (results.plan.trials > 1)
    found += results.gridded_task.action_space.grid_notes if results.gridded_task else []
    found += _curve_notes(results) if results.learns_online else []
    return found + (basis_notes(results.on_bases) if results.on_bases else [])


def played_for(results: Results) -> list[str]:
    """The steps that a method took outside its results, and those in a user's method's that it did not take."""
    causes = {
        "random": "reset episodes before their end, so random actions finished them",
        "policy": "returned before the budget was spent, so its final policy played the rest",
    }
    extra = [
        f"Before its first episode, {label} took {own.extra_steps:,.0f} steps a trial to estimate the target's size"
        + " and to generalize" * any(use.reason.startswith("generalized") for use in own.sources)
        + f". The table leaves them out; its episodes took {own.steps.sum(axis=1).mean():,.0f}."
        for label, own in results.methods.items()
        if own.extra_steps
    ]
    return extra + [
        f"{label} {causes.get(by, by)}: {_percent(steps / max(1, own.steps.sum()))} of its steps."
        for label, own in results.methods.items()
        for by, steps in own.steps_played_for_it.items()
    ]


def _curve_notes(results: Results) -> list[str]:
    plan, job, methods = results.plan, results.plan.arms[0].job, results.methods.values()
    found = [f"Jumpstart and final return are over the first {EARLY:.0%} and the last {LATE:.0%} of the {job.unit}s."]
    found += filter(None, dict.fromkeys(own.reference.scoring.meaning for own in methods))
    if thresholds := list(dict.fromkeys(f"{own.threshold:,.6g}" for own in methods if own.threshold is not None)):
        listed = ", ".join(thresholds[:_LISTED_THRESHOLDS] + ["…"] * (len(thresholds) > _LISTED_THRESHOLDS))
        listed = f"{listed} by point" if thresholds[1:] else listed
        found.append(f"The threshold is a return of {listed}, over {WINDOW:.0%} of the {job.unit}s and from then on.")
    if any(own.threshold is None for own in methods):
        found.append(
            "Where no optimum and no method shows what success earns, there is no threshold unless one is set."
        )
    if any(0 < own.trials_short_of_threshold < plan.trials for own in methods):
        found.append("≥ tells in how many trials it was reached; each of the others counts as the whole budget.")
    if any("greedy_return" in own.measures for own in methods):
        is_cut = any(task_of(plan, arm.job).horizon > TEST_HORIZON for arm in plan.arms)
        tests = counted(episodes_of_test(job), "episode") + f" of at most {TEST_HORIZON:,} steps" * is_cut
        found.append(f"Greedy return and goals are the final policy's, without exploration, in {tests} a trial.")
    if any(own.p_value is not None for own in methods):
        found.append(
            "p compares the area under the curve with the first method's (permutation test, Holm's correction)."
        )
        if (least := least_p_value(plan.trials)) > 0.05:
            found.append(f"With {plan.trials} trials no p can be below {least:.2f}.")
    reasons = dict.fromkeys(own.reference.why_unsolved for own in methods if own.reference.why_unsolved)
    return found + [f"There is no regret, as the task was not solved: {reason}." for reason in reasons]


def results_text(results: Results, most_rows: int) -> str:
    """The tables of the methods."""
    more = len(results.methods) - most_rows
    text = "\n\n".join(aligned(rows[: most_rows + 1]) for rows in method_tables(results))
    text += f"\n… and {more:,} more, which print() shows" * (more > 0)
    return "\n".join([text, *played_for(results)[: 2 * most_rows]])

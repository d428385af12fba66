"""What is told of a method that learns from random walks on a basis: how its finished policy does in test episodes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from oomdp_lang.experiment.measures import MethodResults
from oomdp_lang.statistics import Estimate, estimate

NOTE = "The episodes of a method on a basis are tests of its finished policy; its random walks are not counted."


def basis_measures(own: MethodResults) -> dict[str, Estimate]:
    """By name."""
    return {
        "functions": estimate(_of_fits(own, "functions")),
        "success": estimate(own.series("reached_goal").mean(axis=1)),
        "mean_steps": estimate(own.steps.mean(axis=1)),
        "discounted_return": estimate(own.series("discounted_returns").mean(axis=1)),
        "iterations": estimate(_of_fits(own, "iterations")),
    }


def basis_json(own: MethodResults) -> dict[str, Any]:
    """What a summary adds for such a method."""
    measures = {name: measure._asdict() for name, measure in basis_measures(own).items()}
    return measures | {"fits": [outcome.fit for outcome in own.outcomes]}


def basis_table(methods: Mapping[str, MethodResults]) -> list[list[str]]:
    """A header, and a row for each method."""
    rows = [["method", "functions", "success, %", "steps", "min..max", "discounted return", "iterations"]]
    for label, own in methods.items():
        measures = basis_measures(own)
        success, margin = measures["success"]
        cells = [
            f"{measures['functions'].mean:,.0f}",
            f"{100 * success:.2f}" + (f" ± {100 * margin:.2f}" if margin else ""),
            str(measures["mean_steps"]),
            f"{own.steps.min():,}..{own.steps.max():,}",
            str(measures["discounted_return"]),
            "≥ " * (not _of_fits(own, "has_converged").all()) + f"{measures['iterations'].mean:.1f}",
        ]
        rows.append([label, *cells])
    return rows


def basis_notes(methods: Mapping[str, MethodResults]) -> list[str]:
    """What the table counts, and what went wrong."""
    notes = [NOTE]
    if not all(_of_fits(own, "has_converged").all() for own in methods.values()):
        notes.append("≥ marks iterations that ran out in some trial before LSPI converged.")
    if blind := [label for label, own in methods.items() if _of_fits(own, "missed_goal").any()]:
        notes.append(f"In some trial no walk of {blind[0]} reached the goal: raise `walks` or `walk_length`.")
    return notes


def _of_fits(own: MethodResults, name: str) -> np.ndarray:
    return np.array([outcome.fit[name] for outcome in own.outcomes], np.float64)

"""Writes the files that follow from an experiment's trials."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from oomdp_lang.experiment.measures import MethodResults
from oomdp_lang.experiment.results import Results
from oomdp_lang.experiment.trial import SERIES, Outcome
from oomdp_lang.files import write_text, writing
from oomdp_lang.library import file_stem
from oomdp_lang.report.figures import figures
from oomdp_lang.report.page import report
from oomdp_lang.values.storage import SUFFIX
from oomdp_lang.view.plots import render


def write_outputs(results: Results, folder: Path) -> None:
    """A file that is there already stays as it is: it has these results, and perhaps a user's changes."""

    def keep(path: Path, data: bytes) -> None:
        if not path.exists():
            with writing(path) as file:
                file.write(data)

    def episodes(own: MethodResults, outcome: Outcome) -> Iterable[Sequence[Any]]:
        series = [outcome.series[name].tolist() for name in SERIES]
        return zip(range(1, len(series[0]) + 1), *series, strict=True)

    def scores(own: MethodResults, outcome: Outcome) -> Iterable[Sequence[Any]]:
        spent = results.plan.checkpoints_of(own.arm.job)[-len(outcome.scores) :]
        return ((at, *score) for at, score in zip(spent, outcome.scores, strict=False))

    columns = ("episode", "return", "discounted_return", "steps", "reached_goal")
    _write_table(folder / "episodes.csv", results, columns, episodes)
    _write_table(folder / "greedy.csv", results, (results.plan.arms[0].job.unit, "greedy_return", "goal_share"), scores)
    keep(folder / "summary.json", json.dumps(results.to_json(with_episodes=False), indent=1).encode())
    stems = [file_stem(label) for label in results.methods]
    for number, (stem, own) in enumerate(zip(stems, results.methods.values(), strict=True)):
        is_unique = [other.lower() for other in stems].count(stem.lower()) == 1
        if policy := own.outcomes[0].policy:
            keep(folder / "policies" / f"{stem if is_unique else f'{stem}-{number}'}{SUFFIX}", policy)
    pictures = []
    for name, caption, figure in figures(results):
        pictures.append((caption, render(figure, "png")))
        figure.set_layout_engine("none")  # The layout is half the work, and it is done.
        keep(folder / "figures" / f"{file_stem(name)}.png", pictures[-1][1])
        keep(folder / "figures" / f"{file_stem(name)}.pdf", render(figure, "pdf"))
    if not (folder / "report.html").exists():
        write_text(folder / "report.html", report(results, pictures))


def _write_table(
    path: Path,
    results: Results,
    columns: Sequence[str],
    rows: Callable[[MethodResults, Outcome], Iterable[Sequence[Any]]],
) -> None:
    """In a sweep, the label is followed at the end of the row by its parts."""
    if path.exists():
        return
    header, swept = ["method", "trial", *columns], results.plan.arms[0].swept
    header += ["method_name"] * bool(swept)
    header += [f"swept_{name}" if name in header else name for name in swept]
    with writing(path) as file:
        text = io.TextIOWrapper(file, "utf-8", newline="")
        table = csv.writer(text, lineterminator="\n")
        table.writerow(header)
        for label, own in results.methods.items():
            first, *parts = map(_as_text, [label, *([own.arm.job.name, *own.arm.swept.values()] if swept else [])])
            for trial, outcome in enumerate(own.outcomes):
                table.writerows((first, trial, *row, *parts) for row in rows(own, outcome))
        text.detach()


def _as_text(text: str) -> str:
    """A spreadsheet would run `=…` as a formula."""
    with suppress(ValueError):
        float(text)
        return text
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text

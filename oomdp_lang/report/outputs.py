"""Writes the files that follow from an experiment's trials."""

import csv
import io
import json
from itertools import repeat
from pathlib import Path

from oomdp_lang.experiment.results import Results
from oomdp_lang.experiment.trial import SERIES
from oomdp_lang.files import write_text, writing
from oomdp_lang.report.basis_figures import basis_figures
from oomdp_lang.report.figures import figures, render
from oomdp_lang.report.page import report
from oomdp_lang.transfer.library import file_stem
from oomdp_lang.values.storage import SUFFIX


def write_outputs(results: Results, folder: Path) -> None:
    """A file that is there already stays as it is: it has these results, and perhaps a user's changes."""

    def keep(path: Path, data: bytes) -> None:
        if not path.exists():
            with writing(path) as file:
                file.write(data)

    if not (folder / "episodes.csv").exists():
        _write_episodes(results, folder / "episodes.csv")
    keep(folder / "summary.json", json.dumps(results.to_json(with_episodes=False), indent=1).encode())
    stems = [file_stem(label) for label in results.methods]
    for number, (stem, own) in enumerate(zip(stems, results.methods.values(), strict=True)):
        is_unique = [other.lower() for other in stems].count(stem.lower()) == 1
        keep(folder / "policies" / f"{stem if is_unique else f'{stem}-{number}'}{SUFFIX}", own.outcomes[0].policy)
    pictures = []
    for name, caption, figure in (*figures(results), *basis_figures(list(results.on_bases.values()))):
        pictures.append((caption, render(figure, "png")))
        keep(folder / "figures" / f"{name}.png", pictures[-1][1])
        keep(folder / "figures" / f"{name}.pdf", render(figure, "pdf"))
    if not (folder / "report.html").exists():
        write_text(folder / "report.html", report(results, pictures))


def _write_episodes(results: Results, path: Path) -> None:
    with writing(path) as file:
        text = io.TextIOWrapper(file, "utf-8", newline="")
        table = csv.writer(text, lineterminator="\n")
        table.writerow(["method", "trial", "episode", "return", "discounted_return", "steps", "reached_goal"])
        for label, own in results.methods.items():
            plain = label if label[:1].isalpha() else f"'{label}"  # A spreadsheet would run `=…` as a formula.
            for trial, outcome in enumerate(own.outcomes):
                series = (outcome.series[name].tolist() for name in SERIES)
                table.writerows(
                    zip(repeat(plain), repeat(trial), range(1, own.arm.job.episodes + 1), *series, strict=False)
                )
        text.detach()

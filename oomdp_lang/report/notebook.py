"""States, tasks, domains, runs and results as HTML, for Jupyter."""

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING

from oomdp_lang.errors import OomdpError, counted
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task
from oomdp_lang.view.pictures import Picture, painter_of, picture

if TYPE_CHECKING:
    from oomdp_lang.experiment.results import Results
    from oomdp_lang.learning.run import Run
    from oomdp_lang.runtime.domain import Domain

_LISTED_ACTIONS = 12


def state_html(state: State) -> str:
    """Its picture and its values."""
    scene = painter_of(state.task).scene
    facts = scene.object_facts(state, scene.changing)
    return _card(_image(state), [(fact.name, fact.text) for fact in facts])


def task_html(task: Task) -> str:
    """Its picture, actions and settings."""
    count, actions = task.action_space.described(_LISTED_ACTIONS)
    rows = {
        "task": f"{task.model.domain_name}.{task.label}",
        "signature": task.signature,
        count.replace("ground ", ""): ", ".join(actions),
        "objective": task.model.objective,
        "discount": f"{task.discount:g}",
        "horizon": f"{task.horizon:,}",
    }
    return _card(_image(task), rows.items())


def domain_html(domain: "Domain") -> str:
    """Its tasks and experiments."""
    rows = [("domain", domain.name), *((f"task {name}", domain.task(name).signature) for name in domain.tasks)]
    rows += [("policies", ", ".join(domain.policies))] * bool(domain.policies)
    return _card(_image(domain.task()), [*rows, ("experiments", ", ".join(domain.experiments) or "none")])


def run_html(run: "Run") -> str:
    """Its learning curve."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    from oomdp_lang.experiment.measures import WINDOW, share_of
    from oomdp_lang.report.curves import sampled
    from oomdp_lang.statistics import moving_mean
    from oomdp_lang.view.plots import STYLE, render

    count, window = len(run.returns), share_of(len(run.returns), WINDOW)
    episodes = sampled(window - 1, count)
    with rc_context(STYLE):
        figure = Figure(figsize=(4.4, 2.6), layout="constrained")
        axes = figure.subplots()
        axes.plot(episodes + 1, moving_mean(run.returns[None], window)[0, episodes], marker="o" * (count == 1))
        axes.set(xlabel="episode", ylabel=f"return, mean of {window:,}", xlim=(0, count))
        axes.grid(axis="y")
    rows = [
        ("task", run.policy.task.label),
        ("method", f"{run.method}, {run.learner}"),
        ("episodes", f"{count:,}, with {counted(int(run.steps.sum()), 'step')}"),
        (
            f"last {window:,}",
            f"return {run.returns[-window:].mean():.4g}, goal {run.reached_goal[-window:].mean():.0%}",
        ),
        *(("source", source) for source in run.sources),
    ]
    return _card(Picture(render(figure, "png"), "png").html(most_width=32), rows)


def results_html(results: "Results") -> str:
    """An experiment's tables, and its main figures."""
    from oomdp_lang.report.figures import figures
    from oomdp_lang.report.page import table, tables
    from oomdp_lang.report.tables import notes, source_table
    from oomdp_lang.view.plots import render

    drawings = figures(results, ("returns", "regret_log", "greedy", "sweeps", "basis"))
    images = "".join(Picture(render(drawing.figure, "png"), "png").html(most_width=36) for drawing in drawings)
    sources = table(source_table(results), "numbers") if any(s.measures for s in results.sources) else ""
    text = f"<p>{escape(results.title)}: {results.plan.size}</p>{sources}{tables(results)}"
    return _flowing(f"<div>{text}<p><small>{escape(' '.join(notes(results)))}</small></p></div>{images}")


def _image(subject: State | Task) -> str:
    """Looking at a value must not raise, so a fault stands in the picture's place."""
    try:
        return picture(subject).html()
    except OomdpError as error:
        return f"<pre>{escape(str(error))}</pre>"


def _card(image: str, rows: Iterable[tuple[str, object]]) -> str:
    left = 'style="text-align: left"'
    cells = "".join(f"<tr><th {left}>{escape(name)}</th><td {left}>{escape(str(v))}</td></tr>" for name, v in rows)
    return _flowing(f"{image}<table>{cells}</table>")


def _flowing(content: str) -> str:
    style = "display: flex; flex-wrap: wrap; gap: 1em; align-items: flex-start"
    # The classes keep MathJax from reading a `$` as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{content}</div>'

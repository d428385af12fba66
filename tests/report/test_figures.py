"""What the figures and the CSV files of an experiment hold."""

import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import CASES, command, domain

import oomdp_lang as oomdp
from oomdp_lang import progress
from oomdp_lang.experiment.measures import binned_by_steps
from oomdp_lang.report import outputs
from oomdp_lang.report.curves import Curves
from oomdp_lang.report.figures import figures
from oomdp_lang.report.style import looks_of
from oomdp_lang.view.plots import render

LAMPS = """domain Lamps
const n = 3
class Lamp { on: bool = false }
object lamps[n]: Lamp
action flip(l: Lamp) { l.on = not l.on }
goal forall l in Lamp: l.on
reward -1
horizon 20
task three {}
task two { const n = 2 }
"""


def run(text="", **settings):
    return oomdp.run_experiment(oomdp.compile(LAMPS + text), **{"trials": 2, "jobs": 1, **settings})


@pytest.fixture(scope="module")
def swept():
    return run(episodes=20, checkpoints=4, sweeps={"alpha": [1, 0.01, 0.1]})


def test_a_sweep_is_drawn_against_its_values(swept):
    ((name, _, figure),) = figures(swept, ["sweeps"])
    x, y = figure.axes[0].containers[0].lines[0].get_data()
    assert (name, figure.axes[0].get_xscale(), list(x)) == ("sweep_alpha", "log", [0.01, 0.1, 1])
    assert list(y) == pytest.approx([swept.methods[f"scratch (alpha={a:g})"].measures["regret"].mean for a in x])


def test_a_method_has_one_colour_in_all_panels_and_experiments(swept):
    ((*_, figure),) = figures(swept, ["greedy"])
    colours = [[line.get_color() for line in axes.lines[:4]] for axes in figure.axes]
    assert colours == [colours[0]] * 3 and len(set(colours[0])) == 4
    assert figure.axes[0].lines[0].get_xdata().tolist() == [5, 10, 15, 20]
    assert looks_of(run(episodes=1, methods=["auto", "prql"]).plan)["auto"].color == colours[0][3]


def test_a_legend_of_many_long_names_fits():
    names = ", ".join(f"{'W' * 3 * number}m = scratch" for number in range(12))
    results = run(f"experiment e {{ method {names} }}", episodes=2, trials=1)
    ((*_, figure),) = figures(results, ["returns"])
    figure.draw_without_rendering()
    box = figure.legends[0].get_window_extent()
    assert box.x0 >= 0 and box.x1 <= figure.bbox.width and not box.overlaps(figure.axes[0].bbox)
    assert len(set(looks_of(results.plan).values())) == 12


def test_bands_stay_within_possible_returns():
    results = oomdp.run_experiment(domain("frozen_lake"), methods=["scratch"], episodes=200, trials=2, checkpoints=3)
    curves, own = Curves(results), results.methods["scratch"]
    for curve in (curves.returns(own), curves.returns_by_steps(own), curves.greedy(own)):
        assert curve.low.min() == 0 and curve.high.max() <= 1 and (curve.low < curve.high).any()


def test_checkpoints_change_no_result(swept):
    plain = run(episodes=20, sweeps={"alpha": [1, 0.01, 0.1]})
    for label, own in swept.methods.items():
        assert np.array_equal(own.returns, plain.methods[label].returns)
        assert np.array_equal(own.greedy_returns[:, -1:], plain.methods[label].greedy_returns)


def test_a_swept_value_has_its_own_column(tmp_path, monkeypatch):
    monkeypatch.setattr(outputs, "figures", lambda results: [])
    sweeps = {"steps": [-1, 2], "reward": ["-1 - 0"]}
    run("const steps = 0", episodes=3, methods=["scratch"], sweeps=sweeps, out=tmp_path)
    for name in ("episodes.csv", "greedy.csv"):
        table = pd.read_csv(tmp_path / name)
        column = "swept_steps" if name == "episodes.csv" else "steps"
        assert set(zip(table["method_name"], table[column], table["reward"], strict=True)) == {
            ("scratch", -1, "'-1 - 0"),
            ("scratch", 2, "'-1 - 0"),
        }


def test_episodes_are_binned_by_their_last_step():
    returns, steps = np.array([1.0, 3, 10, 7, 99]), np.array([1, 1, 5, 1, 4])
    assert binned_by_steps(returns, steps, np.arange(2, 13, 2)).tolist() == [2, 10, 10, 8.5, 7, 7]


def test_a_budget_in_steps(tmp_path):
    (tmp_path / "l.oomdp").write_text(LAMPS + "experiment e { episodes 7; method scratch, opt; checkpoints 2 }")
    words = ["run", tmp_path / "l.oomdp", "--steps", 3001, "--trials", 2, "--out", tmp_path / "out", "--json"]
    printed = command(*words).json
    assert (printed["steps"], printed["episodes"], printed["checkpoints"]) == (3001, None, [1501, 3001])
    for own in printed["methods"].values():
        assert list(map(sum, own["steps"])) == [3001, 3001]
        assert own["mean_regret"]["mean"] == pytest.approx(-3 - own["mean_return"]["mean"])
        assert own["final"]["mean"] == pytest.approx(-3, abs=0.2)
    assert command(*words).json == printed
    drawn = {path.stem for path in tmp_path.glob("out/figures/*.png")}
    assert drawn == {"returns", "returns_detail", "regret_log", "greedy", "cumulative_reward", "cumulative_episodes"}


def test_sums_so_far_under_a_budget_in_steps():
    results = run(steps=500, methods=["scratch"])
    curves, own = Curves(results), results.methods["scratch"]
    assert curves.cumulative_reward(own).mean == pytest.approx(-own.spent)  # Every step costs 1.
    assert curves.cumulative_episodes(own).mean[-1] == pytest.approx(own.steps.count(axis=1).mean())


@pytest.mark.filterwarnings("error")
def test_flat_curves_can_be_drawn():
    results = oomdp.run_experiment(oomdp.load(CASES / "faults" / "twins.oomdp"), steps=1, trials=1)
    assert all(render(drawing.figure, "png") for drawing in figures(results))


def test_a_notebook_shows_curves_and_reprs_are_short(swept):
    assert run(episodes=2, methods=["scratch"])._repr_html_().count("<img") == 2
    own = swept.methods["opt (alpha=1)"]
    assert all(len(repr(part)) < 120 for part in (own, own.outcomes[0], swept.plan, swept.sources[0]))
    assert (len(repr(swept).splitlines()), len(str(swept).splitlines())) == (10, 13)


def test_a_notebook_shows_progress_until_the_cell_ends(monkeypatch):
    shown, handlers = [], []

    def display(bundle, **_):
        shown.append(bundle["text/plain"])
        return SimpleNamespace(update=display)

    events = SimpleNamespace(register=lambda _, f: handlers.append(f), unregister=lambda _, f: handlers.remove(f))
    shell = SimpleNamespace(kernel=None, events=events)
    ipython = SimpleNamespace(get_ipython=lambda: shell, display=SimpleNamespace(display=display))
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    for work in (lambda: run(episodes=2), lambda: oomdp.learn(domain("taxi").task(), episodes=2)):
        shown.clear()
        work()
        handlers[0](None)
        assert shown[0].startswith("learning") and shown[-1] == "" and not handlers

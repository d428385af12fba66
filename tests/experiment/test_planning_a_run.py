"""What a command line and an `experiment` block come to."""

import pytest
from helpers import command, domain, errors_of

import oomdp_lang as oomdp
from oomdp_lang.check import Request
from oomdp_lang.experiment.plan import make_plan

LAMPS = """domain Lamps
const n = 3
const cost = 1
class Lamp { on: bool = false }
object lamps[n]: Lamp
action light(l: Lamp) { l.on = true }
goal forall l in Lamp: l.on
reward -cost
task three {}
task two { const n = 2 }
task one { const n = 1 }
task other_goal { const n = 2; goal exists l in Lamp: l.on }
"""


def jobs(text="", **asked):
    return {arm.label: arm.job for arm in make_plan(oomdp.compile(LAMPS + text), Request(**asked)).arms}


def source_names(job):
    return [source.name for source in job.sources]


def test_without_an_experiment_the_largest_smaller_task_is_the_source():
    plan = make_plan(oomdp.compile(LAMPS), Request())
    assert {arm.label: source_names(arm.job) for arm in plan.arms} == {
        "scratch": [],
        "opt": ["two"],
        "auto_alone": [],
        "auto": ["two"],
    }
    assert [str(verdict) for verdict in plan.verdicts] == ["one: dropped, two dominates it with equal task objects"]


def test_auto_alone_on_the_command_line_has_no_source():
    assert jobs(methods=(Request("auto"),))["auto"].sources == ()


def test_flags_override_the_first_experiment():
    text = "experiment first { from one; episodes 7; trials 2; param alpha = 0.5, tau = 0.2; method opt }"
    job = jobs(text, episodes=9, parameters={"alpha": 0.25})["opt"]
    assert (job.episodes, job.parameters) == (9, {"alpha": 0.25, "tau": 0.2})
    assert (job.sources[0].name, job.sources[0].parameters["alpha"]) == ("one", 0.25)


def test_an_experiment_for_another_target_does_not_apply():
    assert jobs("experiment first { episodes 7 }", target="two")["scratch"].episodes == 1000


def test_an_experiments_parameters_leave_auto_alone():
    found = jobs("experiment e { param alpha = 0.5; method scratch, auto, fixed = auto { param epsilon = 0.2 } }")
    assert [found[name].parameters for name in ("scratch", "auto", "fixed")] == [{"alpha": 0.5}, {}, {"epsilon": 0.2}]


def test_set_reaches_a_source_unless_that_task_sets_the_name_itself():
    job = jobs(overrides={"n": "4", "cost": "2"}, sources=(Request("two"),))["opt"]
    assert job.overrides == {"n": "4", "cost": "2"}
    assert job.sources[0].overrides == {"cost": "2"}


def test_sweeps_multiply():
    found = jobs("experiment e { method scratch; sweep alpha in [0.1, 1 / 2], n in 2..3 }")
    assert len(found) == 4
    job = found["scratch (alpha=0.5, n=2)"]
    assert (job.parameters, job.overrides) == ({"alpha": 0.5}, {"n": "2"})


def test_a_chain_learns_each_task_from_the_one_before():
    source = jobs("experiment e { from two { from one; episodes 5 }; source_method scratch; method opt }")[
        "opt"
    ].sources[0]
    assert (source.method, source.episodes, source_names(source)) == ("opt", 5, ["one"])
    assert command("run", "puddles", "--from", "one:two", "--episodes", 20, "--trials", 1).status == 0


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("method otp", "did you mean `opt`"),
        ("episods 3", "did you mean `episodes`"),
        ("episodes 0", "must be int[1.."),
        ("from tow", "no task, option or policy `tow`"),
        ("param tau = 2", "from 0 to 1"),
        ("param tau", "expected `tau = value`"),
        ("sweep tau", "expected a name and its values"),
        ("method opt, opt", "two methods have one name"),
        ("episodes 1; steps 2", "not in both"),
        ("source_method exact", "no source method `exact`"),
        ("trials 1; trials 2", "once"),
    ],
)
def test_mistakes_in_an_experiment_are_found_by_check(entry, message):
    assert message in errors_of(LAMPS.partition("\n")[2] + f"experiment e {{ {entry} }}")[0]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--task", "one", "--from", "three", "--method", "opt"], 1, "does not dominate"),
        (["--task", "one", "--method", "opt"], 1, "needs a source"),
        (["--method", "best"], 1, "no method `best`"),
        (["--from", "missing.policy"], 1, "no task, option or policy file"),
        (["--param", "alpha=2"], 1, "from 0 to 1"),
        (["--param", "alpha=nan"], 1, "from 0 to 1"),
        (["--set", "puddle_cont=2"], 1, "did you mean `puddle_count`"),
        (["--learner", "sars"], 1, "did you mean `sarsa`"),
        (["--param", "alpha"], 2, "NAME=VALUE"),
        (["--episodes", "0"], 2, "--episodes"),
    ],
)
def test_mistakes_on_the_command_line(words, status, message):
    finished = command("run", "puddles", *words)
    assert (finished.status, finished.out) == (status, "")
    assert message in finished.err


@pytest.mark.parametrize("name", ["puddles", "switches", "office", "maze", "trading", "lander", "wheels", "fuel"])
def test_every_experiment_of_the_thesis_makes_a_plan(name):
    assert domain(name).experiments
    for experiment in domain(name).experiments:
        assert make_plan(domain(name), Request(experiment)).arms[-1].job.sources


@pytest.mark.parametrize("setting", ["discount", "horizon", "reward"])
@pytest.mark.parametrize("entry", ["set {} = 1", "sweep {} in [1]"])
def test_an_experiment_sets_and_sweeps_settings(entry, setting):
    (job,) = jobs(f"experiment e {{ method scratch; {entry.format(setting)} }}").values()
    assert job.overrides == {setting: "1"}

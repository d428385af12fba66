"""`learn` uses each argument, or refuses it."""

import numpy as np
import pytest
from helpers import domain

import oomdp_lang as oomdp
from oomdp_lang.methods.registry import METHODS, ONLINE, PARAMETERS
from oomdp_lang.values.tabular import store as table

UNUSUAL = dict.fromkeys(PARAMETERS, 1) | {
    "alpha": 0.5,
    "epsilon": 0.9,
    "q0": 7,
    "v": 1e6,
    "iota": 0,
    "tau": 0.9,
    "temperature_step": 0,
}


@pytest.mark.parametrize("method", ONLINE)
def test_a_parameter_changes_the_run_or_is_refused(method):
    task = domain("puddles").task()
    source = oomdp.learn(domain("puddles").task("two"), method="scratch", episodes=5, seed=0).policy
    plain = oomdp.learn(task, source, method, 200, 0)
    assert set(plain.parameters) <= set(METHODS[method].parameters_on(task.model))
    for name, value in UNUSUAL.items():
        if name in METHODS[method].parameters_on(task.model):
            changed = oomdp.learn(task, source, method, 200, 0, **{name: value})
            assert not np.array_equal(changed.policy.values.q, plain.policy.values.q), name
        else:
            with pytest.raises(oomdp.OomdpError, match=f"no use for `{name}`"):
                oomdp.learn(task, source, method, 200, 0, **{name: value})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"learner": "sarsa"}, "cannot use the learner `sarsa`"),
        ({"learner": 3}, "a learner is a name"),
        ({"method": None}, "a method is a name"),
        ({"method": ["auto"]}, "a method is a name"),
        ({"sources": 3}, "a source is a policy"),
        ({"sources": "two"}, "but got 'two'"),
        ({"mappings": {"a": "b"}}, "a mapping comes from"),
        ({"episodes": True}, "whole number"),
        ({"episodes": "10"}, "whole number"),
        ({"seed": "1"}, "a seed is"),
        ({"progress": True}, "must be a function"),
        ({"checkpoints": [0.5]}, "a checkpoint is"),
        ({"alpha": "0.1"}, "must be a number"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(oomdp.OomdpError, match=message):
        oomdp.learn(domain("puddles").task(), **arguments)


def test_running_out_of_memory_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(table, "lengthened", lambda *_: np.empty(2**60, np.uint8))
    with pytest.raises(oomdp.OomdpError, match="ran out of memory"):
        oomdp.learn(domain("puddles").task())

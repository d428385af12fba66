from functools import cache

import numpy as np
import pytest
from helpers import domain

import oomdp_lang as oomdp
from oomdp_lang import view
from oomdp_lang.view.sweeps import Sweep


@cache
def solution(name):
    return oomdp.solve(domain(name).task())


def test_a_map_holds_the_solvers_values_and_none_for_terminal_states():
    best = solution("frozen_lake")
    start, maps = best.graph.task.reset(seed=0), view.maps(best.policy)
    assert (maps.x.tolist(), maps.y.tolist(), np.isnan(maps.values).sum()) == ([0, 1, 2, 3], [0, 1, 2, 3], 5)
    state = start.replace(skater={"x": 2, "y": 0})
    assert maps.values[2, 0] == pytest.approx(best.value_of(state)) and maps.actions[2, 0] == best.policy(state)


@pytest.mark.parametrize("name", ["frozen_lake", "cliff_walking"])
def test_arrows_point_where_actions_mean_to_go_despite_slips_and_falls(name):
    policy = solution(name).policy
    sweep = Sweep(policy, policy.task.reset(seed=0), [], np.random.default_rng(0))
    headings = {action.arguments[0]: sweep.heading(action) for action in policy.task.ground_actions}
    assert headings == pytest.approx({"right": 1, "up": 1j, "left": -1, "down": -1j})


def test_one_number_gives_a_curve(tmp_path):
    maps = view.maps(solution("gambler").policy)
    assert maps.y is None and maps.values[50] == pytest.approx(0.4)
    maps.save(tmp_path / "a.svg")
    assert "<svg" in (tmp_path / "a.svg").read_text(encoding="utf-8")


def test_axes_may_be_chosen_and_need_no_bounds():
    policy = oomdp.learn(domain("cart_pole").task(), method="scratch", episodes=20, seed=0).policy
    maps = view.maps(policy, x="cart.angle in -0.1..0.1", y="cart.spin", show="policy")
    assert maps.values.shape == (60, 60) and -0.1 < maps.x[0] < -0.09 and maps.y[0] < 0 < maps.y[-1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"x": "agent.x + 1"}, "an axis is a number that an object has"),
        ({"x": "agent.z"}, "no attribute `z`"),
        ({"x": "exit.x"}, "task object"),
        ({"x": "agent.x in 0..20"}, "cannot range over"),
        ({"x": "agent.x in 0.2..0.4"}, "cannot range over"),
        ({"x": "agent.x", "y": "agent.x"}, "both axes"),
        ({"y": "agent.y"}, "needs an axis `x`"),
        ({"x": "puddles[0].x in 9..9"}, "no value for any state"),
        ({"show": "values"}, "did you mean `value`"),
    ],
)
def test_bad_requests_are_explained(settings, message):
    with pytest.raises(oomdp.OomdpError, match=message):
        view.maps(solution("puddles").policy, **settings)

"""Tables keep cells for legal actions only, and that changes nothing but their size."""

import tracemalloc

import numpy as np
import pytest
from helpers import CASES, domain

import oomdp_lang as oomdp
from oomdp_lang import archive
from oomdp_lang.values.storage import VERSION, policy_bytes, policy_of_bytes
from oomdp_lang.values.tabular import store
from oomdp_lang.values.tabular.rows import legal_cells, table_of_cells

TOWERS = domain("towers")


@pytest.fixture(scope="module")
def source():
    return oomdp.solve(TOWERS.task(n=3)).policy


@pytest.mark.parametrize("method", ["scratch", "opt", "prql", "sso", "value", "auto"])
def test_packed_and_whole_rows_give_the_same_run(method, source, monkeypatch):
    task, runs, layouts = TOWERS.task(n=8), [], []
    monkeypatch.setattr(store, "_FIRST_CELLS", 1)
    for few_columns in (0, task.action_count):
        monkeypatch.setattr(store, "FEW_COLUMNS", few_columns)
        run = oomdp.learn(task, [source], method, 30, 1)
        runs.append((run.returns, run.policy.values.q, run.policy.values.frequencies, vars(run.policy.experience)))
        layouts.append(run.policy.values.table.rows.is_packed)
    assert layouts == [True, False]
    np.testing.assert_equal(*runs)


@pytest.mark.parametrize("method", ["scratch", "opt", "auto"])
def test_a_state_of_fifty_blocks_takes_less_than_a_number_for_each_ground_action(method, source):
    """Even at the peak, while the table grows. Most of the 2,550 actions are illegal."""
    task = TOWERS.task("large")
    sources = [source] if method == "opt" else []
    oomdp.learn(task, sources, method, steps=1, seed=0)
    tracemalloc.start()
    try:
        policy = oomdp.learn(task, sources, method, steps=6000, seed=0).policy
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    states = len(policy.values.keys)
    assert states > 1000
    assert kept / states < task.action_count
    assert peak / states < (16 if method == "auto" else 4) * task.action_count


def test_a_table_of_cells_holds_what_the_dense_array_did():
    generator = np.random.default_rng(0)
    for share, is_packed in ((0.0, True), (0.03, True), (0.9, False)):
        q = np.where(generator.random((50, 40)) < share, generator.integers(3, size=(50, 40)), -np.inf)
        table = table_of_cells(*legal_cells([q[:7], q[7:]]), 40)
        assert table.rows.is_packed == is_packed
        np.testing.assert_equal((table.dense(), table.dense(np.array([9, 2]))), (q, q[[9, 2]]))
        np.testing.assert_equal(table.best(), (q.max(axis=1), q.argmax(axis=1)))


@pytest.mark.parametrize("how", ["learned", "solved", "for a horizon"])
def test_a_packed_policy_is_saved_and_loaded(how):
    task = TOWERS.task(n=6, aim=2)
    if how == "learned":
        policy = oomdp.learn(task, method="scratch", episodes=300, seed=0).policy
    else:
        policy = oomdp.solve(task, horizon=3 if how == "for a horizon" else None).policy
    with archive.unpack(policy_bytes(policy), "policy", VERSION, "p") as (header, arrays):
        assert header["version"] == 2 and np.isfinite(arrays["q"]).all()
    loaded, states = policy_of_bytes(policy_bytes(policy), "p"), [task.reset(seed) for seed in range(30)]
    assert [loaded.q(state) for state in states] == [policy.q(state) for state in states]
    assert all(np.isfinite(list(loaded.q(state).values())).all() for state in states) and any(map(loaded.q, states))
    for steps_left in (1, 2, 3):
        ours, theirs = ([each(state, 0, steps_left=steps_left) for state in states] for each in (policy, loaded))
        assert ours == theirs


def test_a_dense_file_of_version_1_opens_packed():
    policy = oomdp.load_policy(CASES / "stored" / "wide-table-1.policy")
    assert len(policy.values.table.values) == 2 * 39 + 1
    assert oomdp.evaluate(policy).value == pytest.approx(-20)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("actions", lambda actions: actions + 41),
        ("actions", lambda actions: -actions),
        ("actions", np.zeros_like),
        ("actions", lambda actions: actions + 0.5),
        ("counts", lambda counts: counts + 1),
        ("counts", lambda counts: np.append(counts, 0)),
        ("counts", lambda counts: np.concatenate([[-1, counts[:2].sum() + 1], counts[2:]])),
        ("q", lambda q: q[1:]),
    ],
)
def test_a_damaged_packed_file_gets_a_clear_error(name, change):
    data = policy_bytes(oomdp.load_policy(CASES / "stored" / "wide-table-1.policy"))
    with archive.unpack(data, "policy", VERSION, "p") as (header, arrays):
        parts = {key: change(array) if key == name else array for key, array in arrays.items() if key != "header"}
    with pytest.raises(oomdp.OomdpError, match="is not a whole oomdp-lang policy"):
        policy_of_bytes(archive.pack("policy", VERSION, header, parts), "p")

import numpy as np
import pytest
from helpers import command, domain, task_of

import oomdp_lang as oomdp


def success(run):
    return oomdp.evaluate(run.policy, horizon=run.policy.task.horizon).goal_chance


@pytest.mark.parametrize("damping", [0, 0.7])
@pytest.mark.parametrize(
    ("name", "task"), [("two_rooms", "slippery"), ("hanoi", "three"), ("blocks", "a_on_b"), ("frozen_lake", "small")]
)
def test_a_full_basis_gives_the_exact_solution(name, task, damping):
    best = oomdp.solve(domain(name).task(task))
    run = oomdp.lspi(best.graph.task, walks=0, basis_size=best.states, tolerance=1e-9, damping=damping)
    assert run.has_converged
    assert run.values == pytest.approx(best.V, abs=1e-6)
    assert oomdp.evaluate(run.policy).value == pytest.approx(best.value)


def test_walks_rename_the_objects_of_actions_as_the_solver_does():
    task = domain("hanoi").task("three")
    assert oomdp.evaluate(oomdp.lspi(task, seed=0).policy).value == -7


def test_walks_find_the_exact_graph_and_follow_their_seed():
    task = domain("two_rooms").task()
    walked, again, other = (oomdp.basis(task, 20, walks=200, seed=seed) for seed in (1, 1, 2))
    assert walked.eigenvalues == pytest.approx(oomdp.basis(task, 20).eigenvalues)
    assert np.array_equal(walked.functions, again.functions)
    assert not np.array_equal(walked.space.keys, other.space.keys)


@pytest.mark.parametrize(
    ("name", "source", "target", "size", "extension"),
    [
        ("two_rooms", "goal_a", "goal_b", 130, "nystrom"),
        ("two_rooms", "firm", "slippery", 100, "nystrom"),
        ("two_rooms", "goal_a", "leaping", 100, "patch"),
        ("two_rooms", "goal_a", "moved_door", 50, "patch"),
        ("one_room", "ten", "twenty", 25, "stretch"),
        ("one_room", "twenty", "ten", 25, "stretch"),
        ("one_room", "ten", "four_rooms", 100, "tile"),
    ],
)
def test_a_basis_serves_each_kind_of_change(name, source, target, size, extension):
    run = oomdp.lspi(domain(name).task(target), [oomdp.basis(domain(name).task(source), size)], seed=0)
    assert run.extensions == (extension,)
    assert success(run) > 0.99


def test_nystrom_needs_the_goal_in_the_old_area():
    rooms = domain("one_room")
    small = oomdp.basis(rooms.task("ten"), 25)
    assert success(oomdp.lspi(rooms.task("twenty", goal_at=(0, 0)), small, "nystrom", 0)) == pytest.approx(1)
    assert success(oomdp.lspi(rooms.task("twenty"), small, "nystrom", 0)) < 0.2


def test_stretching_interpolates_between_the_sources_states():
    small, target = oomdp.basis(domain("one_room").task("ten"), 5), domain("one_room").task(size=19)
    large = oomdp.lspi(target, small, walks=0, iterations=1).basis

    def at(basis, x, y):
        return basis(basis.task.state(agent={"x": x, "y": y}))

    assert at(large, 6, 14) == pytest.approx(at(small, 3, 7))
    assert at(large, 7, 14) == pytest.approx((at(small, 3, 7) + at(small, 4, 7)) / 2)


def test_a_basis_serves_a_task_with_more_objects():
    puddles = domain("puddles")
    run = oomdp.lspi(puddles.task("three"), oomdp.basis(puddles.task("one"), 120), seed=0, iterations=10)
    assert success(run) > 0.9


def test_a_saved_basis_is_the_same_and_a_library_picks_it(tmp_path):
    task, library = domain("two_rooms").task(), oomdp.Library(tmp_path)
    made = oomdp.basis(task, 9)
    path = library.add(made)
    library.add(oomdp.basis(domain("frozen_lake").task(), 3))
    (tmp_path / "cut.basis").write_bytes(path.read_bytes()[:300])
    (kept,), dropped = library.select_bases(domain("two_rooms").task("goal_c"))
    assert np.array_equal(kept(task.reset(0)), made(task.reset(0)))
    assert (kept.space.adjacency != made.space.adjacency).nnz == 0
    assert ["domain FrozenLake" in dropped[0].reason, "cut short" in dropped[1].reason] == [True, True]
    assert "exists already" in command("basis", "two_rooms", "--save", path).err


def test_a_fault_on_a_walk_names_its_place():
    task = task_of("class C { n: int[0..3] = 0 } object c: C action up { c.n += 1 }")
    with pytest.raises(oomdp.Fault, match=r"(?s)<text>:2.*c\(n=3\).*action: up"):
        oomdp.lspi(task)


def test_a_task_that_starts_at_its_goal_has_nothing_to_learn():
    run = oomdp.lspi(task_of("class C { n: bool = true } object c: C action wait {} goal c.n"))
    assert run.values.tolist() == [0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda task: oomdp.basis(domain("cart_pole").task()), "need a discrete task"),
        (lambda task: oomdp.basis(task, 0), "whole number from 1"),
        (lambda task: oomdp.lspi(task, walks=2.5), "whole number from 0"),
        (lambda task: oomdp.lspi(task, walks=10**8), "limit"),
        (lambda task: oomdp.lspi(task, extension="strech"), "did you mean `stretch`"),
        (lambda task: oomdp.lspi(task, [task]), "a source is a basis"),
        (lambda task: oomdp.lspi(task, oomdp.basis(task, 2), "tile"), "no walled-in copy"),
        (lambda task: oomdp.lspi(task, oomdp.basis(domain("frozen_lake").task(), 2)), "does not fit"),
    ],
)
def test_bad_requests_are_refused(call, message):
    with pytest.raises(oomdp.OomdpError, match=message):
        call(domain("one_room").task())

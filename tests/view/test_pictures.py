import io
import pickle
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import BUNDLED, CASES, ROOT, domain, task_of
from PIL import Image

import oomdp_lang as oomdp
import oomdp_lang.gym
from oomdp_lang import view
from oomdp_lang.model.view_styles import COLOURS
from oomdp_lang.view.board import MARGIN
from oomdp_lang.view.canvas import rgb
from oomdp_lang.view.pictures import painter_of

WAIT = "\naction wait {}\n"


def colour_at(task, x, y):
    column, row = painter_of(task).board.frame([]).locate(x, y, MARGIN)
    pixels = view.pixels(task)
    return tuple(pixels[int(row), int(column) + (pixels.shape[1] - painter_of(task).board.width) // 2])


@pytest.mark.parametrize("name", BUNDLED)
def test_a_bundled_domain_has_pictures_of_one_size_that_follow_the_state(name):
    task, generator = domain(name).task(), np.random.default_rng(0)
    states = [task.reset(generator)]
    for _ in range(30):
        if task.is_terminal(last := states[-1]):
            states.append(task.reset(generator))
        else:
            states.append(task.step(last, task.action_space.sample(last, generator), generator)[0])
    images = [view.pixels(state) for state in states]
    assert len({image.shape for image in images}) == 1 and len({image.tobytes() for image in images}) > 1
    assert all(view.text(state).strip() for state in states)


def test_every_valid_case_can_be_drawn():
    for path in sorted((CASES / "valid").glob("*.oomdp")):
        assert view.pixels(oomdp.load(path).task()).ndim == 3, path


def test_positions_and_a_grid_need_no_view():
    task = task_of('''
        const plan = grid """
          #.G
          ...
        """
        class Robot { pos: (int[0..2], int[0..1]), charge: int[0..5] = 4 }
        object robot: Robot(pos = (1, 0))''' + WAIT)  # fmt: skip
    assert view.text(task) == "+-------+\n| # . G |\n| . R . |\n+-------+\nR robot\nrobot.charge: 4"
    expected = [rgb(COLOURS[name]) for name in ("black", "blue", "floor")]
    assert [colour_at(task, *place) for place in ((0, 1), (1, 0), (2, 0))] == expected


def test_real_positions_are_continuous_and_rows_count_from_the_top():
    boat = task_of("class Boat { x: real[0..8], y: real[-2..2] } object boat: Boat(x = 6.5, y = 1.25)" + WAIT)
    assert [colour_at(boat, 6.5, y) for y in (1.25, -1.25)] == [rgb(COLOURS["blue"]), rgb(COLOURS["floor"])]
    pawn = task_of("class Pawn { row, col: int[0..1] } object pawn: Pawn(row = 0, col = 1)" + WAIT)
    assert view.text(pawn).splitlines()[1] == "| . P |"


def test_a_board_without_bounds_keeps_its_objects_in_sight():
    start = task_of("class Bird { x, y: real = 0 } object bird: Bird" + WAIT).reset(seed=0)
    for far in (0, 1e3, -1.7e308):
        state = start.replace(bird={"x": far, "y": -far})
        assert view.pixels(state).shape == view.pixels(start).shape and view.text(state).count("B") in (1, 2)
    assert (view.pixels(start.replace(bird={"x": 1e3})) == rgb(COLOURS["blue"])).all(axis=2).sum() > 200


def test_two_objects_of_one_class_differ_in_colour():
    task = task_of("class Pet { x, y: int[0..1] = 0 } object cat: Pet object dog: Pet(x = 1)" + WAIT)
    assert len({colour_at(task, 0, 0), colour_at(task, 1, 0), colour_at(task, 1, 1)}) == 3


def test_an_array_is_a_board():
    task = task_of("class Wall { lit[0..2, 0..1]: bool = false } object w: Wall init { w.lit[2, 1] = true }" + WAIT)
    assert view.text(task).splitlines()[1:3] == ["| . . # |", "| . . . |"]


def test_references_are_a_graph_whose_edges_follow_the_state():
    start = domain("courier").task().reset(seed=0)
    flooded = start.replace({f"towns[{a}]": {"road": {f"towns[{b}]": False}} for a, b in ((2, 3), (3, 2))})
    roads = [(view.pixels(state) == rgb(COLOURS["grey"])).all(axis=2).sum() for state in (start, flooded)]
    assert roads[1] < 0.9 * roads[0]
    assert "van       at=towns[0]" in view.text(start)


def test_equal_tasks_loaded_twice_share_their_pictures():
    first, second = (oomdp.load("sysadmin").task().reset(seed=0) for _ in range(2))
    assert first._repr_html_() == second._repr_html_() and view.text(first) == view.text(second)


def test_blocks_in_a_cycle_are_still_drawn():
    start = domain("blocks").task().reset(seed=0)
    assert view.pixels(start.replace(a={"on": "b"})).shape == view.pixels(start).shape


def test_any_other_task_is_a_panel_of_gauges():
    task = task_of("class Tank { level: int[0..10] = 5 } object tanks[40]: Tank" + WAIT)
    lines = view.text(task).splitlines()
    assert lines[0].endswith("5        [##########          ]") and lines[-1].split() == ["and", "10", "more"]


@pytest.mark.parametrize("entries", ["size 1e300", "size 0", "size -1", "at 1e308, -1e308", "to 1e300, 5", "to 0, 0"])
def test_extreme_shapes_are_cut_to_the_board(entries):
    task = task_of(f'class C {{ x, y: int[0..3] = 0 }} object c: C view {{ draw c {{ {entries}; label "c" }} }}' + WAIT)
    assert view.pixels(task).shape[1] == 300 and len(view.text(task).splitlines()[1]) == 11


def test_a_users_text_stays_text():
    task = task_of("""class C { x, y: int[0..3] = 0 } object c: C
        view { draw "<b>\x1b[2J" { at 1, 1; glyph "\x1b"; label "\x07$" }; show "<i>\x1b" = c.x }""")  # fmt: skip
    assert not {"\x1b", "\x07"} & set(view.text(task))
    html = domain("puddles").task(goal="agent.x<exit.x")._repr_html_()
    assert "agent.x&lt;exit.x" in html and "agent.x<" not in html


def test_a_picture_is_saved_once(tmp_path):
    task, path = domain("taxi").task(), tmp_path / "a b.png"
    view.picture(task).save(path)
    assert np.array_equal(np.array(Image.open(path)), view.pixels(task))
    for other, message in ((path, "exists already"), (tmp_path / "a.jpg", "must end in .png")):
        with pytest.raises(oomdp.OomdpError, match=message):
            view.picture(task).save(other)
    with pytest.raises(oomdp.OomdpError, match="expected a state or a task"):
        view.picture(domain("taxi"))


def test_notebooks_show_states_domains_and_runs():
    task = domain("puddles").task()
    assert "x=7" not in (html := task.reset(seed=0)._repr_html_()) and "puddles[2]" in html and "image/png" in html
    assert "task two" in domain("puddles")._repr_html_()
    html = oomdp.learn(task, method="scratch", episodes=20, seed=0)._repr_html_()
    assert "scratch" in html and "image/png" in html
    assert "did not hold" in oomdp.load(CASES / "invalid" / "run_impossible_start.oomdp").task()._repr_html_()


def test_a_gif_has_a_frame_for_each_state():
    task = domain("cliff_walking").task()
    gif = Image.open(io.BytesIO(view.animate(oomdp.solve(task).policy).data))
    assert gif.n_frames == 14 and gif.convert("RGB").getpixel((0, 0)) == (255, 255, 255)
    by_hand = view.animate(lambda state: "walk(up)", task, steps=5, fps=10)
    assert Image.open(io.BytesIO(by_hand.data)).n_frames == 6
    with pytest.raises(oomdp.OomdpError, match="a state or a task to start from"):
        view.animate(lambda state: 0)


def test_gymnasium_renders_without_wrappers():
    env = gymnasium.make("oomdp/taxi-v0", render_mode="rgb_array")
    assert env is env.unwrapped
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.render()
    env.reset(seed=0)
    assert np.array_equal(pickle.loads(pickle.dumps(env)).render(), view.pixels(env.state))
    check_env(env)

    envs = gymnasium.make_vec("oomdp/taxi-v0", 2, render_mode="ansi")
    envs.reset(seed=0)
    assert envs.render() == tuple(view.text(state, colour=True) + "\n" for state in envs.states)
    frames = gymnasium.make("oomdp/taxi-v0", render_mode="rgb_array_list")
    frames.reset(seed=0), frames.step(0)
    assert len(frames.render()) == 2
    with pytest.raises(oomdp.OomdpError, match="did you mean `rgb_array`"):
        domain("taxi").task().gym(render_mode="rgb_aray")


def test_rendering_loads_neither_numba_nor_matplotlib():
    script = """if True:
        import sys, gymnasium, oomdp_lang.gym
        env = gymnasium.make("oomdp/courier-v0", render_mode="rgb_array")
        env.reset(seed=0), env.step(0), env.render()
        print({"numba", "matplotlib"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, cwd=ROOT) == "set()\n"


def test_the_gallery_has_every_bundled_domain():
    page = (ROOT / "docs" / "gallery.md").read_text(encoding="utf-8")
    assert [name for name in BUNDLED if f"\n## {name}\n" not in page] == [], "run docs/images/regenerate"

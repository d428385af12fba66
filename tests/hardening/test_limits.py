"""Past each limit the answer is a quick refusal. All runs in other processes, under caps on memory and time."""

import re
import subprocess
import sys

import pytest
from hardening.monsters import DEEPEST, ENDLESS, REFUSED
from helpers import task_of

import oomdp_lang as oomdp
from oomdp_lang import limits

resource = pytest.importorskip("resource")

THROUGH_THE_API = """
import sys
import oomdp_lang as oomdp
for path in sys.argv[1:]:
    try:
        task = oomdp.load(path).task()
        print(path, "gives", task.step(task.reset(0), 0)[0].o.x, file=sys.stderr)
    except oomdp.OomdpError as error:
        print(error, file=sys.stderr)
"""


def capped(*words):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (3 * 2**30, 3 * 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (120, 120))

    finished = subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True, preexec_fn=cap)
    assert finished.returncode in (0, 1) and "Traceback" not in finished.stderr, finished.stderr[-2000:]
    return finished.stdout + finished.stderr


def saved(texts, folder):
    paths = {name: folder / f"{name}.oomdp" for name in texts}
    for name, path in paths.items():
        path.write_text(f"domain Monster\n{texts[name]}")
    return paths


@pytest.mark.parametrize("words", [("-m", "oomdp_lang", "check"), ("-c", THROUGH_THE_API)], ids=["command", "api"])
def test_each_limit_refuses_by_name(words, tmp_path):
    # The slow ones need no deep stack, so once is enough.
    texts = {name: text for name, (text, _) in REFUSED.items() if "check" in words or "slow" not in name}
    paths = saved(texts, tmp_path)
    printed = capped(*words, *paths.values())
    for name, path in paths.items():
        said = "".join(re.findall(rf"{re.escape(str(path))}.*(?:\n  .*)*", printed))
        assert re.search(REFUSED[name][1], said), (name, said[:500])


def test_the_deepest_texts_run_on_the_main_thread_and_format(tmp_path):
    paths = saved(DEEPEST, tmp_path).values()
    assert capped("-c", THROUGH_THE_API, *paths).splitlines() == [f"{path} gives 1" for path in paths]
    assert "error" not in capped("-m", "oomdp_lang", "fmt", *paths)


@pytest.mark.parametrize("name", ENDLESS)
def test_no_step_runs_for_hours(name, monkeypatch):
    monkeypatch.setattr(limits, "LOOP_PASSES", 2_000_000)
    task = task_of(f"class C {{ x: int = 0, big[0..99999]: int = 0 }} object o: C action a {{ {ENDLESS[name]} }}")
    with pytest.raises(oomdp.Fault, match="limit of 2,000,000 passes"):
        task.step(task.reset(0), 0)


def test_imports_are_limited_in_number_and_in_total_size(tmp_path):
    for number in range(200):
        (tmp_path / f"{number}.oomdp").write_text(f'import "{number + 1}.oomdp"')
    with pytest.raises(oomdp.CheckError, match="more than 100 files"):
        oomdp.load(tmp_path / "0.oomdp")
    for number in range(3):
        (tmp_path / f"{number}.oomdp").write_text(f'import "{number + 1}.oomdp" {"#" * 900_000}')
    with pytest.raises(oomdp.CheckError, match="with its imports, this is larger"):
        oomdp.load(tmp_path / "0.oomdp")


def test_tables_and_scratch_space_are_limited(monkeypatch):
    text = "class C { x: int = 0 } object o: C action a { o.x += choose(0..1000) }"
    monkeypatch.setattr(limits, "TABLE_BYTES", 2**20)
    with pytest.raises(oomdp.OomdpError, match="limit"):
        oomdp.learn(task_of(text), episodes=500, seed=0)
    with pytest.raises(oomdp.OomdpError, match="draws and folds need more"):
        task_of(text.replace("choose(0..1000)", "binomial(9, 0.5)")).reset(0)


def test_checking_and_help_load_no_heavy_library():
    script = (
        "import sys; from oomdp_lang.cli.main import execute\n"
        "for words in (['check', 'taxi'], ['--help'], ['fmt', '--help']): execute(words)\n"
        "print('loaded', {'numpy', 'numba', 'scipy', 'matplotlib', 'llvmlite'} & set(sys.modules))"
    )
    assert "loaded set()" in capped("-c", script)

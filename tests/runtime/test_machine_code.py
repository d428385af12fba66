from helpers import task_of

from oomdp_lang.native import machine_code


def test_equal_tasks_compile_once_until_their_code_is_dropped(monkeypatch, tmp_path):
    monkeypatch.setattr(machine_code, "cache_folder", lambda name: tmp_path)
    compiled, compile_ = [], machine_code._compile
    monkeypatch.setattr(machine_code, "_compile", lambda *given: compiled.append(given) or compile_(*given))

    def reward(amount):
        task = task_of(f"action a {{ reward {amount} }}")
        return task.step(task.reset(0), 0)[1]

    assert reward(70301) == 70301
    each = len(compiled)
    assert (reward(70301), len(compiled)) == (70301, each)
    monkeypatch.setattr(machine_code, "_MOST_KEPT_BYTES", 0)
    monkeypatch.setattr(machine_code, "_FILES", 2**60)
    for _ in range(2):
        assert (reward(70302), reward(70303), len(compiled)) == (70302, 70303, 3 * each)
    monkeypatch.setattr(machine_code, "_FILES", 1)
    assert (reward(70302), reward(70303), len(compiled)) == (70302, 70303, 5 * each)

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
    files = set(tmp_path.iterdir())
    assert (reward(70304), set(tmp_path.iterdir())) == (70304, files)


def test_stored_code_is_not_used_on_another_processor_or_version(monkeypatch, tmp_path):
    monkeypatch.setattr(machine_code, "cache_folder", lambda name: tmp_path)
    for name in ("host", "_processor"):
        monkeypatch.setattr(machine_code, name, getattr(machine_code, name).__wrapped__)
    monkeypatch.setattr(machine_code, "_FILES", 1)
    monkeypatch.setattr(machine_code, "_compile", lambda *_: b"first")
    for owner, name, other in ((machine_code.binding, "get_host_cpu_name", str), (machine_code, "__version__", "0")):
        assert machine_code._stored_or_compiled("", b"hash", False) == b"first"
        with monkeypatch.context() as changed:
            changed.setattr(machine_code, "_compile", lambda *_: b"second")
            assert machine_code._stored_or_compiled("", b"hash", False) == b"first"
            changed.setattr(owner, name, other)
            assert machine_code._stored_or_compiled("", b"hash", False) == b"second"

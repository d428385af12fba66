"""Damages texts and stored files at random. Each try must work, or end in an OomdpError.

For a long run, from the folder `tests`: `python -m hardening.mutation FIRST_SEED COUNT`.
"""

import io
import json
import random
import re
import sys
import tempfile
import traceback
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from hardening.programs import Program
from helpers import CASES, ROOT, command, domain

import oomdp_lang as oomdp
from oomdp_lang.editor.formatter import formatted
from oomdp_lang.experiment.folder import Folder, read_plan
from oomdp_lang.syntax.lexemes import LEXEME
from oomdp_lang.syntax.reserved import RESERVED
from oomdp_lang.syntax.source import Source

WORDS = [*sorted(RESERVED), *'{}()[],.:;=<+-*/%?"', "..", "[]", "0", "-1", "1e308", "9223372036854775807", "(0, 0.5)"]
ODD_VALUES = [None, True, -1, 0, 2**70, 1.5, float("nan"), "", "x", [], [[]], {}, {"x": 1}]


@cache
def texts():
    paths = sorted([*ROOT.glob("domains/*.oomdp"), *CASES.glob("*/*.oomdp")])
    return [text for path in paths if len(text := path.read_text(encoding="utf-8")) < 3500]


def mutated_text(chance):
    """Most changes swap a word for another of its kind, so that the text gets past the parser."""
    text = chance.choice(texts()) if chance.random() < 0.5 else Program(chance, 1).text
    for _ in range(chance.choice([1, 1, 2])):
        words = [match for match in LEXEME.finditer(text) if match[0][0] != "#"]
        word = chance.choice([w for w in words if chance.random() < 0.2 or (w[0].isalnum() and w[0] not in RESERVED)])
        alike = [other[0] for other in words if other[0].isdigit() == word[0].isdigit() and other[0].isalnum()]
        wrapped = chance.choice(["({}, 1)", "[{}]", "old({})", "choose({})", "sum({})", "(-{})", "{}[0]", "({} + 0.5)"])
        new = chance.choice([*[chance.choice(alike)] * 3, chance.choice(WORDS), "", wrapped.format(word[0])])
        text = text[: word.start()] + new + text[word.end() :]
    return text


def try_text(seed):
    """Whatever checks must run, and whatever parses must format."""
    text = mutated_text(random.Random(seed))
    try:
        task = oomdp.compile(text).task()
    except oomdp.OomdpError as error:
        assert re.match(r"\S+:\d+:\d+: error: ", str(error))
        return "refused"
    tidy = formatted(Source.of("", text))
    assert formatted(Source.of("", tidy)) == tidy
    with suppress(oomdp.Fault):
        state = task.reset(seed)
        for action in task.actions(state)[:3]:
            assert str(task.step(state, action, seed)[0]) is not None
    return "ran"


def mutated_json(value, chance):
    if isinstance(value, dict | list) and value and chance.random() < 0.85:
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = mutated_json(value[key], chance)
        return value
    return chance.choice(ODD_VALUES)


def mutated_array(array, chance):
    if array.size and array.dtype.kind in "if" and chance.random() < 0.5:
        array = array.astype(np.int64 if array.dtype.kind == "i" else float)
        odd = [-1, 7, 2**40, -(2**62)] + [np.nan, np.inf, -np.inf, 1e300] * (array.dtype.kind == "f")
        array.flat[chance.randrange(array.size)] = chance.choice(odd)
        return array
    shapes = [
        array.ravel(),
        array[None],
        np.atleast_1d(array)[:-1],
        np.atleast_1d(array)[..., :1],
        np.zeros(0),
        array.T,
    ]
    return chance.choice([*shapes, np.float64(3), array.astype(str), array.astype(float), array.astype(bool)])


def mutated_file(data, chance):
    """A checksum stops most damage to bytes, so most changes are made to the content and packed again."""
    if chance.random() < 0.15:
        cut = chance.randrange(len(data))
        return data[:cut] + chance.choice([b"", bytes([chance.randrange(256)]) + data[cut + 1 :]])
    if data.startswith(b"{"):
        return json.dumps(mutated_json(json.loads(data), chance)).encode()
    arrays, packed = dict(np.load(io.BytesIO(data))), io.BytesIO()
    if (name := chance.choice(["header", *arrays])) == "header":
        arrays[name] = np.frombuffer(
            json.dumps(mutated_json(json.loads(arrays[name].tobytes()), chance)).encode(), "u1"
        )
    else:
        arrays[name] = mutated_array(arrays[name], chance)
    np.savez(packed, **arrays)
    return packed.getvalue()


SMALL = """domain Small
class Car { x: {type}[0..3] = 0, other: Car? = none } object cars[2]: Car
action go(c: Car) { c.x = min(c.x + 1, 3); c.other = choose(Car) } goal forall c in Car: c.x == 3 reward -1 horizon 9
"""


def stored_files(folder):
    """A table, tiles and a memory, and the results of a run."""
    for kind in ("table", "tiles", "memory"):
        features = f"features {{ {kind}(2) {{ for c in Car {{ c.x: 1 }} }} }}" * (kind != "table")
        (folder / f"{kind}.oomdp").write_text(SMALL.replace("{type}", "real" if features else "int") + features)
        oomdp.learn(domain(folder / f"{kind}.oomdp").task(), episodes=5, seed=0).policy.save(folder / f"{kind}.policy")
    words = ["--episodes", 5, "--trials", 1, "--jobs", 1, "--method", "scratch", "--out", folder / "results"]
    assert command("run", folder / "table.oomdp", *words).status == 0
    return [*sorted(folder.glob("*.policy")), folder / "results/manifest.json", folder / "results/trials/0.npz"]


def try_file(paths, seed):
    chance = random.Random(seed)
    path = chance.choice(paths)
    whole = path.read_bytes()
    path.write_bytes(mutated_file(whole, chance))
    try:
        if path.suffix == ".policy":
            policy = oomdp.load_policy(path)
            oomdp.learn(policy.task, sources=[policy], method="prql", episodes=2, seed=0)
        else:
            results = paths[-2].parent
            Folder(results, read_plan(results)[0]).finished()
        return "ran"
    except oomdp.OomdpError:
        return "refused"
    finally:
        path.write_bytes(whole)


def main(first, count):
    with tempfile.TemporaryDirectory() as folder:
        paths = stored_files(Path(folder))
        for seed in range(first, first + count):
            try:
                try_text(seed) if seed % 4 else try_file(paths, seed)
            except Exception:
                print(f"seed {seed}: {traceback.format_exc(limit=-2)}", flush=True)
            if seed % 1000 == 999:
                print(f"next seed {seed + 1}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

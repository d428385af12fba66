"""Runs the examples of the README and the manual, each page in a folder of its own.

- An `oomdp` block with a `domain` or `import` line must check. If it starts with `# name.oomdp`, it is saved so.
- `python` blocks run one after another, in one namespace. One that starts with `# name.py` is saved so too.
- An `rddl` or `pddl` block starts with a comment that names a file, and is saved so.
- In a `console` block each `$ oomdp…` line runs, and must print the lines below it; `...` stands for any text.
- `sh` blocks install things or run for minutes. Their `oomdp-run` lines must at least make a plan.
"""

import re
import shlex
import sys
from pathlib import Path

import pytest
from helpers import ROOT, command

import oomdp_lang as oomdp
from oomdp_lang.experiment import running

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


class Planned(Exception):
    pass


def run_line(line):
    program, *words = shlex.split(line, comments=True)
    return command(*{"oomdp": [], "oomdp-run": ["run"]}[program], *words)


def check_console(text):
    for line, *shown in (part.splitlines() for part in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]):
        finished = run_line(line)
        printed = finished.out + finished.err
        assert (finished.status != 0) == any("error:" in expected for expected in shown), printed
        for expected in filter(str.strip, shown):
            assert re.search(".*".join(map(re.escape, expected.strip().split("..."))), printed), (expected, printed)


def check_plans(text, monkeypatch):
    def stop(*arguments, **keywords):
        raise Planned

    for line in text.splitlines():
        if line.startswith("oomdp-run "):
            with monkeypatch.context() as patch, pytest.raises(Planned):
                patch.setattr(running, "run_plan", stop)
                pytest.fail(run_line(line).err)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    names = {}
    for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "oomdp" and re.search(r"^(domain|import) ", text, re.MULTILINE):
            name = re.match(r"# (\S+\.oomdp)", text)
            path = Path(name[1] if name else "example.oomdp")
            path.write_text(text, encoding="utf-8")
            assert "mistake" in path.name or oomdp.load(path).tasks
        elif language in ("rddl", "pddl"):
            Path(text.split()[1]).write_text(text, encoding="utf-8")
        elif language == "python":
            if name := re.match(r"# (\w+\.py)\n", text):
                Path(name[1]).write_text(text, encoding="utf-8")
            exec(compile(text, page.name, "exec"), names)
        elif language == "console":
            check_console(text)
        elif language == "sh":
            check_plans(text, monkeypatch)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []

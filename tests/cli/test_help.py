"""`oomdp --help` lists the commands by job."""

import re

from helpers import ROOT, command


def test_help_lists_the_commands_of_the_manual_under_its_headings():
    shown = command("--help").out.partition("and exit.\n")[2]
    jobs = {
        job: re.findall(r"^  (\w+)  ", rows, re.M) for job, rows in re.findall(r"^(\S.*):\n((?:  .*\n)+)", shown, re.M)
    }
    page = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    sections = re.findall(r"^### (.*)\n\n((?:\|.*\n)+)", page, re.M)
    assert "solve" in jobs["Solve and plan"] and "..." not in shown
    assert jobs == {job: re.findall(r"^\| `oomdp (\w+)", rows, re.M) for job, rows in sections}

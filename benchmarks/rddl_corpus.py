"""The fully observed domains of the `rddlrepository` package, each with its smallest and its largest instance."""

import re
from importlib.util import find_spec
from pathlib import Path

ARCHIVE = Path(find_spec("rddlrepository").origin).parent / "archive"


def _size(instance):
    """The number of objects, and then the number in the path."""
    text = re.sub("//.*", "", instance.read_text(encoding="utf-8", errors="replace"))
    lists = re.findall(r":\s*\{([^}]*)\}", text)
    return sum(listed.count(",") + 1 for listed in lists), [int(n) for n in re.findall(r"\d+", instance.as_posix())]


def domains():
    """By name, the pairs of a domain file and an instance file. WildlifePreserve has a domain file an instance."""
    found = {}
    for domain in sorted(ARCHIVE.rglob("domain.rddl")):
        if b"observ-fluent" not in domain.read_bytes():
            name = domain.parent.relative_to(ARCHIVE).as_posix().removeprefix("competitions/")
            pairs = found.setdefault(re.sub(r"/(MDP|p\d+)$", "", name), [])
            pairs += [(domain, instance) for instance in domain.parent.glob("instance*.rddl")]
    return found


def extremes(pairs):
    """The smallest and the largest, or the only one."""
    ordered = sorted(pairs, key=lambda pair: _size(pair[1]))
    return list(dict.fromkeys([ordered[0], ordered[-1]]))

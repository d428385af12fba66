"""Object signatures and their order."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from oomdp_lang.arguments import expect, flag
from oomdp_lang.errors import shortened


class Signature(Mapping[str, int]):
    """How many objects a task can have of each exact class, task classes left out."""

    def __init__(self, counts: Mapping[str, int] | Iterable[str]) -> None:
        self._counts = dict(sorted(Counter(counts).items()))

    def dominates(self, other: "Signature", strictly: bool = False) -> bool:
        """Whether this has at least as many objects of every class; strictly, also more of one."""
        expect(other, Signature, "a signature, such as `task.signature`")
        strictly = flag(strictly, "strictly")
        return all(self.get(name, 0) >= count for name, count in other.items()) and not (strictly and self == other)

    def strictly_dominates(self, other: "Signature") -> bool:
        """Whether this has at least as many objects of every class, and more of one."""
        return self.dominates(other, strictly=True)

    def __getitem__(self, class_name: str) -> int:
        return self._counts[class_name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._counts)

    def __len__(self) -> int:
        return len(self._counts)

    def __hash__(self) -> int:
        return hash(tuple(self._counts.items()))

    def __repr__(self) -> str:
        return shortened(f"<{', '.join(f'{name}({count})' for name, count in self.items())}>")

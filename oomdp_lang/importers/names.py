"""Legal .oomdp names for foreign ones. A name that is legal and free stays as it is."""

import re
from collections.abc import Container, Iterable
from itertools import chain, count

from oomdp_lang.importers.terms import Term
from oomdp_lang.syntax.reserved import FREE_FUNCTIONS, KEYWORDS, RESERVED


class Names:
    """One set of names. Those of an outer set are taken too."""

    def __init__(self, taken: Iterable[str] = (), outer: Container[str] = ()) -> None:
        self._taken, self._outer = set(taken), outer

    @staticmethod
    def of_globals() -> "Names":
        """The names of constants, types, enum members, functions, effects and objects."""
        # Imported rules may call the built-in functions that a name would hide.
        return Names((*RESERVED, *FREE_FUNCTIONS, "new", "delete"))

    @staticmethod
    def of_members() -> "Names":
        """The names of attributes, of actions, or of tasks and policies."""
        return Names(KEYWORDS)

    def __contains__(self, name: object) -> bool:
        return name in self._taken or name in self._outer

    def inner(self) -> "Names":
        """A set whose names hide none of these."""
        return Names(outer=self)

    def apart_from(self, *bodies: Term) -> "Names":
        """A set whose names neither hide these nor are hidden by a variable that the terms bind."""
        return Names((binder.label for body in bodies for part in body.walk() for binder in part.binders), self)

    def give(self, foreign: str, qualifier: str = "") -> str:
        """Takes a name. Where the foreign one will not do, the qualifier goes before it, or else a mark after it."""
        name = re.sub(r"\W", "_", foreign, flags=re.ASCII)
        if qualifier and (name in self or not name.isidentifier()):
            return self.give(f"{qualifier}_{name}")
        name = name if name.isidentifier() else f"n{name}"
        marked = (f"{name}_{number}" for number in count(2))
        name = next(name for name in chain((name, f"{name}_"), marked) if name not in self)
        self._taken.add(name)
        return name

    def letter(self, type_name: str) -> str:
        """Takes a name for a variable: the first letter of its type, with a number if need be."""
        letter = type_name[0].lower()
        return self.give(next(name for name in chain(letter, (f"{letter}{n}" for n in count(2))) if name not in self))

    def give_all(self, foreign: Iterable[str], qualifier: str = "") -> dict[str, str]:
        """Takes a name for each. Legal ones go first, so that `a-b` cannot take the name of `a_b`."""
        wanted = list(dict.fromkeys(foreign))
        given = {name: self.give(name, qualifier) for name in sorted(wanted, key=lambda name: not name.isidentifier())}
        return {name: given[name] for name in wanted}

"""Sorts the methods that a caller asks for into bundled ones and the caller's own, and gives each a name."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from oomdp_lang.arguments import shown
from oomdp_lang.errors import OomdpError
from oomdp_lang.experiment.user_code import Function, imported, installed_names, name_of
from oomdp_lang.methods.registry import NAMES

_NAMING = '`methods=[{"NAME": function}]` or `--method NAME=module:function`'


def named_methods(given: Any, labels: Collection[str]) -> dict[str, Function | None]:
    """In the order given: the caller's functions, and None for the others. The labels are those of the file.

    A name that is bundled or in the file never means an installed method.
    """
    taken, found = {*NAMES, *labels}, dict[str, Function | None]()
    for label, method in _pairs(given):
        if isinstance(method, str) and ":" not in method and (method in taken or method not in installed_names()):
            if label is not None:
                raise OomdpError(f"only a method of your own takes a name here, and `{method}` is none")
            found.setdefault(method, None)
            continue
        function = imported(method) if isinstance(method, str) else method
        if not callable(function):
            raise OomdpError(f"`methods` takes a name or a function of a trial, not {shown(function)}")
        if label is None:
            label = method.split(":")[-1] if isinstance(method, str) else name_of(function)
        if not (isinstance(label, str) and label.strip() and label.isprintable()):
            raise OomdpError(f"a method's name is a line of text, not {shown(label)}")
        if label in taken or found.get(label, function) is not function:
            other = "a bundled method" if label in NAMES else "a method in the file" if label in taken else "another"
            raise OomdpError(f"your method `{label}` has the name of {other}; give it its own, as in {_NAMING}")
        found[label] = function
    return found


def _pairs(given: Any) -> Iterator[tuple[Any, Any]]:
    """Each method, with the name that it is given or None."""
    is_list = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    for item in given if is_list else () if given is None else [given]:
        if isinstance(item, Mapping):
            yield from item.items()
        elif isinstance(item, str) and "=" in item:
            label, _, method = item.partition("=")
            yield label.strip(), method.strip()
        else:
            yield None, item


def parameter_of(text: str) -> bool | int | float | str:
    """The value of a parameter's text, from a flag or a sweep. Only a user's method takes more than numbers."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text.strip(), text.strip())

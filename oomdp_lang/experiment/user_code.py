"""A user's method as Python code: finding it, naming it, and telling its errors.

Only a name that the caller gives is ever imported. Plans and files hold a method's label and fingerprint, not its path.
"""

import sys
import traceback
from collections.abc import Callable
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from oomdp_lang.errors import OomdpError

GROUP = "oomdp_lang.methods"
"""The entry points by which a package offers methods."""

Function = Callable[[Any], Any]
PACKAGE = Path(__file__).parents[1]


def installed_names() -> list[str]:
    """Those of the entry points. Listing them imports nothing."""
    return sorted(entry_points(group=GROUP).names)


def imported(name: str) -> Function:
    """The function of an entry point, or of `package.module:function`. The working folder is searched last."""
    if ":" in name and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return resolve_name(name) if ":" in name else entry_points(group=GROUP)[name].load()
    except (Exception, SystemExit) as error:
        raise failure(f"cannot import the method `{name}`", error) from error


def name_of(function: Function) -> str:
    """What results call it, unless it is given a name."""
    if isinstance(function, partial):
        return name_of(function.func)
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def failure(what: str, error: BaseException) -> OomdpError:
    """An error with the user's own traceback as text, so that it reads the same from any process or machine."""
    report = traceback.TracebackException.from_exception(error)
    is_ours = [Path(frame.filename).is_relative_to(PACKAGE) for frame in report.stack]
    is_plumbing = ["importlib" in frame.filename or "pkgutil" in frame.filename for frame in report.stack]
    kept = (frame for frame, *hidden in zip(report.stack, is_ours, is_plumbing, strict=True) if not any(hidden))
    report.stack = traceback.StackSummary.from_list(list(kept))
    return OomdpError(f"{what}:\n{''.join(report.format()).rstrip()}")

"""A toolchain for object-oriented MDPs. Names load on first use, so that checking a file needs no compiler."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oomdp_lang.api import *  # noqa: F403

__version__ = "0.1.0"

_HOMES = {
    "api": ("load", "compile"),
    "transfer.learn": ("learn",),
    "transfer.mappings": ("mappings", "mapping", "Mapping"),
    "planning.solution": ("solve", "evaluate", "Solution", "Evaluation"),
    "planning.graph": ("explore", "StateGraph"),
    "learning.run": ("Run",),
    "values.policy": ("Policy",),
    "syntax.diagnostics": ("OomdpError", "CheckError"),
    "model.signature": ("Signature",),
    "runtime.compiled": ("Fault",),
    "runtime.domain": ("Domain",),
    "runtime.task": ("Task",),
    "runtime.state": ("State", "Action"),
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"{__name__}.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

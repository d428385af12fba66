"""A toolchain for object-oriented MDPs. Names load on first use, so that checking a file needs no compiler."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from oomdp_lang.version import __version__ as __version__

if TYPE_CHECKING:
    from oomdp_lang.api import compile as compile
    from oomdp_lang.api import load as load
    from oomdp_lang.errors import BudgetSpent as BudgetSpent
    from oomdp_lang.errors import OomdpError as OomdpError
    from oomdp_lang.experiment.running import run_experiment as run_experiment
    from oomdp_lang.experiment.scoring import Sample as Sample
    from oomdp_lang.experiment.scoring import evaluate as evaluate
    from oomdp_lang.experiment.user_method import MethodTrial as MethodTrial
    from oomdp_lang.generalization.generalize import generalize as generalize
    from oomdp_lang.importers.entry import import_model as import_model
    from oomdp_lang.learning.run import Run as Run
    from oomdp_lang.library import Library as Library
    from oomdp_lang.methods.auto.settings import AutoSettings as AutoSettings
    from oomdp_lang.methods.learn import learn as learn
    from oomdp_lang.model.signature import Signature as Signature
    from oomdp_lang.planning.graph import StateGraph as StateGraph
    from oomdp_lang.planning.graph import explore as explore
    from oomdp_lang.planning.solution import Evaluation as Evaluation
    from oomdp_lang.planning.solution import Solution as Solution
    from oomdp_lang.planning.solution import solve as solve
    from oomdp_lang.runtime.actions import Action as Action
    from oomdp_lang.runtime.compiled import Fault as Fault
    from oomdp_lang.runtime.domain import Domain as Domain
    from oomdp_lang.runtime.state import State as State
    from oomdp_lang.runtime.task import Task as Task
    from oomdp_lang.search.planner import Planner as Planner
    from oomdp_lang.search.planner import planner as planner
    from oomdp_lang.spectral.basis import Basis as Basis
    from oomdp_lang.spectral.basis import basis as basis
    from oomdp_lang.spectral.basis import load_basis as load_basis
    from oomdp_lang.spectral.control import BasisRun as BasisRun
    from oomdp_lang.spectral.control import lspi as lspi
    from oomdp_lang.spectral.taxonomy import Comparison as Comparison
    from oomdp_lang.spectral.taxonomy import compare as compare
    from oomdp_lang.spectral.translating import translate as translate
    from oomdp_lang.syntax.diagnostics import CheckError as CheckError
    from oomdp_lang.task_mapping.adapting import adapted as adapted
    from oomdp_lang.task_mapping.mappings import Mapping as Mapping
    from oomdp_lang.task_mapping.mappings import mapping as mapping
    from oomdp_lang.task_mapping.mappings import mappings as mappings
    from oomdp_lang.values.policy import Policy as Policy
    from oomdp_lang.values.storage import load_policy as load_policy

_HOMES = {
    "api": ("load", "compile"),
    "importers.entry": ("import_model",),
    "methods.learn": ("learn",),
    "task_mapping.mappings": ("mappings", "mapping", "Mapping"),
    "planning.solution": ("solve", "Solution", "Evaluation"),
    "experiment.scoring": ("evaluate", "Sample"),
    "planning.graph": ("explore", "StateGraph"),
    "values.storage": ("load_policy",),
    "task_mapping.adapting": ("adapted",),
    "library": ("Library",),
    "spectral.basis": ("basis", "load_basis", "Basis"),
    "spectral.control": ("lspi", "BasisRun"),
    "spectral.taxonomy": ("compare", "Comparison"),
    "spectral.translating": ("translate",),
    "experiment.running": ("run_experiment",),
    "generalization.generalize": ("generalize",),
    "search.planner": ("planner", "Planner"),
    "learning.run": ("Run",),
    "methods.auto.settings": ("AutoSettings",),
    "values.policy": ("Policy",),
    "errors": ("OomdpError", "BudgetSpent"),
    "experiment.user_method": ("MethodTrial",),
    "syntax.diagnostics": ("CheckError",),
    "model.signature": ("Signature",),
    "runtime.compiled": ("Fault",),
    "runtime.domain": ("Domain",),
    "runtime.task": ("Task",),
    "runtime.state": ("State",),
    "runtime.actions": ("Action",),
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

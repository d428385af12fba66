"""Functions of the outer folders that tasks, states and runs offer as their own methods, or that the checker asks.

They are found by name when first called, as Gymnasium finds an environment. So the inner folders import none of the
outer ones, and using a task loads neither Gymnasium nor Matplotlib.
"""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

ENTRY_POINTS = {
    "environment": "oomdp_lang.gym:make",
    "imported_source": "oomdp_lang.importers.entry:imported_source",
    "vocabulary": "oomdp_lang.methods.registry:vocabulary",
    "rule_policy": "oomdp_lang.values.rule_policy:RulePolicy",
    "generalize": "oomdp_lang.generalization.generalize:generalize",
    "planner": "oomdp_lang.search.planner:planner",
    "variant_of": "oomdp_lang.generalization.variants:variant_of",
    "pack_generalized": "oomdp_lang.generalization.storage:pack",
    "unpack_generalized": "oomdp_lang.generalization.storage:unpack",
    "pack_transfer": "oomdp_lang.methods.fallback.storage:pack",
    "unpack_transfer": "oomdp_lang.methods.fallback.storage:unpack",
    "domain_html": "oomdp_lang.report.notebook:domain_html",
    "task_html": "oomdp_lang.report.notebook:task_html",
    "state_html": "oomdp_lang.report.notebook:state_html",
    "run_html": "oomdp_lang.report.notebook:run_html",
    "results_html": "oomdp_lang.report.notebook:results_html",
    "results_text": "oomdp_lang.report.tables:results_text",
    "write_outputs": "oomdp_lang.report.outputs:write_outputs",
}


def entry_point(name: str) -> Callable[..., Any]:
    """The function of that name, with its module imported."""
    return resolve_name(ENTRY_POINTS[name])

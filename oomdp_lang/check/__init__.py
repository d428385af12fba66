"""From a syntax tree to the model of each task. Other folders use only the names below."""

from oomdp_lang.check.checker import Meanings, check_formula, check_policy, check_program, check_task, meanings_of
from oomdp_lang.check.experiments import BOTH_BUDGETS, COUNTS, WORDS, Request
from oomdp_lang.check.overrides import capacity_name
from oomdp_lang.check.sizes import size_constants

__all__ = [
    "BOTH_BUDGETS",
    "COUNTS",
    "WORDS",
    "Meanings",
    "Request",
    "capacity_name",
    "check_formula",
    "check_policy",
    "check_program",
    "check_task",
    "meanings_of",
    "size_constants",
]

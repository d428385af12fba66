"""From a syntax tree to the model of each task. Other folders use only the names below."""

from oomdp_lang.check.checker import Meanings, check_formula, check_program, check_task, meanings_of
from oomdp_lang.check.experiments import Request

__all__ = ["Meanings", "Request", "check_formula", "check_program", "check_task", "meanings_of"]

"""Makes the ground literals of goals into data, so that one lifted formula serves problems of any size.

The atom `(on a b)` of a goal becomes the fact `a.goal_on[b]`, and the formula asks that `goal_on` imply `on`.
"""

from collections.abc import Sequence

from oomdp_lang.importers import terms
from oomdp_lang.importers.ppddl.domain import Domain, Symbol
from oomdp_lang.importers.ppddl.formulas import atom
from oomdp_lang.importers.ppddl.problems import Problem
from oomdp_lang.importers.ppddl.storage import Storage
from oomdp_lang.importers.terms import BOOL, Term
from oomdp_lang.importers.writing import Task

_ROLES = {True: "goal", False: "goal_not"}


def goal_data(problem: Problem, task: Task, storage: Storage) -> tuple[set[tuple[Symbol, bool]], Term]:
    """Gives a task its goal's literals. Returns their predicates and signs, and the rest of the goal."""
    kinds, rest = set(), []
    for part in terms.operands("and", problem.goal):
        value = part.op != "not"
        if (inner := part if value else part.args[0]).op == "atom":
            storage.set(task, storage.flag(inner.label, _ROLES[value]), inner.args, True)
            kinds.add((inner.label, value))
        else:
            rest.append(part)
    return kinds, storage.lowered(terms.and_(*rest))


def lifted_goal(kinds: set[tuple[Symbol, bool]], domain: Domain, storage: Storage) -> Sequence[Term]:
    """The conjuncts that hold when all those literals do."""
    conjuncts = []
    for symbol in domain.predicates.values():
        for value in (value for value in _ROLES if (symbol, value) in kinds):
            variables = domain.variables(symbol)
            wanted = storage.cell(storage.flag(symbol, _ROLES[value]), variables)
            holds = storage.lowered(atom(symbol, variables))
            body = terms.implies(wanted, holds if value else terms.not_(holds))
            conjuncts.append(terms.fold("forall", BOOL, variables, body) if variables else body)
    return conjuncts

"""`auto`'s policy under the objective `finite`: backward induction on the empirical model (Puterman, 4.5).

    V_k(s) = max over the tried a of r̂ + γ Σ p̂ V_(k−1)(s')

The table keeps its learned values, by which it serves as a source. A schedule says what to do with k steps left.
"""

import numpy as np

from oomdp_lang.methods.auto.empirical_model import EmpiricalModel, cells_of_outcomes
from oomdp_lang.planning.figures import Start
from oomdp_lang.planning.finite_horizon import FiniteHorizon, Stages
from oomdp_lang.planning.ragged import starts_of
from oomdp_lang.planning.sparse_mdp import NO_CHOICE, SparseMdp
from oomdp_lang.runtime.task import Task
from oomdp_lang.values.policy import Values
from oomdp_lang.values.tabular.schedule import Schedule, ScheduledValues
from oomdp_lang.values.tabular.values import TableValues
from oomdp_lang.values.weights import NO_HANDLE

_MOST_BACKUPS, _COST_OF_A_STEP = 200_000_000, 5_000
"""With more steps left than these allow for, the policy acts as with the most that they do."""


def scheduled(table: TableValues, model: EmpiricalModel, task: Task) -> Values:
    """The table of a run, with the best tried action for each number of steps left."""
    count, size = len(table.keys), int(model.numbering.size[0])
    if not size:
        return table
    mdp, cells = _empirical_mdp(model, count)
    steps = max(1, min(task.horizon, _MOST_BACKUPS // (size + _COST_OF_A_STEP)))
    nowhere, anywhere = Start(np.zeros(0, np.int64), np.zeros(0), 0.0), np.full(mdp.state_count, np.inf)
    stages, at_goal = Stages([1], lambda _: mdp), np.zeros(mdp.state_count, np.bool_)
    plan = FiniteHorizon(stages, task.discount, steps, anywhere, at_goal, nowhere, lambda _: None)

    columns = model.rows.cells(np.arange(count))[2][cells].astype(np.int64)
    switches = plan.switches[plan.switches[:, 0] < count]
    states, steps_left, choices = switches[np.argsort(switches[:, 0], kind="stable")].T
    starts = starts_of(np.bincount(states, minlength=count)).astype(np.int64)
    _prefer(table, np.where((first := plan.decision.policy[:count]) == NO_CHOICE, -1, np.append(columns, -1)[first]))
    return ScheduledValues(table, Schedule(starts, steps_left.copy(), columns[choices]), task.horizon)


def _empirical_mdp(model: EmpiricalModel, count: int) -> tuple[SparseMdp, np.ndarray]:
    """With the cell of each choice, but for the last. Two states follow the table's rows.

    The first stands for those in which nothing was tried. It goes on as the mean step did if that lost, and else earns
    nothing. The second is terminal.
    """
    of_outcomes = cells_of_outcomes(model)
    order = np.argsort(of_outcomes, kind="stable")
    outcomes, (cells, firsts, widths) = model.outcomes[order], np.unique(of_outcomes[order], True, False, True)
    chances = outcomes["count"] / model.pairs["tries"][cells].repeat(widths)
    choices, following = np.bincount(outcomes["row"][firsts], minlength=count), outcomes["next_row"]
    targets = np.where(following == NO_HANDLE, count + 1, np.where(choices[following] > 0, following, count))
    wandering = min(0.0, float(np.average(outcomes["reward"], weights=outcomes["count"])))
    layout = starts_of(np.append(choices, [1, 0])), starts_of(np.append(widths, 1))
    rewards = np.append(np.add.reduceat(chances * outcomes["reward"], firsts), wandering)
    return SparseMdp(*layout, np.append(targets, count).astype(np.int32), np.append(chances, 1.0), rewards), cells


def _prefer(table: TableValues, columns: np.ndarray) -> None:
    """Without the steps left a policy acts as on the first step, so that step's action gets the highest value."""
    q = table.table
    cells, owners, own = q.rows.cells(np.arange(len(columns)))
    is_chosen = own == columns[owners]
    q.values[cells[is_chosen]] = np.nextafter(q.best()[0][owners[is_chosen]], np.inf)

"""The breadth-first search of a task's states, which lists every choice and its outcomes."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress

import numpy as np

from oomdp_lang import limits
from oomdp_lang.codegen.factors import has_factors
from oomdp_lang.cores import core_count
from oomdp_lang.native.index import new_index
from oomdp_lang.native.slices import budgets
from oomdp_lang.planning.blocks import FAULT, NEEDS_PATHS, NO_ROW, START, new_functions
from oomdp_lang.planning.chance_nodes import ChanceNodes
from oomdp_lang.planning.column import narrowed
from oomdp_lang.planning.graph_arrays import new_arrays, number_states, with_room
from oomdp_lang.planning.parallel_search import ParallelSearch
from oomdp_lang.planning.ragged import starts_of
from oomdp_lang.planning.refusals import ADVICE, TooManyStates, roughly, too_many_found, too_many_states
from oomdp_lang.planning.sizing import Sampler
from oomdp_lang.planning.sparse_mdp import LARGE, SparseMdp
from oomdp_lang.planning.workers import FILLS, JOINS, Worker
from oomdp_lang.runtime.outcomes import larger_lister, new_lister, too_many_paths
from oomdp_lang.runtime.task import AT_THE_START, Task
from oomdp_lang.syntax.diagnostics import Diagnostic

_SECONDS_BEFORE_THREADS = 0.01
_SECONDS_BEFORE_SAMPLES, _SECONDS_OF_SAMPLES, _PATHS_BEFORE_SAMPLES = 2.5, 2.0, 2**14
_SHARE_UNOPTIMISED = 0.5
"""The search runs unoptimised code for this share of the time that optimising would take. Small tasks end by then."""
_FREE_FAILURES = 8
"""Steps are tried as factors until so many more have failed than not."""


class _OutOfRoom(Exception):
    pass


class Expansion:
    def __init__(self, task: Task, horizon: int | None) -> None:
        """With a horizon, a state that takes all its steps to reach gets no choices."""
        self._task, self._horizon, self._arrays = task, horizon, new_arrays(task.keys.plan, task.action_count)
        self._workers, self._fault_rows, self._parallel = [Worker(task, False)], np.array(NO_ROW), ParallelSearch()
        self._is_optimised = False
        self._nodes: ChanceNodes | None = None
        self._may_factor, self._failures, self._rounding = True, 0, 0.0
        self._sampled, self._report = (NO_ROW, 0), lambda: None
        self.start_rounding = 0.0
        """The relative error of the start's probabilities."""

    @property
    def keys(self) -> np.ndarray:
        return self._arrays.keys

    @property
    def fault_rows(self) -> list[int]:
        return sorted({int(row) for row in self._fault_rows.flat if row != NO_ROW})

    def run(self, max_states: int, stops_at_fault: bool, progress: Callable[[int], None]) -> None:
        """Raises TooManyStates past a limit, or as soon as samples show that it will come to that."""
        self._report, started, patience = lambda: progress(len(self.keys)), time.perf_counter(), _SECONDS_BEFORE_SAMPLES
        with closing(self._slices()) as slices, suppress(_OutOfRoom):
            for _ in slices:
                self._report()
                if len(self.keys) > max_states or (stops_at_fault and self.fault_rows):
                    break
                if time.perf_counter() - started > patience and len(self.keys):
                    if found := Sampler(self._task, self._report).too_many_states(
                        max_states, self._horizon, patience + _SECONDS_OF_SAMPLES
                    ):
                        raise too_many_states(self._task, max_states, *found)
                    patience *= 8
            if len(self.keys) <= max_states:
                return
        raise too_many_found(self._task, self.keys, max_states)

    def results(self) -> tuple[np.ndarray, SparseMdp, np.ndarray, np.ndarray, np.ndarray]:
        """Hands over the keys, the MDP, each choice's ground action, each status, and the start distribution."""
        keys, count = self.keys, len(self.keys)
        arrays = self._arrays._replace(states=new_index(1, 1))  # The old index makes room for the narrowed codes.
        del self._arrays, self._workers
        choices, entries, _, has_errors = arrays.cursor[0].item()
        first, entry_starts = int(arrays.entry_starts[0]), arrays.entry_starts[: choices + 1]
        start = np.bincount(arrays.targets[:first], arrays.probabilities.array(0, first, False), count)
        start = start.astype(np.float64, copy=False)  # With no start at all, the counts are ints.
        entry_starts -= first
        mdp = SparseMdp(
            starts_of(arrays.choice_counts[:count]),
            entry_starts,
            arrays.targets[first:entries],
            arrays.probabilities.array(first, entries, entries - first >= LARGE),
            arrays.rewards.array(0, choices, choices >= LARGE),
            arrays.reward_errors[:choices] if has_errors else np.zeros(0),
            self._rounding,
        )
        if self._nodes is not None and mdp.targets.min(initial=0) < 0:
            mdp = self._nodes.added_to(mdp)
        del self._nodes
        start[arrays.targets[:first]] /= start.sum() or 1.0
        actions = arrays.actions[:choices]
        actions = narrowed(actions, self._task.action_count) if choices >= LARGE else actions
        return keys, mdp, actions, arrays.status[:count].copy(), start

    @property
    def _is_factoring(self) -> bool:
        return self._may_factor and self._nodes is not None

    def _slices(self) -> Generator[None, None, None]:
        """Searches on, and yields about every 40 ms and after every new fault."""
        worker, budget = self._workers[0], budgets()
        worker.cursor["row"], steps = START, 0
        yield from self._finish(worker, budget)
        worker.use(new_lister(self._task.tape, self._task.keys, keyer=worker.lister.keyer))
        started = time.thread_time()
        while worker.cursor["row"] < len(self.keys) and steps != self._horizon:
            end = NO_ROW if self._horizon is None else len(self.keys)
            while (row := int(worker.cursor["row"])) < min(end, len(self.keys)):
                is_long = self._is_optimised and time.thread_time() - started >= _SECONDS_BEFORE_THREADS
                may_share = is_long and core_count() > 1 and not self._is_factoring
                wide = self._parallel.rows_a_block if may_share else NO_ROW
                if min(end, len(self.keys)) - row >= wide and not worker.cursor["action"]:
                    yield from self._in_parallel(row, end, budget)
                    worker = self._workers[0]
                else:
                    worker.cursor["end"] = min(end, row + 1) if worker.cursor["action"] else end
                    self._advance(worker, FILLS | JOINS, next(budget), wide)
                    yield
            steps += 1

    def _finish(self, worker: Worker, budget: Iterator[int]) -> Iterator[None]:
        while worker.cursor["row"] < worker.cursor["end"] and not self._is_factoring:
            self._advance(worker, FILLS | JOINS, next(budget))
            yield

    def _in_parallel(self, row: int, end: int, budget: Iterator[int]) -> Iterator[None]:
        """One round of threads, and then in this thread the blocks that they left. Only it makes chance nodes."""
        self._workers += [Worker(self._task, True) for _ in range(core_count() + 1 - len(self._workers))]
        row, unfinished = self._parallel.round(self._arrays, self._workers[1:], row, end)
        self._rounding = max(self._rounding, *(float(worker.cursor["rounding"]) for worker in self._workers))
        for worker in unfinished:
            self._advance(worker, JOINS, 0)
            yield
            yield from self._finish(worker, budget)
            if self._is_factoring:
                self._workers = [worker]
                return
        self._workers[0].cursor["row"] = row
        yield

    def _advance(self, worker: Worker, steps: int, budget: int, most_rows: int = NO_ROW) -> None:
        """Adds the worker's blocks to the graph, and deals with what stopped it."""
        if not self._is_optimised:
            self._optimise_when_due(worker)
        task, nodes = self._task, self._nodes if self._is_factoring else None
        before = self._arrays.cursor[0]["choices"]
        result = self._joined(worker, steps, budget, most_rows, nodes)
        if nodes is not None:
            self._failures -= self._arrays.cursor[0]["choices"] - before
            if result == NEEDS_PATHS and nodes.has_paused:
                return self._number_leaves(worker, nodes)
            if result == NEEDS_PATHS:
                self._failures += 1
                self._may_factor, result = (
                    self._failures <= _FREE_FAILURES,
                    self._joined(worker, FILLS | JOINS, 1, 0, None),
                )
        elif result == NEEDS_PATHS and self._may_factor and worker.cursor["row"] != START:
            self._may_factor = has_factors(task.model)
            if self._may_factor:
                self._nodes = ChanceNodes(task, self._is_optimised)
                return
        if result == NEEDS_PATHS:
            self._enlarge(worker)

    def _optimise_when_due(self, worker: Worker) -> None:
        """Until then there is no other worker."""
        task = self._task
        units = task.tape, task.keys.compiled, *([] if self._nodes is None else [task.factors])
        if worker.seconds >= _SHARE_UNOPTIMISED * sum(unit.seconds_to_optimise for unit in units):
            self._is_optimised, worker.functions = True, new_functions(task, optimises=True)
            worker.lister = worker.lister._replace(keyer=task.keys.new_keyer())
            if self._nodes is not None:
                self._nodes.optimise()

    def _enlarge(self, worker: Worker) -> None:
        task, row, lister = self._task, int(worker.cursor["row"]), worker.lister
        if len(lister.paths) >= _PATHS_BEFORE_SAMPLES and self._sampled != (
            place := (row, int(worker.cursor["action"]))
        ):
            self._sampled, sampler = place, Sampler(task, self._report)
            count = (
                sampler.too_many_starts()
                if row == START
                else sampler.too_many_outcomes(worker.functions.state, place[1])
            )
            if count:
                size = f"{'the start has' if row == START else 'this step has'} about {roughly(count)} outcomes or more"
                raise too_many_paths(lister, task.tape, limits.PATHS, [*self._notes(worker), size, ADVICE])
        worker.use(larger_lister(lister, task.tape, task.keys, lambda: self._notes(worker)))

    def _joined(self, worker: Worker, steps: int, budget: int, most_rows: int, nodes: ChanceNodes | None) -> int:
        while (result := worker.run(self._arrays, steps, budget, most_rows, nodes)) > NEEDS_PATHS:
            self._make_room(result)
            steps = JOINS
        self._rounding = max(self._rounding, float(worker.cursor["rounding"]))
        self.start_rounding = max(self.start_rounding, float(worker.cursor["start_rounding"]))
        if result == FAULT:
            self._fault_rows = np.minimum(self._fault_rows, worker.functions.fault_rows)
        return result

    def _number_leaves(self, worker: Worker, nodes: ChanceNodes) -> None:
        if ways := nodes.hopeless_ways:
            message = f"one step of `{self._task.name}` has about {roughly(ways)} outcomes, too many to list"
            raise TooManyStates([Diagnostic(self._task.model.origin, message, (*self._notes(worker), ADVICE))])
        numbers = np.empty(len(nodes.leaves[0]), np.int32)
        while need := number_states(self._arrays, *nodes.leaves, numbers):
            self._make_room(need)
        if not nodes.resume(numbers):
            raise _OutOfRoom

    def _make_room(self, need: int) -> None:
        if (arrays := with_room(self._arrays, need, self._task.keys.plan)) is None:
            raise _OutOfRoom
        self._arrays = arrays

    def _notes(self, worker: Worker) -> list[str]:
        row, action = worker.cursor["row"], int(worker.cursor["action"])
        return [AT_THE_START] if row == START else self._task.notes(self._task.state_of_key(self.keys[row]), action)

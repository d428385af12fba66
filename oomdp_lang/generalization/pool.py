"""Enumerates concepts level by level, and keeps those that differ on a sample of states."""

from collections.abc import Iterable, Sequence
from itertools import combinations, permutations, product

import numpy as np

from oomdp_lang.generalization.concepts import Compilation, Concept, Program, combined, primitive, work_out
from oomdp_lang.generalization.formulas import Formula
from oomdp_lang.native.kernel import kernel
from oomdp_lang.runtime.task import Task

_MOST_TRIED = 2500
_MOST_CELLS = 4_000_000


def concept_pool(formulas: Sequence[Formula], task: Task, states: np.ndarray) -> list[Concept]:
    """Concepts, roles and counts, the smallest first."""
    sieve = _Sieve(task, states)
    given = [primitive(formula, task.model) for formula in formulas]
    everything = [
        c for c in given if c.rows and not c.columns and c.parts[0].text == f"{c.parts[0].binders[0][0]} != none"
    ]
    given = sieve([*given, *(combined("inverse", each) for each in given if each.columns)], 400)
    tests, numbers = _of_arity(given, 1)
    roles, measures = _of_arity(given, 2)
    tests += sieve((combined("not", test) for test in tests), 100)

    steps = [combined("steps", role) for role in roles if role.rows == role.columns]
    measures += sieve(steps, 12)
    roles += sieve((combined("some", each) for each in steps), 12)
    both = sieve((combined("and", *pair) for pair in combinations(tests, 2) if pair[0].rows == pair[1].rows), 60)

    counts = _products("sum", roles, [*everything, *tests, *both])
    restricted = sieve((combined("some", count) for count in counts), 200)
    negated = sieve((combined("not", each) for each in restricted), 60)
    numbers += sieve([*counts, *_products("least", roles, numbers), *_products("sum", roles, numbers)], 200)
    deeper = _products("sum", roles, [*restricted[:60], *negated])
    sieve((combined("some", count) for count in deeper), 150)

    nearest = [
        combined("inverse", each) for each in _products("least", map(_inverse, [*tests, *both, *restricted]), measures)
    ]
    distances = sieve(nearest, 200)
    sieve([*_products("least", roles, distances[:40]), *_products("least", roles, numbers[:60]), *deeper], 150)

    chains = sieve((combined("some", each) for each in _products("sum", roles, roles)), 60)
    reach = sieve(_products("least", [*roles, *chains[:20]], measures), 60)
    sieve(map(_inverse, reach), 60)

    selections = list(map(_inverse, [*tests, *both, *restricted[:60]]))
    totals = sieve(_products("sum", selections, everything), 80)
    for compared in ([*_of_arity(given, 0)[1][:8], *totals[:22]], numbers[:20]):
        pairs = (pair for pair in permutations(compared, 2) if pair[0].rows == pair[1].rows)
        sieve((combined("less", *pair) for pair in pairs), 150)
    sieve(
        [
            *_products("least", selections, [*numbers[:20], *distances[:20]]),
            *_products("sum", selections, numbers[:10]),
        ],
        120,
    )
    return [*everything, *(concept for concept in sieve.kept if concept not in everything)]


def _inverse(concept: Concept) -> Concept:
    return combined("inverse", concept)


def _of_arity(concepts: list[Concept], arity: int) -> tuple[list[Concept], list[Concept]]:
    """The conditions and the numbers."""
    found = [concept for concept in concepts if bool(concept.rows) + bool(concept.columns) == arity]
    return [each for each in found if each.is_condition], [each for each in found if not each.is_condition]


def _products(operation: str, firsts: Iterable[Concept], seconds: Sequence[Concept]) -> list[Concept]:
    pairs = [pair for pair in product(firsts, seconds) if pair[0].columns == pair[1].rows]
    pairs.sort(key=lambda pair: pair[0].size + pair[1].size)
    return [combined(operation, *pair) for pair in pairs[:_MOST_TRIED]]


class _Sieve:
    def __init__(self, task: Task, states: np.ndarray) -> None:
        self._task, self._states = task, states
        self._seen: set[tuple[str, str, bytes]] = set()
        self.kept: list[Concept] = []

    def __call__(self, concepts: Iterable[Concept], most: int) -> list[Concept]:
        """The smallest of these that vary, and that say something new."""
        pending, found = sorted(concepts, key=lambda concept: concept.size)[:_MOST_TRIED], list[Concept]()
        batch = max(1, _MOST_CELLS // (len(self._states) * len(self._task.model.population.names) ** 2))
        for first in range(0, len(pending), batch):
            compilation = Compilation(pending[first : first + batch], self._task)
            values = values_of(compilation, self._states)
            for concept in pending[first : first + batch]:
                own = values[:, compilation.cells(concept)]
                identity = concept.rows, concept.columns, own.tobytes()
                if own.size and own.min() < own.max() and identity not in self._seen and len(found) < most:
                    self._seen.add(identity)
                    found.append(concept)
            if len(found) == most:
                break
        self.kept += found
        return found


def values_of(compilation: Compilation, states: np.ndarray) -> np.ndarray:
    """By state, the registers."""
    values = np.empty((len(states), len(compilation.program.registers)), np.float32)
    _work_out_all(compilation.program, states, values)
    return values


@kernel
def _work_out_all(program: Program, states: np.ndarray, values: np.ndarray) -> None:
    for row in range(len(states)):
        work_out(program, states[row])
        for position in range(len(program.registers)):
            values[row, position] = program.registers[position]

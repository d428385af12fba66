"""Concepts, roles and counts of a description logic (Martín and Geffner, 2004; Francès, Bonet and Geffner, 2021).

Each is a matrix: a role by two classes of objects, a concept by one, a count by none. So a few operations on matrices
give conjunction, existential restriction, composition, transitive closure, counting and least distances.
"""

import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.generalization.formulas import Formula, compiled_formula
from oomdp_lang.model.task import TaskModel
from oomdp_lang.native.intrinsics import call
from oomdp_lang.native.kernel import helper
from oomdp_lang.runtime.task import Task

FAR = 1e30
"""The least of no numbers, and the steps to what cannot be reached."""
_OPERATIONS = ("formula", "not", "some", "and", "less", "sum", "least", "steps", "inverse")
_FORMULA, _NOT, _SOME, _AND, _LESS, _SUM, _LEAST, _STEPS = range(8)
_VARIABLES = "uvwzst"


class Concept(NamedTuple):
    """Its rows and its columns are the objects of a class without a base, or "" for a single one."""

    operation: str
    parts: tuple[Any, ...]
    rows: str
    columns: str
    is_condition: bool
    size: float

    def to_json(self) -> list[Any]:
        """What `concept_of_json` reads."""
        return [self.operation, *(part.to_json() if isinstance(part, Concept) else part for part in self.parts)]

    def about(self, row: str = "", column: str = "", depth: int = 0) -> str:
        """In words like the language's, for these objects."""
        first, last, inner = self.parts[0], self.parts[-1], _VARIABLES[depth % len(_VARIABLES)]
        match self.operation:
            case "formula":
                return str(first.about(row, column))
            case "inverse":
                return str(first.about(column, row, depth))
            case "not" if first.operation == "not":
                return str(first.parts[0].about(row, column, depth))
            case "not":
                return f"not ({first.about(row, column, depth)})"
            case "some" if first.operation == "sum" and first.parts[1].is_condition:
                return f"exists{first.about(row, column, depth).removeprefix('count')}"
            case "some":
                return f"0 < {first.about(row, column, depth)}"
            case "and" | "less":
                sign = "and" if self.operation == "and" else "<"
                return f" {sign} ".join(_operand(part.about(row, column, depth)) for part in self.parts)
            case "steps":
                return f"steps({row} to {column} along {first.about('i', 'j', depth)})"
        test, term = first.about(row, inner, depth + 1), last.about(inner, column, depth + 1)
        if self.operation == "sum" and last.is_condition:
            both = test if term == f"{inner} != none" else f"{_operand(test)} and {_operand(term)}"
            return f"count({inner} in {first.columns} if {both})"
        return f"{'sum' if self.operation == 'sum' else 'min'}({term} for {inner} in {first.columns} if {test})"


def _operand(text: str) -> str:
    """In parentheses, if `and` would bind more tightly than a word outside all brackets."""
    for word in re.finditer(r"\b(or|implies|then|forall|exists|let)\b(?!\()", text):
        if text.count("(", 0, word.start()) == text.count(")", 0, word.start()):
            return f"({text})"
    return text


def primitive(formula: Formula, model: TaskModel) -> Concept:
    """The concept or role that a formula states."""
    roots = [list(model.classes[cls].lineage())[-1].name for _, cls in formula.binders]
    rows, columns = (*roots, "", "")[:2]
    return Concept("formula", (formula,), rows, columns, formula.is_condition, formula.size)


def combined(operation: str, first: Concept, second: Concept | None = None) -> Concept:
    """Native code trusts the shapes, so this refuses any that do not fit."""
    rows, columns, size = first.rows, first.columns, first.size
    match operation, second:
        case "inverse", None:
            return (
                first.parts[0]
                if first.operation == "inverse"
                else Concept(operation, (first,), columns, rows, first.is_condition, size)
            )
        case "not" | "some", None:
            return Concept(operation, (first,), rows, columns, True, size + 0.2 * (operation == "not"))
        case "steps", None if rows == columns:
            return Concept(operation, (first,), rows, columns, False, size + 0.5)
        case "and" | "less", Concept() if (rows, columns) == (second.rows, second.columns):
            return Concept(operation, (first, second), rows, columns, True, size + second.size)
        case "sum" | "least", Concept() if columns == second.rows:
            return Concept(operation, (first, second), rows, second.columns, False, size + second.size)
    raise ValueError(f"`{operation}` does not fit its parts")


def concept_of_json(data: list[Any], model: TaskModel) -> Concept:
    """The concept that `to_json` wrote."""
    if data[0] != "formula":
        return combined(data[0], *(concept_of_json(part, model) for part in data[1:]))
    binders, text, is_condition, _ = data[1]
    if len(binders) > 2:
        raise ValueError("a formula is about too many objects")
    return primitive(Formula(tuple((str(v), str(cls)) for v, cls in binders), str(text), bool(is_condition)), model)


VIEW = np.dtype(
    [(name, "i8") for name in ("offset", "row_step", "column_step", "rows", "columns", "first_row", "first_column")]
)
"""Where a matrix lies in the registers, and the ids of the objects of its first row and column."""
_INSTRUCTION = np.dtype(
    [(name, "i8") for name in ("operation", "result", "first", "second", "function", "context")] + [("ids", "i8", 4)]
)


class Program(NamedTuple):
    """What a kernel needs to work out concepts. Views are numbered as the concepts are."""

    instructions: np.ndarray
    views: np.ndarray
    registers: np.ndarray
    queue: np.ndarray
    result: np.ndarray


class Compilation:
    """Some concepts and their parts, for one task. It holds all that its program points to."""

    def __init__(self, concepts: Iterable[Concept], task: Task) -> None:
        self._task, self._size, self.cost = task, 0, 0.0
        self.numbers: dict[Concept, int] = {}
        self._views: list[tuple[int, ...]] = []
        self._instructions: list[tuple[Any, ...]] = []
        self._held: list[object] = []
        for concept in concepts:
            self._add(concept)
        arrays = np.array(self._instructions, _INSTRUCTION), np.array(self._views, VIEW), np.zeros(self._size)
        self.program = Program(*arrays, np.zeros(len(task.model.population.names) + 1, np.int64), np.zeros(1))

    def cells(self, concept: Concept) -> np.ndarray:
        """The positions of a concept's values in the registers."""
        offset, row_step, column_step, rows, columns, _, _ = self._views[self.numbers[concept]]
        return (offset + row_step * np.arange(rows)[:, None] + column_step * np.arange(columns)).ravel()

    def _ids(self, cls: str) -> range:
        return self._task.model.population.extents[cls] if cls else range(1)

    def _of_existing(self, test: Concept) -> Concept:
        """A formula is 0 for unused room, but its negation is not. So a test must also ask that its objects exist."""
        model = self._task.model
        if test.operation == "formula" or not (test.columns and model.population.varies(self._ids(test.columns))):
            return test
        exists = primitive(Formula((("_", test.rows), ("_", test.columns))[not test.rows :], "true", True), model)
        return combined("and", test, exists if test.rows else combined("inverse", exists))

    def _add(self, concept: Concept) -> int:
        if concept in self.numbers:
            return self.numbers[concept]
        inner = [part for part in concept.parts if isinstance(part, Concept)]
        if concept.operation in ("sum", "least", "steps"):
            inner[0] = self._of_existing(inner[0])
        parts = [self._add(part) for part in inner] or [0]
        rows, columns, number = self._ids(concept.rows), self._ids(concept.columns), len(self._views)
        shape, cells = (len(rows), len(columns), rows.start, columns.start), len(rows) * len(columns)
        if concept.operation == "inverse":
            offset, row_step, column_step = self._views[parts[0]][:3]
            self._views.append((offset, column_step, row_step, *shape))
        else:
            self._views.append((self._size, len(columns), 1, *shape))
            addresses, ids, cost = (0, 0), (0, 0, 0, 0), 0.5 * cells + 0.5 * math.prod(self._views[parts[0]][3:5])
            if concept.operation == "formula":
                code, each = compiled_formula(self._task, concept.parts[0])
                own, other = (self._ids(cls) for cls in (*(cls for _, cls in concept.parts[0].binders), "", "")[:2])
                context = code.new_context()
                self._held.append((code, context))
                addresses, cost = (code.address("formula"), context.ctypes.data), cells * (2 + each)
                ids = own.start, own.stop, other.start, other.stop
            elif concept.operation == "steps":
                cost *= max(1.0, len(rows) / 8)
            self._instructions.append(
                (_OPERATIONS.index(concept.operation), number, parts[0], parts[-1], *addresses, ids)
            )
            self._size, self.cost = self._size + cells, self.cost + 10 + cost
        self.numbers[concept] = number
        return number


@helper
def cell(program: Program, view: np.record, row: int, column: int) -> float:
    """One value of a concept that has been worked out."""
    return program.registers[np.uint64(view.offset + row * view.row_step + column * view.column_step)]


@helper
def work_out(program: Program, state: np.ndarray) -> None:
    """Fills the registers. A formula that faults, as for an attribute of `none`, is 0."""
    for instruction in program.instructions:
        view, first, second = (
            program.views[instruction.result],
            program.views[instruction.first],
            program.views[instruction.second],
        )
        operation = instruction.operation
        for row in range(view.rows):
            out = program.registers[view.offset + row * view.columns : view.offset + (row + 1) * view.columns]
            for column in range(len(out)):
                out[column] = FAR if operation >= _LEAST else 0.0
            if operation == _FORMULA:
                own = row + view.first_row
                if instruction.ids[0] <= own < instruction.ids[1]:
                    for other in range(instruction.ids[2], instruction.ids[3]):
                        if (
                            call(instruction.function, instruction.context, state, (own << 32) + other, program.result)
                            >= 0
                        ):
                            out[other - view.first_column] = min(max(program.result[0], -FAR), FAR)
            elif operation == _STEPS:
                _search(program, first, row, out)
            elif operation >= _SUM:
                for middle in range(first.columns):
                    if cell(program, first, row, middle):
                        for column in range(len(out)):
                            term = cell(program, second, middle, column)
                            out[column] = min(out[column] + term, FAR) if operation == _SUM else min(out[column], term)
            else:
                for column in range(len(out)):
                    value = cell(program, first, row, column)
                    if operation == _AND:
                        out[column] = value != 0 and cell(program, second, row, column) != 0
                    elif operation == _LESS:
                        out[column] = value < cell(program, second, row, column)
                    else:
                        out[column] = value == 0 if operation == _NOT else 0 < value < FAR


@helper
def _search(program: Program, role: np.record, start: int, steps: np.ndarray) -> None:
    """Breadth first."""
    queue, count = program.queue, 1
    queue[0], steps[start] = start, 0.0
    for position in range(len(steps)):
        if position == count:
            break
        for other in range(len(steps)):
            if cell(program, role, queue[position], other) and steps[other] == FAR:
                steps[other], queue[count] = steps[queue[position]] + 1, other
                count += 1

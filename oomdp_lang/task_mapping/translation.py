"""A user's mapping of classes, attributes and actions, by which a target is read as a task of another domain."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from oomdp_lang.arguments import A_TASK, as_path, expect
from oomdp_lang.check import check_formula
from oomdp_lang.codegen.functions import formula_unit
from oomdp_lang.errors import OomdpError, unknown
from oomdp_lang.model import ir, types
from oomdp_lang.model.likeness import first_turnover
from oomdp_lang.runtime.compiled import Compiled, address
from oomdp_lang.runtime.rows import call_on_rows, words_of
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task
from oomdp_lang.syntax.diagnostics import CheckError, Diagnostic, LocatedError
from oomdp_lang.syntax.program import read_source
from oomdp_lang.syntax.source import Source, Span
from oomdp_lang.values.renaming import NO_ACTION

_TABLES = ("classes", "attributes", "actions")
_NO_VALUE = -2


class Translation:
    """Each table leads from the source's names to the target's. A name that is left out stands for itself."""

    def __init__(self, source: Task, target: Task, mapping: str | Path | Mapping[str, Any]) -> None:
        self.source, self.target = source, expect(target, Task, A_TASK)
        for task in (source, target):
            if task.model.population.transient:
                message = "a mapping between domains pairs objects off for good, but here objects come and go"
                raise CheckError([Diagnostic(first_turnover(task.model), message)])
        self._file = None if isinstance(mapping, Mapping) else read_source(as_path(mapping))
        tables: Any = _parsed(self._file) if self._file else mapping
        for name in tables:
            self._expect(name, "table", _TABLES)
        self._classes, self._attributes, self._actions = (self._texts(tables.get(name, {}), name) for name in _TABLES)
        self._objects = self._pair_objects()
        self._formulas = self._read_attributes()

    def states(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The source's state for each of the target's, and whether its values are within the source's types."""
        result = np.tile(self.source.declared_extended, (len(states), 1))
        for word, formula, wanted in self._formulas:
            compiled = Compiled(formula_unit(self.target.layout, formula), self.target.model)
            values, context = np.zeros((len(states), len(types.scalars(wanted))), np.int64), compiled.new_context()
            for row in np.flatnonzero(call_on_rows(compiled.address("formula"), address(context), states, values) < 0):
                self.target.evaluate(formula.span.text, State(self.target, states[row].tobytes()))
            for item, pair in enumerate(zip(types.scalars(formula.type), types.scalars(wanted), strict=True)):
                result[:, word + item] = self._converted(values[:, item], *pair)
        result = self.source.layout.compact(result)
        return result, words_of(self.source).admit(result)

    def actions(self) -> np.ndarray:
        """The target's ground action for each of the source's, or NO_ACTION."""
        source, target = self.source, self.target
        names, by_name, by_ground = [action.name for action in source.model.actions], {}, {}
        for ours, theirs in self._actions.items():
            try:
                if ours in names and theirs in (action.name for action in target.model.actions):
                    by_name[ours] = theirs
                else:
                    by_ground[source.action_space.index(ours)] = target.action_space.index(theirs)
            except OomdpError as error:
                raise self._error(ours, f"`{ours}` cannot stand for `{theirs}`: {error}") from None
        known = {(action.name, action.arguments): action.index for action in target.ground_actions}
        objects = {source.model.population.names[i]: target.model.population.names[j] for i, j in self._objects.items()}
        images = [
            known.get((by_name.get(a.name, a.name), tuple(objects.get(x, x) for x in a.arguments)), NO_ACTION)
            for a in source.ground_actions
        ]
        found = np.array([by_ground.get(index, image) for index, image in enumerate(images)], np.int64)
        if (found == NO_ACTION).all():
            raise self._error("actions", "no action of the source stands for one of the target; pair them in [actions]")
        return found

    def _pair_objects(self) -> dict[int, int]:
        """The objects of two classes pair off in the order of their declaration."""
        ours, theirs, pairs = self.source.model, self.target.model, dict[int, int]()
        for name in self._classes:
            self._expect(name, "class with objects in the source named", ours.signature)
        for name, count in ours.signature.items():
            other = self._classes.get(name, name)
            if other not in theirs.classes:
                raise self._error(name, f"for `{name}`, " + unknown("class in the target named", other, theirs.classes))
            candidates = theirs.population.as_declared(theirs.population.extents[other])
            if len(candidates) < count:
                raise self._error(
                    name, f"the source has {count} of `{name}`, but the target {len(candidates)} `{other}`"
                )
            pairs |= zip(ours.population.exactly(name), candidates, strict=False)
        return pairs

    def _read_attributes(self) -> list[tuple[int, ir.Expr, types.Type]]:
        """For each cell of the source's state: its word, its formula over the target's state, and its type."""
        model, formulas = self.source.model, []
        places = [
            (f"{model.population.classes[i].name}.{a.name}", i, a)
            for i in self._objects
            for a in model.attributes_of(i)
        ]
        for key in self._attributes:
            self._expect(key, "attribute in the source named", dict.fromkeys(key for key, _, _ in places))
        for key, id_, attribute in places:
            partner = self.target.model.population.names[self._objects[id_]]
            text = re.sub(r"\bit\b", partner, self._attributes.get(key, f"it.{attribute.name}"))
            for indexes, word in self.source.layout.cells(id_, attribute):
                cell = ", ".join(self._index(*pair) for pair in zip(indexes, attribute.axes, strict=True))
                formulas.append((word, self._formula(key, text + f"[{cell}]" * bool(cell), attribute), attribute.type))
        return formulas

    def _index(self, value: int, axis: ir.Axis) -> str:
        if isinstance(axis.type, types.Ref) and value in self._objects:
            return self.target.model.population.names[self._objects[value]]
        return self.source.model.show(value, axis.type)

    def _formula(self, key: str, text: str, attribute: ir.Attribute) -> ir.Expr:
        try:
            formula = check_formula(self.target.model, text, None)
        except LocatedError as error:
            raise self._error(key, f"`{key}` cannot be read as `{text}`: {error.diagnostics[0].message}") from None
        given, wanted = types.scalars(formula.type), types.scalars(attribute.type)
        if len(given) != len(wanted) or not all(map(_converts, given, wanted)):
            raise self._error(key, f"`{key}` is {attribute.type}, but `{text}` is {formula.type}")
        return formula

    def _converted(self, values: np.ndarray, given: types.Type, wanted: types.Type) -> np.ndarray:
        match given, wanted:
            case types.Enum(), types.Enum():
                members = {name: number for number, name in enumerate(wanted.members)}
                return np.array([members.get(name, _NO_VALUE) for name in given.members])[values]
            case _, types.Ref():
                ids = np.full(len(self.target.model.population.names) + 1, types.NO_OBJECT)
                ids[list(self._objects.values())] = list(self._objects)
                return ids[values]
            case _, types.Number(is_real=True):
                reals = values.view(np.float64) if types.is_real(given) else values.astype(np.float64)
                return (np.clip(reals, *(wanted.bounds or (-np.inf, np.inf))) + 0.0).view(np.int64)
        return values

    def _texts(self, table: Any, name: str, prefix: str = "") -> dict[str, str]:
        """TOML reads `Class.attribute` as a table in a table."""
        if not isinstance(table, Mapping):
            raise self._error(name, f"`{name}` must be a text in quotes, or a table of such texts")
        found: dict[str, str] = {}
        for key, value in table.items():
            found |= {f"{prefix}{key}": value} if isinstance(value, str) else self._texts(value, key, f"{prefix}{key}.")
        return found

    def _expect(self, name: str, what: str, known: Any) -> None:
        if name not in known:
            raise self._error(name, unknown(what, name, known))

    def _error(self, key: str, message: str) -> OomdpError:
        if self._file is None:
            return OomdpError(message)
        found = re.search(rf"^[ \t\[\"']*({re.escape(key)})", self._file.text, re.MULTILINE)
        return CheckError([Diagnostic(Span(self._file, *(found.span(1) if found else (0, 0))), message)])


def _converts(given: types.Type, wanted: types.Type) -> bool:
    """Enums go by the names of their members, or take an int as a position."""
    if isinstance(wanted, types.Enum):
        return isinstance(given, types.Enum) or types.fits(given, types.INT)
    if isinstance(wanted, types.Ref):
        return isinstance(given, types.Ref) or given == types.NONE
    return types.fits(given, wanted)


def _parsed(file: Source) -> dict[str, Any]:
    try:
        return tomllib.loads(file.text)
    except tomllib.TOMLDecodeError as error:
        raise OomdpError(f"`{file.name}` is not TOML: {error}") from None

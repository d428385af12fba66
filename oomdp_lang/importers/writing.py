"""The parts of an imported file that every importer writes alike: the heading, comments, classes and tasks."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import wrap

from oomdp_lang.editor.formatter import formatted
from oomdp_lang.errors import printable
from oomdp_lang.importers.layout import WIDTH, filled
from oomdp_lang.importers.names import Names
from oomdp_lang.importers.parsing import Node
from oomdp_lang.importers.printing import literal
from oomdp_lang.importers.terms import Term, Type
from oomdp_lang.syntax.source import IMPORTED, ORIGIN, Source, Span

Value = bool | float | str
"""A literal. An object or an enum member goes by its .oomdp name."""
_FEWEST_IN_A_LOOP = 4


@dataclass(frozen=True)
class Imported:
    """The text of an imported model, and what its user should know of the choices made."""

    source: Source
    tasks: tuple[str, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Attribute:
    """The attribute that holds a fluent or a predicate."""

    name: str
    owner: Type
    axes: tuple[Type, ...]
    type: Type
    default: Value | None
    is_fixed: bool
    """No rule writes it."""

    @property
    def declaration(self) -> str:
        """Its line in the class."""
        axes = f"[{', '.join(axis.name for axis in self.axes)}]" if self.axes else ""
        return f"{self.name}{axes}: {self.type.name}" + ("" if self.default is None else f" = {literal(self.default)}")

    def read(self, owner: Term, *indexes: Term) -> Term:
        """One of its cells."""
        return Term("fixed" if self.is_fixed else "attribute", self.type, (owner, *indexes), self.name)


@dataclass
class Task:
    """An instance or problem, in .oomdp names."""

    name: str
    origin: Span
    settings: list[str] = field(default_factory=list)
    """Its first lines, such as `horizon 40`."""
    objects: dict[str, Type] = field(default_factory=dict)
    given: dict[tuple[str, Attribute], Value] = field(default_factory=dict)
    """What `object` lines give. One value fills an array."""
    cells: dict[Attribute, dict[tuple[str, ...], Value]] = field(default_factory=dict)
    """What `init` sets, by owner and indexes."""
    checks: list[str] = field(default_factory=list)
    """The last lines of `init`."""

    def set(self, attribute: Attribute, owner: str, indexes: Sequence[str], value: Value) -> None:
        """Gives a cell its value at the start."""
        if value == attribute.default:
            return
        if attribute.axes:
            self.cells.setdefault(attribute, {})[owner, *indexes] = value
        else:
            self.given[owner, attribute] = value


def comment(text: str) -> str:
    """One line of comment, whatever characters the text has."""
    return f"# {printable(text)}".rstrip()


def comments(node: Node, sign: str = "//", heads_file: bool = False) -> Iterator[str]:
    """The comments on the lines above a node and at the end of its last line, as .oomdp comments."""
    text, start = node.span.source.text, node.span.start
    end = text.rfind("\n", 0, start)
    above: list[str] = []
    if not text[end + 1 : start].strip():
        while end >= 0:
            line = text[(begin := text.rfind("\n", 0, end)) + 1 : end].strip()
            # An empty line ends the comment, except for the one that heads the file.
            if not line.startswith(sign) and (line or not heads_file):
                break
            above.append(line)
            end = begin
    after = re.compile(rf"[ \t;]*?({sign}[^\n]*)").match(text, node.span.end)
    lines = [
        line.strip(sign).removeprefix(" ").rstrip().expandtabs(2) for line in (*above[::-1], after[1] if after else "")
    ]
    return map(comment, re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip("\n").splitlines())


def task_names(titles: Sequence[Node], names: Names) -> list[str]:
    """The instances' own names, or those of their files if they would not tell them apart."""
    own, stems = [title.text for title in titles], [Path(title.span.source.name).stem for title in titles]
    return list(map(names.give, stems if len(set(own)) < len(own) == len(set(stems)) else own))


def origin(span: Span) -> str:
    """The comment by which a fault in the lines below it is traced to the foreign file."""
    return comment(f"{ORIGIN}{Path(span.source.name).name}:{span.line}")


def class_block(name: str, lines: Sequence[str]) -> str:
    """A class. The lines are its attributes and comments."""
    return "\n".join([f"class {name} {{", *lines, "}"]) if lines else f"class {name} {{}}"


def enum_block(name: str, members: Iterable[str]) -> str:
    """An enum, on one line if it fits."""
    lines = filled(members, ",", 2)
    if len(lines) == 1 and len(name) + len(lines[0]) < WIDTH:
        return f"enum {name} {{ {lines[0].strip()} }}"
    return "\n".join([f"enum {name} {{", *lines, "}"])


def imported(domain: Source, blocks: Iterable[str], tasks: Sequence[Task], notes: Sequence[str]) -> Imported:
    """The whole file. The blocks are formatted here; the tasks, which may be long, are written formatted."""
    heading = [comment(f"{IMPORTED}{Path(domain.name).name}.")]
    heading += [comment(line) for note in notes for line in wrap(note, WIDTH, subsequent_indent="  ")]
    rules = "\n\n".join(filter(None, ["\n".join(heading), *blocks]))
    name = f"{domain.name} (imported)"
    text = "\n".join([formatted(Source(name, rules)), *map(_task_block, tasks)])
    return Imported(Source(name, text), tuple(task.name for task in tasks), tuple(notes))


def _task_block(task: Task) -> str:
    lines = [f"  {line}" for line in task.settings]
    given: dict[str, list[str]] = {name: [] for name in task.objects}
    for (owner, attribute), value in task.given.items():
        given[owner].append(f"{attribute.name} = {literal(value)}")
    for type_ in dict.fromkeys(task.objects.values()):
        heads = {name: f"object {name}: {type_.name}" for name, own in task.objects.items() if own == type_}
        if any(given[name] for name in heads):
            lines += [line for name, head in heads.items() for line in _object_lines(head, given[name])]
        else:
            lines += filled(heads.values(), ";", 2)
    start = [line for attribute, cells in task.cells.items() for line in _assignments(attribute, cells)]
    start += [f"    {line}" for line in task.checks]
    lines += ["  init {", *start, "  }"] if start else []
    return "\n".join([origin(task.origin), f"task {task.name} {{", *lines, "}\n"])


def _object_lines(head: str, given: Sequence[str]) -> list[str]:
    line = f"  {head}({', '.join(given)})" if given else f"  {head}"
    return [line] if len(line) <= WIDTH else [f"  {head}(", *filled(given, ",", 4), "  )"]


def _assignments(attribute: Attribute, cells: Mapping[tuple[str, ...], Value]) -> Iterator[str]:
    """Many cells are set by a loop over a list, which compiles as one constant."""

    def assignment(place: Sequence[str], value: str) -> str:
        indexes = f"[{', '.join(place[1:])}]" if attribute.axes else ""
        return f"{place[0]}.{attribute.name}{indexes} = {value}"

    if len(cells) < _FEWEST_IN_A_LOOP:
        yield from (f"    {assignment(place, literal(value))}" for place, value in cells.items())
        return
    rows = [(*place, literal(value)) for place, value in cells.items()]
    varying = [column for column, values in enumerate(zip(*rows, strict=True)) if len(set(values)) > 1]
    names, written, types = (
        Names(item for row in rows for item in row),
        list(rows[0]),
        (attribute.owner, *attribute.axes),
    )
    for column in varying:
        written[column] = names.letter(types[column].name) if column < len(types) else names.give("value")

    def row(items: Sequence[str]) -> str:
        return items[varying[0]] if len(varying) == 1 else f"({', '.join(items[column] for column in varying)})"

    head, tail = f"    for {row(written)} in [", f"] {{ {assignment(written[:-1], written[-1])} }}"
    items = [row(cell) for cell in rows]
    line = head + ", ".join(items) + tail
    yield from [line] if len(line) <= WIDTH else [head, *filled(items, ",", 6), f"    {tail}"]

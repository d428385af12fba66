"""What an editor asks about a program: its errors, what each name means, and what may be typed at a place."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from oomdp_lang.check import Meanings, check_program, meanings_of
from oomdp_lang.errors import OomdpError
from oomdp_lang.model import ir, types
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.diagnostics import Diagnostic, LocatedError
from oomdp_lang.syntax.lexemes import CLOSERS, NAME, SOFT_KEYWORDS, lexemes
from oomdp_lang.syntax.names import GLOBALS, space_of, uses, walk
from oomdp_lang.syntax.program import Program, load_program
from oomdp_lang.syntax.reserved import BUILT_IN_FUNCTIONS, FREE_FUNCTIONS, KEYWORDS, OBJECTIVES, RESERVED
from oomdp_lang.syntax.source import Source, Span

_NAMED = GLOBALS | tree.Action | tree.Task | tree.Option | tree.Policy | tree.Experiment
_FREE_WORDS = ("best", "bool", "real", "char", "grid", "new", "delete", "steps")
_CURSOR = "cursor__"
_LONGEST_HOVER = 400

Reader = Callable[[Path], Source]


@dataclass(frozen=True)
class Mention:
    name: tree.Name
    declared: tree.Name
    """The name in the first declaration. It stands for the thing itself."""


class Analysis:
    def __init__(self, source: Source, read: Reader) -> None:
        self.source = source
        self.diagnostics: tuple[Diagnostic, ...] = ()
        self.program = Program(())
        try:
            self.program = load_program(source, Path(source.name), read)
            check_program(self.program)
        except LocatedError as error:
            self.diagnostics = error.diagnostics
        except OomdpError as error:
            self.diagnostics = (Diagnostic(Span(source, 0, 0), str(error)),)

    @cached_property
    def _meanings(self) -> Meanings:
        return meanings_of(self.program)

    @property
    def _seen(self) -> dict[tree.Node, ir.Expr | ir.Attribute]:
        return self._meanings.nodes

    @cached_property
    def _declarations(self) -> dict[tree.Name, tree.Declaration]:
        nodes = [node for node in walk(tuple(self.program.declarations)) if isinstance(node, tree.Declaration)]
        members = {member: node for node in nodes if isinstance(node, tree.Enum) for member in node.members}
        return {node.name: node for node in nodes if not isinstance(node, tree.Capacity)} | members

    @cached_property
    def mentions(self) -> list[Mention]:
        first: dict[tuple[str, str], tree.Name] = {}
        # A constant that tasks replace is declared at the top level, wherever in the file that stands.
        top = set(self.program.declarations)
        for name, node in sorted(self._declarations.items(), key=lambda pair: pair[1] not in top):
            if isinstance(node, _NAMED):
                first.setdefault((space_of(node), name.text), name)
            if isinstance(node, tree.Policy):
                first.setdefault(("method", name.text), name)
        attributes = {name.span: name for name, node in self._declarations.items() if isinstance(node, tree.Attribute)}
        found = []
        for name, space, visible in uses(tuple(self.program.declarations), {}):
            declared = first.get((space, name.text))
            if isinstance(meant := self._seen.get(name), ir.Attribute):
                declared = attributes.get(meant.span)
            elif space == "global":
                declared = visible.get(name.text) or first.get(("declared", name.text))
            if declared:
                found.append(Mention(name, declared))
        return list(dict.fromkeys(found))  # Attributes that are declared together share their type.

    def mention_at(self, offset: int) -> Mention | None:
        place = Span(self.source, offset, offset)
        return next((mention for mention in self.mentions if mention.name.span.contains(place)), None)

    def hover(self, mention: Mention) -> str:
        name, node = mention.declared, self._declarations.get(mention.declared)
        value = self._seen.get(mention.name) or self._seen.get(name)
        match node:
            case tree.Attribute() if isinstance(value, ir.Attribute):
                axes = f"[{', '.join(str(axis.type) for axis in value.axes)}]" * bool(value.axes)
                return f"{value.owner.name}.{name.text}{axes}: {value.type}"
            case tree.Const() if isinstance(value := self._seen.get(node.name), ir.Const):
                is_list = isinstance(value.type, types.List)
                shown = node.value.span.text if is_list else types.show(value.value, value.type)
                return f"const {name.text}: {value.type} = {shown}"[:_LONGEST_HOVER]
            case tree.Function() if isinstance(body := self._seen.get(node.body), ir.Expr):
                return f"{_head(node, node.body).removesuffix('=').rstrip()}: {body.type}"
            case tree.Parameter() if node.dimensions:
                return node.span.text
            case tree.Effect() | tree.Action():
                return _head(node, node.body)
        if isinstance(value, ir.Expr) and (node is None or isinstance(node, tree.Parameter | tree.Enum)):
            return f"{name.text}: {value.type}"
        return (node or name).span.text[:_LONGEST_HOVER]

    def renamed(self, mention: Mention, new: str) -> list[Span]:
        """The places to write the new name. It refuses a name that would change what any other name means."""
        if not re.fullmatch(NAME, new) or new in RESERVED:
            raise OomdpError(f"`{new}` cannot be a name")
        if self.diagnostics:
            raise OomdpError("fix the errors first: they could hide a use of this name")
        spans = [other.name.span for other in self.mentions if other.declared is mention.declared]
        edited = {source.name: source.text for source in self.program.sources}
        for span in sorted(spans, key=lambda span: -span.start):
            text = edited[span.source.name]
            edited[span.source.name] = text[: span.start] + new + text[span.end :]
        after = Analysis(Source(self.source.name, edited[self.source.name]), lambda p: Source(str(p), edited[str(p)]))
        if after.diagnostics:
            raise OomdpError(f"`{new}` clashes with the rest of the program: {after.diagnostics[0].message}")
        if after._links() != self._links():
            raise OomdpError(f"`{new}` clashes with another name")
        return spans

    def _links(self) -> list[int]:
        positions = {mention.name: position for position, mention in enumerate(self.mentions)}
        return [positions[mention.declared] for mention in self.mentions]

    def _typed_at(self, offset: int, is_member: bool) -> dict[str, str] | None:
        """What the placeholder that ends at the offset could be, with a description of each."""
        place = Span(self.source, offset, offset)
        everything = tuple(self.program.declarations)
        for node in (node for node in walk(everything) if node.span.contains(place)):
            cls = None
            if isinstance(node, tree.Rule) and node.action.span.contains(place):
                actions = {a.name.text: _head(a, a.body) for a in everything if isinstance(a, tree.Action)}
                return actions | dict.fromkeys(("for", "if", "best"), "keyword")
            if isinstance(node, tree.Setting) and node.name.text == "objective":
                return dict.fromkeys(OBJECTIVES, "keyword")
            named = (
                node.class_name
                if isinstance(node, tree.New)
                else node.name
                if isinstance(node, tree.Capacity)
                else None
            )
            if named and named.span.contains(place):
                return {cls.name.text: "class" for cls in everything if isinstance(cls, tree.Class)}
            if isinstance(node, tree.Member) and node.name.span.contains(place):
                owner = getattr(self._seen.get(node.owner), "type", None)
                if not isinstance(owner, types.Ref):
                    return dict.fromkeys(("width", "height") if owner == types.GRID else (), "int")
                cls = owner.cls.name
            elif isinstance(node, tree.Object | tree.New) and any(
                given.name.span.contains(place) for given in node.values
            ):
                cls = node.class_name.text
            if cls in self._meanings.attributes:
                return {attribute.name: str(attribute.type) for attribute in self._meanings.attributes[cls]}
        for name, _, visible in uses(everything, {}) if not is_member else ():
            if name.span.contains(place):
                local = {text: str(getattr(self._seen.get(found), "type", "local")) for text, found in visible.items()}
                return self.words() | local
        return None

    def words(self) -> dict[str, str]:
        """All that may be typed anywhere."""
        declared = {n.text: type(d).__name__.lower() for n, d in self._declarations.items() if isinstance(d, GLOBALS)}
        keywords = dict.fromkeys((*sorted(KEYWORDS), *SOFT_KEYWORDS, *_FREE_WORDS), "keyword")
        return keywords | dict.fromkeys(sorted((*BUILT_IN_FUNCTIONS, *FREE_FUNCTIONS)), "function") | declared


def completions(source: Source, offset: int, read: Reader) -> dict[str, str]:
    """What may be typed at a place. The line is seldom whole there, so it tries a few ways to finish it."""
    before = re.sub(r"\w+\Z", "", source.text[:offset]) + _CURSOR
    after = re.sub(r"\A\w+", "", source.text[offset:])
    is_member = before.endswith(f".{_CURSOR}") and not before.endswith(f"..{_CURSOR}")
    opened: list[str] = []
    for match in lexemes(before.rpartition("\n")[2]):
        opened = [*opened, match[0]] if match[0] in CLOSERS else opened[:-1] if match[0] in ")]}" else opened
    closing, later = "".join(CLOSERS[sign] for sign in reversed(opened)), "\n" + after.partition("\n")[2]
    rests = [after, f" = 0{after}", f" {{}}{after}", closing + later, f" = 0{closing}{later}", f"{closing} {{}}{later}"]
    for rest in rests:
        analysis = Analysis(Source(source.name, before + rest), read)
        if (found := analysis._typed_at(len(before), is_member)) is not None:
            return found
    return {} if is_member else analysis.words()


def _head(node: tree.Node, body: tree.Node) -> str:
    return " ".join(node.span.source.text[node.span.start : body.span.start].split())

"""Statements that parse alike whether `new` and `delete` are keywords or the program's own names."""

from collections.abc import Iterator
from dataclasses import replace

from oomdp_lang.check.scope import Scope
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.source import Span


def as_meant(block: tree.Block, scope: Scope) -> Iterator[tree.Node]:
    """The statements of a block, told apart by what the program declares."""
    declared = scope.symbols.declared
    for node in block.statements:
        match node:
            case tree.Call(function=tree.Name(text="delete"), arguments=(target,)) if "delete" not in declared:
                yield tree.Delete(node.span, target)
            case (
                tree.Let(values=(*others, tree.New(values=()) as last))
                | tree.Assign(values=(*others, tree.New(values=()) as last))
            ) if isinstance(declared.get(last.class_name.text), tree.Effect) and last.span.text.endswith(")"):
                # In `let x = new  f()`, `new` is a value and the effect `f` runs next.
                source, end = node.span.source, last.span.start + len("new")
                value = tree.Name(Span(source, last.span.start, end), "new")
                yield replace(node, span=Span(source, node.span.start, end), values=(*others, value))
                yield tree.Call(Span(source, last.class_name.span.start, last.span.end), last.class_name, ())
            case _:
                yield node

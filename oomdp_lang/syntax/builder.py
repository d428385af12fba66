"""Turns Lark's parse tree into the syntax tree."""

from collections.abc import Callable, Mapping
from typing import Any

from lark import Token, Tree

from oomdp_lang import limits
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.diagnostics import CheckError, Diagnostic
from oomdp_lang.syntax.source import Source, Span


def build(parsed: Tree[Token], source: Source, tables: Mapping[int, tree.Table], depth: int = 0) -> object:
    """The node for a parse tree; for a file, the tuple of its declarations."""
    meta = parsed.meta
    span = Span(source, 0, 0) if meta.empty else Span(source, meta.start_pos, meta.end_pos)
    if depth > limits.NESTING:
        raise CheckError([Diagnostic(span, f"this is nested more than {limits.NESTING} levels deep; split it up")])
    if parsed.data == "list" and span.start in tables:
        return tables[span.start]
    children = [build(part, source, tables, depth + 1) if isinstance(part, Tree) else part for part in parsed.children]
    return _RULES[parsed.data](span, *children)


def _keyword(span: Span, word: str) -> tree.Name:
    return tree.Name(Span(span.source, span.start, span.start + len(word)), word)


def _name(span: Span, token: Token) -> tree.Name:
    return tree.Name(span, str(token))


def _words(span: Span, *tokens: Token) -> str:
    return " ".join(tokens)


def _several(span: Span, *items: object) -> tuple[object, ...]:
    return items


def _number(span: Span, token: Token) -> tree.Number:
    if token.type == "REAL":
        return tree.Number(span, float(token))
    # Python refuses to convert thousands of digits; the first hundred already overflow.
    return tree.Number(span, int(token.replace("_", "").lstrip("0")[:100] or "0"))


def _class(
    span: Span, mark: bool | None, name: tree.Name, base: tree.Name | None, *groups: list[tree.Attribute]
) -> tree.Class:
    return tree.Class(span, name, base, bool(mark), tuple(attribute for group in groups for attribute in group))


def _attributes(span: Span, names: Any, type_: tree.TypeSyntax, default: tree.Expr | None) -> list[tree.Attribute]:
    return [tree.Attribute(span, name, tuple(dimensions), type_, default) for name, *dimensions in names]


def _subset(
    span: Span,
    kind: tree.Name,
    numbers: tuple[tree.Expr, tree.Expr | None] | None,
    items: tuple[tree.Feature | tree.FeatureLoop, ...] | None,
) -> tree.Subset:
    size, limit = numbers or (None, None)
    return tree.Subset(span, kind, size, limit, items or ())


def _binder(span: Span, names: tree.Name | tuple[tree.Name, ...], domain: tree.Expr) -> tree.Binder:
    return tree.Binder(span, names if isinstance(names, tuple) else (names,), domain)


_RULES: dict[str, Callable[..., object]] = {
    "file": _several,
    "formula": lambda span, expr: expr,
    "domain": tree.DomainLine,
    "import_": tree.Import,
    "enum": lambda span, name, *members: tree.Enum(span, name, members),
    "class_": _class,
    "task_mark": lambda span: True,
    "function": lambda span, kind, name, parameters, body: tree.Function(span, name, parameters, body, kind == "prop"),
    "function_kind": _words,
    "effect": tree.Effect,
    "action": tree.Action,
    "after": lambda span, body: tree.After(span, _keyword(span, "after"), body),
    "task": lambda span, name, parent, *settings: tree.Task(span, name, parent, settings),
    "const": tree.Const,
    "object": lambda span, name, members, class_name, *values: tree.Object(span, name, members, class_name, values),
    "given": tree.Given,
    "init": lambda span, body: tree.Init(span, _keyword(span, "init"), body),
    "setting": tree.Setting,
    "setting_name": _name,
    "objective": lambda span, value: tree.Setting(span, _keyword(span, "objective"), value),
    "capacity": tree.Capacity,
    "option": tree.Option,
    "policy": lambda span, name, *rules: tree.Policy(span, name, rules),
    "rule": tree.Rule,
    "arguments": _several,
    "binders": _several,
    "features": lambda span, *subsets: tree.Features(span, _keyword(span, "features"), subsets),
    "subset": _subset,
    "subset_size": _several,
    "feature_list": _several,
    "feature": tree.Feature,
    "feature_loop": tree.FeatureLoop,
    "view": lambda span, entries: tree.View(span, _keyword(span, "view"), entries),
    "experiment": tree.Experiment,
    "entries": _several,
    "entry": lambda span, key, *items: tree.Entry(span, key, items),
    "entry_key": _name,
    "item": tree.Item,
    "attributes": _attributes,
    "attribute_names": _several,
    "attribute_name": _several,
    "attribute_word": _name,
    "parameters": _several,
    "parameter": lambda span, name, *parts: tree.Parameter(span, name, parts[:-1], parts[-1]),
    "named_type": tree.NamedType,
    "optional_type": lambda span, name: tree.NamedType(span, name, None, optional=True),
    "tuple_type": lambda span, *items: tree.TupleType(span, items),
    "block": lambda span, *statements: tree.Block(span, statements),
    "let": tree.Let,
    "assign": tree.Assign,
    "assign_operator": _words,
    "places": _several,
    "values": _several,
    "if_": tree.If,
    "for_": lambda span, *parts: tree.For(span, parts[:-2], *parts[-2:]),
    "while_": tree.While,
    "random": lambda span, *branches: tree.Random(span, tuple(filter(None, branches))),
    "branch": tree.Branch,
    "last_branch": lambda span, body: tree.Branch(span, None, body),
    "reward": tree.Reward,
    "require": tree.Require,
    "new": lambda span, word, class_name, *values: tree.New(span, class_name, values),
    "delete": lambda span, word, target: tree.Delete(span, target),
    "binder": _binder,
    "names": _several,
    "binary": lambda span, left, operator, right: tree.Binary(span, left, str(operator), right),
    "unary": lambda span, operator, operand: tree.Unary(span, str(operator), operand),
    "comparison": lambda span, *parts: tree.Comparison(span, parts[::2], parts[1::2]),
    "comparator": _words,
    "range": tree.Range,
    "member": tree.Member,
    "index": lambda span, owner, *indexes: tree.Index(span, owner, indexes),
    "conditional": tree.Conditional,
    "quantifier": lambda span, kind, *parts: tree.Quantifier(span, str(kind), parts[:-1], parts[-1]),
    "call": lambda span, function, *arguments: tree.Call(span, function, arguments),
    "comprehension": lambda span, name, item, *parts: tree.Comprehension(span, name, item, parts[:-2], *parts[-2:]),
    "list_comprehension": lambda span, item, *parts: tree.ListComprehension(span, item, parts[:-1], parts[-1]),
    "let_in": tree.LetIn,
    "paren": tree.Paren,
    "tuple": lambda span, *items: tree.TupleOf(span, items),
    "list": lambda span, *items: tree.ListOf(span, items),
    "name": _name,
    "number": _number,
    "text": lambda span, token: tree.Text(span, token[1:-1]),
    "grid": lambda span, token: tree.GridText(span),
}

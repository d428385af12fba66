"""Every name in a syntax tree, with the namespace that it is looked up in and the locals around it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from oomdp_lang.syntax import tree
from oomdp_lang.syntax.tree import binder_of

GLOBALS = tree.Const | tree.Enum | tree.Class | tree.Function | tree.Effect | tree.Object
Locals = Mapping[str, tree.Name]


class Use(NamedTuple):
    name: tree.Name
    space: str
    """Only in "global" can a local hide the name. What an "attribute" means depends on a type."""
    locals: Locals


def space_of(node: tree.Declaration) -> str:
    if isinstance(node, GLOBALS | tree.Capacity):
        return "declared"
    return {tree.Given: "attribute", tree.Option: "task", tree.Policy: "task"}.get(type(node)) or type(
        node
    ).__name__.lower()


def walk(node: Any) -> Iterator[tree.Node]:
    if isinstance(node, tree.Node):
        yield node
    for part in _parts(node):
        yield from walk(part)


def uses(node: Any, visible: Locals) -> Iterator[Use]:
    match node:
        case tree.Name():
            yield Use(node, "global", visible)
        case tree.Member():
            yield from uses(node.owner, visible)
            yield Use(node.name, "attribute", visible)
        case tree.Call():
            yield Use(node.function, "declared", visible)
            yield from uses(node.arguments, visible)
        case tree.Block():
            for statement in node.statements:
                if isinstance(statement, tree.Let):
                    yield from uses(statement.values, visible)
                    visible = _with(statement.names, visible)
                yield from uses(statement.names if isinstance(statement, tree.Let) else statement, visible)
        case tree.Quantifier():
            yield from _bound(node.binders, node.body, visible)
        case tree.Rule():
            yield Use(node.action, "action", visible)
            yield from _bound(node.binders, (node.arguments, node.condition, node.score), visible)
        case tree.For() | tree.Comprehension() | tree.ListComprehension():
            yield from _bound(node.binders, tuple(p for p in _parts(node) if p is not node.binders), visible)
        case tree.FeatureLoop():
            yield from _bound([node.binder], node.items, visible)
        case tree.LetIn():
            yield from uses(node.values, visible)
            yield from uses((node.names, node.body), _with(node.names, visible))
        case tree.New():
            yield Use(node.class_name, "declared", visible)
            yield from uses(node.values, visible)
        case tree.Setting(name=tree.Name(text="objective")):
            yield Use(node.name, space_of(node), visible)
        case tree.Function() | tree.Effect() | tree.Action():
            yield Use(node.name, space_of(node), visible)
            names = tuple(parameter.name for parameter in node.parameters)
            yield from uses(tuple((p.dimensions, p.type) for p in node.parameters), visible)
            yield from uses((names, getattr(node, "requires", None), node.body), _with(names, visible))
        case tree.Object() if binder := binder_of(node.members):
            yield from (Use(name, "declared", visible) for name in (node.name, node.class_name))
            yield from _bound([binder], node.values, visible)
        case tree.Declaration():
            for part in _parts(node):
                is_own = part is node.name or part is getattr(node, "parent", False)
                yield from [Use(part, space_of(node), visible)] if is_own and part else uses(part, visible)
        case tree.Entry():
            for item in node.items:
                yield from _item(node.key.text, item, visible)
        case tree.Subset():
            yield from uses((node.size, node.limit, node.items), visible)
        case _:
            for part in _parts(node):
                yield from uses(part, visible)


def _item(key: str, item: tree.Item, visible: Locals) -> Iterator[Use]:
    """An item of a view or an experiment. Some name tasks, and some are words of the entry's own."""
    if key == "draw" and (binder := binder_of(item.subject)):
        yield from _bound([binder], item.entries, visible)
        return
    if key in ("from", "target") and isinstance(item.subject, tree.Name):
        yield Use(item.subject, "task", visible)
    elif key == "method" and isinstance(method := item.value or item.subject, tree.Name):
        yield Use(method, "method", visible)
    elif key not in ("method", "learner", "param", "shape"):
        yield from uses(item.subject, visible)
    yield from uses((item.value if key != "method" else None, item.entries), visible)


def _bound(binders: Sequence[tree.Binder], inside: Any, visible: Locals) -> Iterator[Use]:
    for binder in binders:
        yield from uses(binder.domain, visible)
        visible = _with(binder.names, visible)
        yield from uses(binder.names, visible)
    yield from uses(inside, visible)


def _with(names: Sequence[tree.Name], visible: Locals) -> Locals:
    return {**visible, **{name.text: name for name in names}}


def _parts(node: Any) -> Sequence[Any]:
    if isinstance(node, tree.Table):
        return ()
    return node if isinstance(node, tuple) else list(vars(node).values()) if isinstance(node, tree.Node) else ()

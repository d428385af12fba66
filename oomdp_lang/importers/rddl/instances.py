"""The objects, values and settings of `instance` blocks, with the `non-fluents` blocks that they use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import prod

from oomdp_lang import limits
from oomdp_lang.errors import suggestion, unknown
from oomdp_lang.importers.parsing import Node
from oomdp_lang.importers.printing import literal
from oomdp_lang.importers.rddl.domain import CASTS, FIXED, STATE, Domain, Fluent, by_name, literal_value
from oomdp_lang.importers.terms import REAL, Type
from oomdp_lang.importers.writing import Task, Value


@dataclass
class Instance:
    """One instance. Objects have their RDDL names, and enum members their .oomdp names."""

    node: Node
    horizon: int
    discount: float
    concurrency: int | None
    """`max-nondef-actions`, or None where it sets no limit."""
    objects: dict[str, Type] = field(default_factory=dict)
    values: dict[Fluent, dict[tuple[str, ...], Value]] = field(default_factory=dict)

    def named(self, type_: Type) -> Sequence[str]:
        """The objects of a class, or the members of an enum."""
        return type_.members or [name for name, own in self.objects.items() if own == type_]

    def cell_count(self, fluent: Fluent) -> int:
        """The number of its groundings."""
        return prod(len(self.named(type_)) for type_ in fluent.parameters)


def read_instances(domain: Domain, blocks: Sequence[Node]) -> list[Instance]:
    """The instances among the blocks of all files, in their order."""
    nodes = [block for block in blocks if block.kind == "instance"]
    if len(nodes) > limits.TASKS:
        nodes[limits.TASKS].refuse(f"a file can have {limits.TASKS:,} tasks at most")
    return [_instance(node, _non_fluents(node, blocks), domain) for node in nodes]


def _non_fluents(instance: Node, blocks: Sequence[Node]) -> list[Node]:
    """The block that an instance uses, if any. pyRDDLGym takes the one in its file, whatever its name."""
    used = instance.one("uses")
    candidates = [block for block in blocks if block.kind == "non_fluents"]
    beside = [block for block in candidates if block.span.source is instance.span.source]
    if used is None:
        return beside if len(beside) == 1 and not instance.one("fixed") and not instance.one("objects") else []
    name = used.parts[0]
    for place in (beside, candidates):
        if found := by_name(block for block in place if block.parts[0].text == name.text):
            return list(found.values())
        if place is beside and len(beside) == 1 and name.text not in (block.parts[0].text for block in candidates):
            return beside
    name.refuse(unknown("`non-fluents` block", name.text, [block.parts[0].text for block in candidates]))


def _instance(node: Node, used: Sequence[Node], domain: Domain) -> Instance:
    horizon, discount = (_setting(node, name) for name in ("horizon", "discount"))
    if horizon.kind == "terminate_when" or horizon.text == "pos-inf":
        word = horizon.text.partition("(")[0].strip()
        horizon.refuse(
            f"`{word}` is not supported as a horizon; give a number, and a `termination` block for an early end"
        )
    limit = next(
        (given.parts[0] for given in [node.one("concurrency")] if given and given.parts[0].text != "pos-inf"), None
    )
    instance = Instance(
        node, _whole(horizon, 1), float(domain.value(discount, REAL)), _whole(limit, 0) if limit else None
    )
    if not 0 <= instance.discount <= 1:
        discount.refuse("a discount must lie in 0..1")
    lists = by_name(part for block in (*used, node) for section in block.all("objects") for part in section.parts)
    by_name(name for listed in lists.values() for name in listed.parts[1:])
    for type_name, *names in (listed.parts for listed in lists.values()):
        if not (type_ := domain.type(type_name)).is_class:
            type_name.refuse(f"`{type_name.text}` is an enum, whose values the domain lists")
        for name in names:
            if name.text.removeprefix("@") in domain.members:
                name.refuse(f"`{name.text}` is already a value of an enum")
            instance.objects[name.text.removeprefix("@")] = type_
    for missing in (name for name, type_ in domain.types.items() if type_.is_class and name not in lists):
        node.parts[0].refuse(f"this instance lists no objects of type `{missing}`")
    for section in (section for block in (*used, node) for section in block.all("fixed", "start")):
        for fact in section.parts:
            _add_fact(fact, FIXED if section.kind == "fixed" else STATE, instance, domain)
    for fluent in (*domain.of_kind(FIXED), *domain.of_kind(STATE)):
        if not fluent.node.one("default") and len(instance.values.get(fluent, ())) < instance.cell_count(fluent):
            node.parts[0].refuse(f"`{fluent.name}` has no default, so this instance must give all its values")
    return instance


def _setting(instance: Node, name: str) -> Node:
    return (instance.one(name) or instance.parts[0].refuse(f"this instance gives no `{name}`")).parts[0]


def _whole(node: Node, least: int) -> int:
    value = literal_value(node)
    if node.kind != "INTEGER" or value is None or value < least:
        node.refuse(f"expected a whole number of at least {least}, but found {node.span.quoted}")
    return int(value)


def _add_fact(fact: Node, kind: str, instance: Instance, domain: Domain) -> None:
    name, ground, *given = fact.parts
    fluent = domain.fluent(name, name.text, len(ground.parts))
    if fluent.kind != kind:
        name.refuse(f"only a {kind} gets its value here, and `{name.text}` is not one")
    cell = tuple(str(_value(*pair, instance, domain)) for pair in zip(ground.parts, fluent.parameters, strict=True))
    if not given and fluent.type not in CASTS:
        name.refuse(f"`{name.text}` needs a value of type {fluent.type.name}")
    value = _value(given[0], fluent.type, instance, domain) if given else CASTS[fluent.type](fact.kind == "fact")
    if instance.values.setdefault(fluent, {}).setdefault(cell, value) != value:
        fact.refuse("this was given another value before")


def _value(node: Node, type_: Type, instance: Instance, domain: Domain) -> Value:
    if not type_.is_class:
        return domain.value(node, type_)
    if instance.objects.get(name := node.text.removeprefix("@")) != type_:
        node.refuse(f"`{name}` is not an object of type {type_.name}{suggestion(name, instance.named(type_))}")
    return name


def as_task(instance: Instance, name: str, domain: Domain, objects: Mapping[str, str], has_world: bool) -> Task:
    """The task of an instance, whose objects get these names."""

    def legal(value: Value, type_: Type) -> Value:
        return objects[str(value)] if type_.is_class else value

    task = Task(name, instance.node.span, [f"horizon {instance.horizon}", f"discount {instance.discount}"])
    task.objects = {domain.world.label: domain.world.type} if has_world else {}
    task.objects |= {objects[thing]: type_ for thing, type_ in instance.objects.items()}
    for type_, rank in domain.ranks.items():
        task.given |= {(objects[thing], rank): place for place, thing in enumerate(instance.named(type_))}
    for fluent in domain.fluents.values():
        values, position = instance.values.get(fluent, {}), fluent.owner_position
        if fluent.is_constant and values.get((), fluent.default) != fluent.default:
            task.settings.append(f"const {domain.constants[fluent.name].label} = {literal(values[()])}")
        if not (attribute := domain.attributes.get(fluent.name)):
            continue
        for cell, value in values.items():
            indexes = [str(legal(*pair)) for pair in zip(cell, fluent.parameters, strict=True)]
            owner = domain.world.label if position is None else indexes.pop(position)
            task.set(attribute, owner, indexes, legal(value, fluent.type))
    return task

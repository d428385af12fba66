"""Two states share a key exactly when brute force finds a renaming."""

import random
from itertools import permutations, product

import networkx as nx
import pytest
from helpers import task_of

import oomdp_lang as oomdp
from oomdp_lang.codegen import keys

WORLDS = {
    "plain": "class A { v: int[0..1], t: (int[-1..0], real) } object a[4]: A",
    "references": "class A { r: A? } object a[5]: A",
    "two references": "class A { r: A, s: A } object a[3]: A",
    "relation": "class A { e[A]: bool } object a[3]: A",
    "two classes": "class A { e[B]: bool } class B { r: A? } object a[2]: A object b[3]: B",
    "ternary": "class A {} class H { e[A, A]: bool } object a[3]: A object h: H",
    "named one": "class A { r: A?, v: bool } object x: A object n: A object y: A object z: A goal n.v",
    "named group": "class A { r: A? } object g[2]: A object f[2]: A goal exists a in g: a.r == a",
    "subclass": "class A { r: A? } class B extends A { v: bool } object a[2]: A object b[2]: B",
    "wide": "class A { v: int, w: int, u[0..1]: bool } object a[3]: A",
    "task objects": "task class T { k: int = 1 } class A { r: T? } object t[2]: T object u: T(k = 2) object a[2]: A",
}
# Values for `object` lines would get in the way, so `init` pretends to set them all.
RANDOM_VALUES = {
    "int[0..1]": [0, 1],
    "bool": [False, False, True],
    "int": [-(2**63), 2**63 - 1],
    "(int[-1..0], real)": [(-1, 0.0), (-1, -0.0), (0, 0.5)],
}


def world(text):
    probe = oomdp.compile("domain T " + text.partition("object")[0].replace("task class", "class")).task().model
    fills = {"bool": "false", "(int[-1..0], real)": "(0, 0)"}
    init = " ".join(
        f"for o in {a.owner.name} {{ o.{a.name} = {fills.get(str(a.type), f'choose({a.type.cls.name})' if hasattr(a.type, 'cls') else 0)} }}"
        for a in probe.attributes
        if a.owner.name != "T"
    )
    return task_of(f"{text} init {{ {init} }}")


def random_values(task, generator):
    model = task.model

    def value(type_):
        if hasattr(type_, "cls"):
            return generator.choice(
                [model.population.names[i] for i in model.population.extents[type_.cls.name]] + [None] * type_.optional
            )
        return generator.choice(RANDOM_VALUES[str(type_)])

    values = task.reset(0).to_dict()
    for name, id_ in model.population.ids.items():
        for attribute in () if model.population.classes[id_].is_task else model.attributes_of(id_):
            old = values[name][attribute.name]
            values[name][attribute.name] = (
                {cell: value(attribute.type) for cell in old} if attribute.axes else value(attribute.type)
            )
    return values


def renamed(value, names):
    if isinstance(value, dict):
        return {renamed(key, names): renamed(item, names) for key, item in value.items()}
    return (
        tuple(renamed(item, names) for item in value)
        if isinstance(value, tuple)
        else names.get(value, value)
        if isinstance(value, str)
        else value
    )


def frozen(value):
    return frozenset((key, frozen(item)) for key, item in value.items()) if isinstance(value, dict) else value


INTERCHANGEABLE = {"named one": [["x", "y", "z"]], "task objects": [["t[0]", "t[1]"], ["a[0]", "a[1]"]]}


@pytest.mark.parametrize("name", WORLDS)
def test_keys_are_equal_exactly_for_renamings(name):
    task, generator = world(WORLDS[name]), random.Random(0)
    population = task.model.population
    sets = INTERCHANGEABLE.get(name) or [
        [population.names[i] for i in group.ids] for group in population.groups.values()
    ]
    renamings = [dict(zip(sum(sets, []), sum(orders, ()), strict=True)) for orders in product(*map(permutations, sets))]
    orbits = {}
    for _ in range(150):
        values = random_values(task, generator)
        copies = [renamed(values, names) for names in renamings]
        state, orbit = task.state(values), frozenset(map(frozen, copies))
        assert task.state(generator.choice(copies)).key == state.key
        assert orbits.setdefault(state.key, orbit) == orbit
        assert frozen(task.state_of_key(task.keys.find(state.words).key).to_dict()) in orbit
    assert len(set(orbits.values())) == len(orbits) > 3


def graph_state(task, graph, generator):
    numbers = dict(zip(graph, generator.sample(range(len(graph)), len(graph)), strict=True))
    return task.state(
        {f"a[{numbers[node]}]": {"e": {f"a[{numbers[other]}]": True for other in graph[node]}} for node in graph}
    )


def test_graphs_that_refinement_cannot_tell_apart():
    task, generator = task_of("class A { e[A]: bool = false } object a[16]: A"), random.Random(0)
    rook = nx.cartesian_product(nx.complete_graph(4), nx.complete_graph(4))
    shrikhande = nx.Graph(
        ((x, y), ((x + dx) % 4, (y + dy) % 4))
        for x in range(4)
        for y in range(4)
        for dx, dy in [(0, 1), (1, 0), (1, 1)]
    )
    cycles = [
        nx.disjoint_union_all(map(nx.cycle_graph, sizes))
        for sizes in ([16], [8, 8], [4] * 4, [3, 3, 3, 3, 4], [3, 4, 4, 5])
    ]
    graphs = [rook, shrikhande, *cycles, *(nx.random_regular_graph(3, 16, seed) for seed in range(4))]
    keys = [{graph_state(task, graph, generator).key for _ in range(8)} for graph in graphs]
    assert all(len(own) == 1 for own in keys)
    assert len(set.union(*keys)) == len(graphs)


@pytest.mark.parametrize(
    ("attribute", "change", "size", "count"),
    [
        ("e[A]: bool = false", "a.e[b], b.e[a] = true, true", 6, 156),  # Graphs: OEIS A000088.
        ("e[A]: bool = false", "a.e[b] = true", 4, 218),  # Digraphs: A000273.
        ("r: A? = none", "a.r = b", 7, 343),  # Mappings: A001372, with none for a fixed point.
    ],
)
def test_reachable_states_count_the_unlabelled_structures(attribute, change, size, count):
    task = task_of(
        f"class A {{ {attribute} }} object all[{size}]: A action tie(a: A, b: A) requires a != b {{ {change} }}"
    )
    assert len(oomdp.explore(task)) == count


def test_many_objects_share_a_key_exactly_when_their_values_match():
    task, generator = world("class A { x: int[0..999] = 0 } object a[300]: A"), random.Random(0)

    def key(values):
        return task.state({f"a[{i}]": {"x": x} for i, x in enumerate(values)}).key

    for _ in range(5):
        values = [generator.randrange(999) for _ in range(300)]
        assert key(values) == key(generator.sample(values, 300)) != key([values[0] + 1, *values[1:]])


@pytest.mark.parametrize("life", ["", "delete a"])
def test_radix_and_insertion_sort_give_the_same_order(life, monkeypatch):
    text = f"""class A {{ t: (int[-3..2], int[0..1]), v[0..1]: int[5..40] = 5 }}
    object many[30]: A(t = (choose(-3..2), choose(0..1)))
    action stir {{ for a in A {{ a.v[choose(0..1)] = choose([5, 6, 40]); if bernoulli(0.1) {{ {life} }} }} }}"""
    found = []
    for few in (100, 1):
        monkeypatch.setattr(keys, "_FEW_OBJECTS", few)
        task = oomdp.compile("domain D " + text).task()
        states = [task.step(task.reset(seed), 0, seed)[0] for seed in range(20)]
        found.append([[part.tolist() for part in task.keys.find(state.words)[2:]] for state in states])
    assert found[0] == found[1]

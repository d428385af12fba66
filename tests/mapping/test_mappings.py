from math import comb

import numpy as np
import pytest
from helpers import domain, task_of

import oomdp_lang as oomdp
from oomdp_lang.task_mapping.enumeration import MappingEnumeration
from oomdp_lang.task_mapping.projection import new_projection, project_all

TWO_CLASSES = (
    "const n = 1 const m = 1 class A {} class B extends A {} task class T {} object a[n]: A object b[m]: B object t: T"
)


def test_signatures_count_exact_classes_and_leave_out_task_classes():
    small, large, other = (task_of(TWO_CLASSES, n=n, m=m).signature for n, m in ((2, 2), (2, 3), (3, 2)))
    assert small == {"A": 2, "B": 2}
    assert large.dominates(small) and large.strictly_dominates(small)
    assert small.dominates(small) and not small.strictly_dominates(small)
    assert not large.dominates(other) and not other.dominates(large)


def test_mappings_are_the_product_of_the_class_wise_ones():
    found = oomdp.mappings(task_of(TWO_CLASSES, n=2, m=1), task_of(TWO_CLASSES, n=4, m=3))
    assert len(found) == len({tuple(mapping.objects.values()) for mapping in found}) == 6 * 3
    assert len(oomdp.mappings(task_of(TWO_CLASSES, n=2), task_of(TWO_CLASSES))) == 0


def test_mappings_are_lazy():
    found = oomdp.mappings(task_of(TWO_CLASSES, n=50), task_of(TWO_CLASSES, n=100))
    assert found.count == comb(100, 50)
    assert found[1].objects["a[49]"] == "a[50]"


def test_a_named_object_stands_for_the_one_of_its_name():
    blocks = domain("blocks")
    found = list(oomdp.mappings(blocks.task("a_on_b", spare_count=1), blocks.task("a_on_b")))
    assert [mapping.objects for mapping in found] == [
        {"a": "a", "b": "b", "spares[0]": f"spares[{n}]"} for n in range(3)
    ]


def test_a_mapped_state_drops_objects_and_optional_references_and_actions_map_back():
    source, target = domain("blocks").task(spare_count=0), domain("blocks").task()
    mapping = oomdp.mapping(source, target, {"a": "b", "b": "spares[2]"})
    state = target.reset(0).replace({"spares[2]": {"on": "b"}})
    assert mapping.state(state).to_dict() == {"a": {"on": None}, "b": {"on": "a"}}
    assert str(mapping.action(source.action("stack", "b", "a"))) == "stack(spares[2], b)"


def test_a_mapping_keeps_the_relations_among_its_objects():
    text = "const n = 2 class N { w[N]: int = 0 } object ns[n]: N"
    source, target = task_of(text), task_of(text, n=3)
    state = target.state(ns=[{"w": {f"ns[{j}]": 10 * i + j for j in range(3)}} for i in range(3)])
    mapped = oomdp.mapping(source, target, {"ns[0]": "ns[0]", "ns[1]": "ns[2]"}).state(state)
    assert [list(node.w.values()) for node in mapped.ns] == [[0, 2], [20, 22]]


def test_the_sources_task_objects_replace_the_targets():
    source, target = domain("office").task("A"), domain("office").task("C")
    state = target.reset(0)
    mapped = oomdp.mappings(source, target)[0].state(state)
    assert (mapped.agent.pos, mapped.target.pos) == (state.agent.pos, (3, 22))


def test_each_assignment_of_task_objects_is_a_mapping():
    lander = domain("lander")
    source, target = lander.task("medium"), lander.task()
    assert [str(m.action(source.action("burn", "thrusts[0]"))) for m in oomdp.mappings(source, target)] == [
        "burn(thrusts[0])",
        "burn(thrusts[1])",
    ]
    assert len(oomdp.mappings(target, lander.task(THRUSTS=[0.1, 0.2, 0.3]))) == 6
    assert len(oomdp.mappings(target, source)) == len(oomdp.mappings(target, target)) == 1


RING = "const n = 3 const top = 5 class C { next: C, v: int[0..top] } object cs[i in 0..n - 1]: C(next = cs[(i + 1) % n], v = i)"


def test_a_mapping_does_not_apply_without_a_required_reference_or_outside_a_type():
    target = task_of(RING, n=5)
    assert all(mapping.state(target.reset(0)) is None for mapping in oomdp.mappings(task_of(RING), target))
    narrow = oomdp.mappings(task_of(RING, n=5, top=4), target)[0]
    assert narrow.state(target.reset(0)) is not None
    assert narrow.state(target.reset(0).replace({"cs[0]": {"v": 5}})) is None


def test_a_repair_closes_the_ring_and_takes_the_nearest_value():
    source, target = task_of(RING, top=3), task_of(RING, n=5)
    projection = new_projection(source, target, repairs=True)
    states, applies = project_all(projection, target.reset(0).array[None], np.array([0, 2, 4]))
    assert applies.all()
    assert oomdp.State(source, states.tobytes()) == source.state(cs=[{"v": 0}, {"v": 2}, {"v": 3}])


def test_a_spread_of_mappings_uses_every_object():
    spread = MappingEnumeration(task_of(TWO_CLASSES, n=5, m=0).model, task_of(TWO_CLASSES, n=20, m=0).model).covering(
        16
    )
    uses = np.bincount(np.array(spread)[:, :5].ravel())
    assert len(set(spread)) == 5 and all(len(set(object_map[:5])) == 5 for object_map in spread)
    assert len(uses) == 20 and 1 <= uses.min() <= uses.max() <= 2


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ({"agent": "puddles[0]"}, "classes differ"),
        ({"puddles[0]": "puddles[9]"}, "no object in the target"),
        ({"puddles[0]": "puddles[1]", "puddles[1]": "puddles[1]"}, "two objects"),
    ],
)
def test_a_wrong_mapping_is_refused(pairs, message):
    with pytest.raises(oomdp.OomdpError, match=message):
        oomdp.mapping(domain("puddles").task("two"), domain("puddles").task(), pairs)

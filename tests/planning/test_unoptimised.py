"""The search starts on unoptimised code. No result may depend on whether or when it turns to optimised code."""

import numpy as np
import pytest
from helpers import ROOT

import oomdp_lang as oomdp
from oomdp_lang.native import machine_code
from oomdp_lang.native.machine_code import Optimisation
from oomdp_lang.planning.expansion import Expansion
from oomdp_lang.runtime.compiled import Compiled


@pytest.mark.parametrize("name", ["blocks", "taxi", "puddles", ROOT / "benchmarks" / "models" / "dense.oomdp"])
def test_the_graph_is_the_same_to_the_bit(name, monkeypatch):
    levels, slices, due = [], [], Expansion._optimise_when_due
    monkeypatch.setattr(
        "oomdp_lang.runtime.compiled.machine_code",
        lambda text, level: levels.append(level) or machine_code.machine_code(text, level),
    )
    monkeypatch.setattr(Compiled, "_is_cached", False)
    monkeypatch.setattr("oomdp_lang.planning.expansion._SHARE_UNOPTIMISED", 0)

    def arrays(unoptimised_slices):
        def optimise_later(*arguments):
            slices.append(None)
            if len(slices) > unoptimised_slices:
                due(*arguments)

        monkeypatch.setattr(Expansion, "_optimise_when_due", optimise_later)
        levels.clear(), slices.clear()
        graph = oomdp.explore(oomdp.load(name).task())
        return [np.asarray(part).tobytes() for part in (graph.keys, graph.status, graph.start, *graph.factored)]

    never = arrays(np.inf)
    assert set(levels) == {Optimisation.NONE}
    for count in (len(slices) // 2, 0):
        assert arrays(count) == never
        assert Optimisation.SCALAR in levels

"""A seed gives the run that it gave before. After a change that is meant to alter runs, record them anew:

python tests/methods/seeded_runs.py --write
"""

import json

import pytest
from methods.seeded_runs import RECORDED, STORES, hashes


@pytest.mark.parametrize("store", STORES)
def test_seeded_runs_are_as_recorded(store):
    assert hashes(store) == json.loads(RECORDED.read_text(encoding="utf-8"))[store]

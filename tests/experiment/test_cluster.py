"""A Dask cluster that lacks something says so. Each test starts its own, on this machine."""

import os
import sys

import distributed
import pytest
from helpers import command, domain

from oomdp_lang.check import Request
from oomdp_lang.errors import OomdpError
from oomdp_lang.experiment import cluster, workers
from oomdp_lang.experiment.plan import make_plan

RUN = ["run", "puddles", "--method", "scratch", "--episodes", 5, "--trials", 3]


def local_cluster(tmp_path, workers, **settings):
    usual = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "processes": False, "silence_logs": 50}
    own = {"n_workers": workers, "threads_per_worker": 1, "local_directory": tmp_path}
    return distributed.LocalCluster(**usual | own | settings)


def trials_on(local, tell=lambda _: None):
    plan = make_plan(domain("puddles"), Request(episodes=5, methods=(Request("scratch"),)))
    return workers.cluster_trials(plan, range(3), False, local.scheduler_address, lambda _: None, tell)


def test_without_a_worker_it_says_so_and_gives_up(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "WORKER_SECONDS", 0.3)
    with local_cluster(tmp_path, 0) as local:
        finished = command(*RUN, "--scheduler", local.scheduler_address)
    assert finished.status == 1 and "waiting for a worker" in finished.err and "`dask worker tcp://" in finished.err


def test_a_worker_that_comes_late_is_used(tmp_path):
    with local_cluster(tmp_path, 0) as local:
        assert len(list(trials_on(local, lambda _: local.scale(1)))) == 3


def test_a_worker_without_the_package(tmp_path):
    def forget():
        sys.modules["oomdp_lang"] = None

    with local_cluster(tmp_path, 1, processes=True) as local, distributed.Client(local, set_as_default=False) as client:
        client.run(forget)
        assert os.getpid() not in client.run(os.getpid).values()
        finished = command(*RUN, "--scheduler", local.scheduler_address)
    assert finished.status == 1 and "a Dask worker cannot import oomdp-lang" in finished.err


def test_the_scheduler_forgets_a_trial_that_was_handed_over(tmp_path):
    """It would otherwise run the trial again when the worker that holds it is lost."""
    with local_cluster(tmp_path, 1) as local, distributed.Client(local, set_as_default=False) as client:
        trials = trials_on(local)
        for _ in range(3):
            next(trials)
        assert any(not any(client.has_what().values()) for _ in range(2000))
        trials.close()


def test_a_lost_scheduler(tmp_path):
    with local_cluster(tmp_path, 0) as local, pytest.raises(OomdpError, match="lost the Dask scheduler"):
        list(trials_on(local, lambda _: local.close()))


def test_a_planners_episodes_are_the_same_on_a_cluster(tmp_path):
    words = ["plan", "ring", "--from", "by_hand", "--simulations", 10, "--episodes", 3, "--json"]
    with local_cluster(tmp_path, 1) as local:
        assert command(*words, "--scheduler", local.scheduler_address).json == command(*words, "--jobs", 1).json

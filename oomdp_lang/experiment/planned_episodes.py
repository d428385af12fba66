"""A planner's episodes, in threads or on a cluster. Each has its own seed, so the workers change no result."""

import pickle
from collections.abc import Callable
from contextlib import closing
from functools import lru_cache

import numpy as np

from oomdp_lang.errors import OomdpError
from oomdp_lang.experiment.threads import in_threads, worker_count
from oomdp_lang.learning.driver import EPISODE
from oomdp_lang.learning.rollouts import play
from oomdp_lang.progress import Progress
from oomdp_lang.runtime.compiled import seed_sequence, seed_word
from oomdp_lang.values.policy import TaskPolicy


def planned_episodes(
    policy: TaskPolicy,
    episodes: int,
    horizon: int,
    seed: int | None,
    jobs: int | None,
    scheduler: str | None,
    progress: Progress,
) -> np.ndarray:
    """The log of the episodes, as `play` gives it."""
    log, first, done = np.zeros(episodes, EPISODE), seed_word(seed_sequence(seed)) % 2**62, 0

    def beat(_: object = None) -> None:
        progress(f"episode {done + 1:,} of {episodes:,}")

    def episode(number: int, tell: Callable[[int], None]) -> bytes:
        return play(policy, 1, horizon, first + number, tell).tobytes()

    if scheduler:
        from oomdp_lang.experiment.cluster import on_cluster
        from oomdp_lang.experiment.pickling import packed

        message = packed(policy.name, policy), horizon, first
        results = on_cluster(f"{__name__}:on_worker", message, range(episodes), scheduler, beat, progress)
    else:
        results = in_threads(episode, range(episodes), worker_count(jobs, episodes), beat)
    with closing(results):
        for number, row in results:
            log[number], done = np.frombuffer(row, EPISODE)[0], min(done + 1, episodes - 1)
    return log


def on_worker(data: bytes, horizon: int, first: int, number: int) -> bytes | str:
    """An episode's row of the log, or else its error."""
    try:
        return play(_unpickled(data), 1, horizon, first + number).tobytes()
    except OomdpError as error:
        return str(error)


_unpickled = lru_cache(maxsize=1)(pickle.loads)

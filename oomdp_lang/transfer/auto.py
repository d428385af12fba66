"""auto (tuning version)"""

from typing import NamedTuple

import numpy as np

from oomdp_lang.learning.driver import Step
from oomdp_lang.learning.option_learning import VISIT, remember, trail_length
from oomdp_lang.learning.parameters import Parameters, lifetime
from oomdp_lang.learning.usage import OptionUse, count_use
from oomdp_lang.native.intrinsics import mix, random_unit
from oomdp_lang.native.kernel import helper, method
from oomdp_lang.runtime.task import Task
from oomdp_lang.values.weights import CLOSED, NO_SPOT, Store, best_choice, count_visit, shift, value_of, visits_of

KNOBS = dict(  # noqa: C408
    opt=0.1,
    h=2.0,
    amin=0.1,
    amax=0.5,
    c=1.0,
    crho=2.0,
    cadv=2.0,
    cadvrho=2.0,
    mu=0.5,
    beta=0.5,
    lam=0.0,
    lamrho=0.0,
    rate=0.005,
    power=1.0,
    t0=0.8,
    nmax=3.0,
    retry=1.0,
    stick=0.0,
    rhop=1.0,
    passes=1.0,
    boost=0.0,
)
K = np.dtype([(n, "f8") for n in KNOBS])


class Auto(NamedTuple):
    k: np.ndarray
    generator: np.ndarray
    discount: float
    lifetime: float
    trail: np.ndarray
    early: np.ndarray
    now: np.ndarray
    outcomes: np.ndarray
    surprises: np.ndarray
    trust: np.ndarray
    votes: np.ndarray
    counts: np.ndarray
    use: OptionUse

    @method
    def begin(self, store: Store, spot: int, episode: int) -> int:
        return _choose(self, store, spot, episode)

    @method
    def advance(self, store: Store, step: Step) -> int:
        k = self.k[0]
        remember(self.trail, step, 0)
        count_visit(store, step.spot, step.action)
        if store.overlap(0, 1):
            self.surprises[step.action, 2] = 1.0
        else:
            pair = mix(step.spot * len(store.mask) + step.action + 1)
            slot = self.outcomes[pair & (len(self.outcomes) - 1)]
            outcome = step.next_spot + np.int64(step.reward * 1e6)
            if slot[0] == pair:
                s = self.surprises[step.action]
                s[0] += slot[1] != outcome
                s[1] += 1
                s[2] = (s[0] / s[1]) ** k.rhop
            slot[0], slot[1] = pair, outcome
        n = self.now[0]
        if n >= 0:
            if step.next_spot != NO_SPOT:
                hole = n
                while hole and self.early[hole - 1] > step.reward:
                    self.early[hole] = self.early[hole - 1]
                    hole -= 1
                self.early[hole] = step.reward
                n += 1
            self.now[0] = n
            if n == len(self.early) or step.is_last:
                good = self.early[int(0.9 * (n - 1))] if n else 0.0
                store.restart_from((good + k.opt * abs(good)) * self.lifetime + 1e-30)
                self.now[0] = -1
                if not step.is_last:
                    _replay(self, store, step)
        if self.now[0] < 0:
            if step.is_last:
                for _ in range(int(k.passes)):
                    _replay(self, store, step)
            else:
                _learn(
                    self,
                    store,
                    step.spot,
                    step.action,
                    step.reward + self.discount * best_choice(store, step.next_spot, len(store.mask))[0],
                    step.episode,
                )
        return 0 if step.is_last else _choose(self, store, step.next_spot, step.episode)


@helper
def _learn(auto: Auto, store: Store, spot: int, action: int, target: float, episode: int) -> float:
    k = auto.k[0]
    n = visits_of(store, spot, action)
    alpha = max(k.amin, 1 / (1 + auto.surprises[action, 2] * max(n - 1, 0.0) / k.h))
    if store.overlap(0, 1):
        alpha = min(alpha, k.amax)
    shift(store, spot, action, alpha * (target - value_of(store, spot, action)), episode)
    return n


@helper
def _replay(auto: Auto, store: Store, step: Step) -> None:
    k = auto.k[0]
    count = len(store.mask)
    future = 0.0 if step.next_spot == NO_SPOT else best_choice(store, step.next_spot, count)[0]
    for age in range(min(len(auto.trail), step.number + 1)):
        visit = auto.trail[(step.number - age) & (len(auto.trail) - 1)]
        target = visit.reward + auto.discount * future
        was_best = best_choice(store, visit.spot, count)[1] == visit.action
        n = _learn(auto, store, visit.spot, visit.action, target, step.episode)
        best, first, _ = best_choice(store, visit.spot, count)
        lam = k.lamrho if store.overlap(0, 1) else k.lam
        future = best + lam * (target - best) if was_best or target > best else best
        if len(auto.trust) and (n <= k.nmax or store.overlap(0, 1)):
            tried = 0
            for action in range(count):
                tried += visits_of(store, visit.spot, action) >= 0.5
            if tried > 1 and visits_of(store, visit.spot, first) >= 0.5:
                for option in range(len(auto.trust)):
                    advice = store.advice(visit.spot, option)
                    if advice >= 0 and visits_of(store, visit.spot, advice) >= 0.5:
                        agrees = value_of(store, visit.spot, advice) >= best
                        t = auto.trust[option]
                        t[0] += k.rate * ((agrees - 1 / tried) / (1 - 1 / tried) - t[0])
                        t[1] = max(t[0], 0.0) ** k.power


@helper
def _choose(auto: Auto, store: Store, spot: int, episode: int) -> int:
    k = auto.k[0]
    count, votes, counts = len(store.mask), auto.votes, auto.counts
    total, open_, top = 0.0, 0, 0.0
    for action in range(count):
        votes[action] = 0.0
        counts[action] = visits_of(store, spot, action)
        total += counts[action]
        open_ += value_of(store, spot, action) != CLOSED
    weight = 0.0
    for option in range(len(auto.trust)):
        advice = store.advice(spot, option)
        if advice >= 0:
            w = auto.trust[option, 1] * (1 + k.stick * (auto.now[1 + option] > 0))
            votes[advice] += w
            weight += w
            top = max(top, auto.trust[option, 1])
    growth = total**k.beta
    best, chosen, tie, deficit, forced = CLOSED, 0, -1.0, 0.0, -1
    for action in range(count):
        value = value_of(store, spot, action)
        if value == CLOSED:
            continue
        rho = auto.surprises[action, 2]
        share = top * votes[action] / weight if weight > 0 else 0.0
        noise = 1e-6 * random_unit(auto.generator)
        quota = (growth + k.boost * rho) * (k.cadv + k.cadvrho * rho) * share + growth * (k.c + k.crho * rho) * (
            1 - k.mu * top
        ) / open_
        lack = quota - 1 - counts[action] * (1 + k.retry * (1 - rho)) + noise
        if lack > deficit:
            deficit, forced = lack, action
        if value > best or (value == best and share + noise - counts[action] > tie):
            best, chosen, tie = value, action, share + noise - counts[action]
    chosen = forced if forced >= 0 else chosen
    is_counted = False
    for option in range(len(auto.trust)):
        auto.now[1 + option] = store.advice(spot, option) == chosen
        if store.advice(spot, option) == chosen and not is_counted:
            count_use(auto.use, episode, option)
            is_counted = True
    return chosen


def new_auto(used: Parameters, task: Task, use: OptionUse, generator: np.ndarray) -> Auto:
    n, count = use.steps.shape[1], task.action_count
    return Auto(
        np.array([tuple(KNOBS.values())], K),
        generator,
        task.discount,
        lifetime(task),
        np.zeros(trail_length(task.horizon), VISIT),
        np.zeros(100),
        np.zeros(1 + n, np.int64),
        np.zeros((4096, 2), np.int64),
        np.zeros((count, 3)),
        np.full((n, 2), KNOBS["t0"]),
        np.zeros(count),
        np.zeros(count),
        use,
    )

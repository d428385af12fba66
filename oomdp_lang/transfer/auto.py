"""`auto`: Q-learning that replays its own experience, and explores where its sources advise.

Each action in a state has a quota of tries, which grows with the root of the state's visits and shrinks as the run
ends. Trusted advice moves the quotas, and the hope that drives exploration, from the other actions to its own. No
rule has a unit, so the scale of the rewards does not matter.
"""

import math
from typing import NamedTuple

import numpy as np

from oomdp_lang.learning.driver import Step
from oomdp_lang.learning.hope import WARM_UP_STEPS, Hope, good_reward, new_hope, note_reward, untried_value
from oomdp_lang.learning.option_learning import NO_OPTION, VISIT, remember, trail_length
from oomdp_lang.learning.parameters import Parameters, lifetime
from oomdp_lang.learning.replay import Replay, has_varied, new_replay, record, sweep
from oomdp_lang.learning.td import ANY_OPEN
from oomdp_lang.learning.usage import OptionUse, count_use
from oomdp_lang.native.intrinsics import random_below, random_unit
from oomdp_lang.native.kernel import helper, method
from oomdp_lang.runtime.task import Task
from oomdp_lang.transfer.trust import Trust, judge, most_trust, new_trust, poll, prune
from oomdp_lang.values.weights import (
    CLOSED,
    NO_SPOT,
    Store,
    best_choice,
    count_visit,
    random_choice,
    shift,
    value_of,
    visits_of,
)


class Constants(NamedTuple):
    """The same for every domain. Features generalise, so they need smaller steps, longer returns and less forcing."""

    has_features: bool
    alpha: tuple[float, float]
    """The least and the greatest step size."""
    quota: tuple[float, float]
    """That of all actions together, and what noise adds to it."""
    advised_quota: tuple[float, float]
    epsilon: float
    pull: float
    """The bonus of a rarely tried action that is advised, in good rewards."""
    trace_decay: float
    replay_length: int
    trust_rate: float


_TABLE = Constants(False, (0.03, 1.0), (10.0, 2.5), (4.0, 2.0), 0.0, 0.0, 0.0, 2**62, 0.003)
_FEATURES = Constants(True, (0.2, 0.4), (0.0, 0.7), (0.0, 1.5), 0.02, 10.0, 0.8, 32, 0.001)
_PATIENCE = 6.0
"""The tries of a noisy action after which its step size is halved."""
_SURE_TRIES = 13.0
"""What one more try counts as, for an action without noise."""
_QUOTA_GIVEN_UP, _HOPE_GIVEN_UP = 0.95, 0.4
"""What full trust takes from the actions that are not advised."""
_HOPEFUL_SHARE, _HOPEFUL_TRIES = 0.4, 5.0
"""Hope is gone after this share of the episodes, or after this many first tries for each episode of the run."""
_REPLAYS_A_STEP = 2
_LAST_ROUNDS, _LAST_REPLAYS = 60, 10
_LASTING_TRIES = 6
_FRESH_TRIES = 3
_REVIEWS = 200

_NOW = np.dtype(
    [(name, "f8") for name in ("left", "level", "first_q0", "q0", "pull")]
    + [(name, "i8") for name in ("is_warm", "has_news", "review", "steps", "rewards_seen")]
)


class Auto(NamedTuple):
    constants: Constants
    given_q0: float
    """Not a number, unless the user fixed it."""
    discount: float
    episodes: int
    generator: np.ndarray
    now: np.ndarray
    trail: np.ndarray
    hope: Hope
    replay: Replay
    trust: Trust
    use: OptionUse

    @method
    def begin(self, store: Store, spot: int, episode: int) -> int:
        self.now[0].left = 1 - episode / self.episodes
        return _choose(self, store, spot, episode)

    @method
    def advance(self, store: Store, step: Step) -> int:
        now, length = self.now[0], self.constants.replay_length
        remember(self.trail, step, NO_OPTION)
        if self.constants.has_features:
            count_visit(store, step.spot, step.action)
        else:
            store.weights.visits[step.spot, step.action] = _tries(self, store, step.spot, step.action, step.episode) + 1
            record(self.replay, store, step)
        if step.next_spot != NO_SPOT and self.hope.seen[0] < WARM_UP_STEPS:
            note_reward(self.hope, step.reward)
        count = min(length, step.number + 1) if step.is_last or (step.number + 1) & (length - 1) == 0 else 1
        if not now.is_warm:
            count = _warm_up(self, store, step)
        if step.is_last:
            sweep(self.replay, store, self.discount, _REPLAYS_A_STEP * (step.number + 1))
        _learn_backwards(self, store, step, min(count, len(self.trail)))
        if not step.is_last:
            return _choose(self, store, step.next_spot, step.episode)
        now.has_news, now.steps = False, now.steps + step.number + 1
        if (
            step.episode >= now.review
            or now.rewards_seen <= WARM_UP_STEPS
            and step.number
            or step.episode + 1 == self.episodes
        ):
            _review(self, store, step.episode + 1)
        if step.episode + 1 == self.episodes:
            # Old hopes linger in rarely seen states, where the policy would circle after them.
            sweep(
                self.replay,
                store,
                self.discount,
                min(_LAST_ROUNDS * self.replay.place[0].kept, _LAST_REPLAYS * now.steps),
            )
        return 0

    def settled(self) -> Parameters:
        return {"q0": float(f"{self.now[0]['q0']:.4g}"), "first_q0": float(f"{self.now[0]['first_q0']:.4g}")}


def new_auto(given: Parameters, task: Task, episodes: int, use: OptionUse, generator: np.ndarray) -> Auto:
    constants = _FEATURES if task.model.features else _TABLE
    alpha = (given["alpha"], given["alpha"]) if "alpha" in given else constants.alpha
    constants = constants._replace(alpha=alpha, epsilon=given.get("epsilon", constants.epsilon))
    trail, replay = np.zeros(trail_length(task.horizon), VISIT), new_replay(task.action_count, constants.has_features)
    trust = new_trust(use.steps.shape[1], task.action_count, constants.trust_rate)
    return Auto(
        constants,
        given.get("q0", math.nan),
        task.discount,
        episodes,
        generator,
        np.zeros(1, _NOW),
        trail,
        new_hope(lifetime(task)),
        replay,
        trust,
        use,
    )


@helper
def _warm_up(auto: Auto, store: Store, step: Step) -> int:
    """The first steps only show what rewards are like. Gives how many steps there are to learn from now."""
    now = auto.now[0]
    if auto.hope.seen[0] < WARM_UP_STEPS and not step.is_last:
        return 0
    now.is_warm, now.has_news = True, True
    _review(auto, store, 0)
    now.first_q0 = now.q0
    for visit in auto.trail[: step.number + 1]:
        for number in range(store.feature_count(visit.spot)):
            row = store.feature(visit.spot, number)[0]
            store.weights.values[row, store.column(visit.spot, number, visit.action)] = now.q0
    return step.number + 1


@helper
def _review(auto: Auto, store: Store, episodes_done: int) -> None:
    """Lowers the hope as the run goes on, and prunes a large library."""
    now = auto.now[0]
    now.review = episodes_done + auto.episodes // _REVIEWS
    spent = max(episodes_done / _HOPEFUL_SHARE, auto.replay.place[0].kept / _HOPEFUL_TRIES) / auto.episodes
    level = max(0.0, 1 - spent) * (1 - _HOPE_GIVEN_UP * most_trust(auto.trust))
    if auto.constants.has_features and good_reward(auto.hope) <= 0:
        level = 0.0
    # A first episode may be too short to show what rewards are like.
    if abs(level - now.level) > 0.02 or level == 0 != now.level or now.rewards_seen != 1 + auto.hope.seen[0]:
        now.rewards_seen, now.pull = 1 + auto.hope.seen[0], auto.constants.pull * abs(good_reward(auto.hope))
        now.level, now.q0 = level, untried_value(auto.hope, level) if math.isnan(auto.given_q0) else auto.given_q0
        store.value_untried(now.q0)
        auto.replay.place[0].unchanged = 0
    if episodes_done:
        prune(auto.trust, store)


@helper
def _learn_backwards(auto: Auto, store: Store, step: Step, count: int) -> None:
    """Updates the latest steps, the last one first, so that one pass carries a reward back over them all."""
    constants, actions = auto.constants, len(store.mask)
    future = 0.0 if step.next_spot == NO_SPOT else best_choice(store, step.next_spot, actions)[0]
    for age in range(count):
        visit = auto.trail[np.uint64((step.number - age) & (len(auto.trail) - 1))]
        target, tries = visit.reward + auto.discount * future, visits_of(store, visit.spot, visit.action)
        is_noisy = constants.has_features or has_varied(store, visit.spot, visit.action)
        alpha = _PATIENCE / (_PATIENCE + max(tries - 1, 0.0)) if is_noisy else 1.0
        alpha = min(max(alpha, constants.alpha[0]), constants.alpha[1])
        error = target - value_of(store, visit.spot, visit.action)
        shift(store, visit.spot, visit.action, alpha * error, step.episode)
        auto.now[0].has_news |= error != 0
        if not auto.now[0].has_news:
            break  # No step of this episode changed a value, so going back over them would not either.
        if count > 1:
            best = best_choice(store, visit.spot, actions)
            future = best[0] + constants.trace_decay * (target - best[0])
            if len(auto.trust.scores) and (tries <= _FRESH_TRIES or constants.has_features):
                judge(auto.trust, store, visit.spot, best)


@helper
def _tries(auto: Auto, store: Store, spot: int, action: int, episode: int) -> float:
    """Old tries of a noisy action count for less: the values that they learned from have moved on since."""
    tries, noise = visits_of(store, spot, action), auto.replay.noise[np.uint64(action)]
    if auto.constants.has_features or not noise or tries <= _LASTING_TRIES:
        return tries
    freshness = store.weights.stamps[spot, action] / (episode + 1)
    return _LASTING_TRIES + (tries - _LASTING_TRIES) * freshness * freshness


@helper
def _choose(auto: Auto, store: Store, spot: int, episode: int) -> int:
    """The action that is furthest behind its quota, or else the best. Ties go to the advised and the less tried."""
    constants, now, actions, shares = auto.constants, auto.now[0], len(store.mask), auto.trust.shares
    trust, visits, open_count = poll(auto.trust, store, spot), 0.0, 0
    for action in range(actions):
        visits += visits_of(store, spot, action)
        open_count += value_of(store, spot, action) != CLOSED
    growth, even_share = math.sqrt(visits) * now.left, (1 - _QUOTA_GIVEN_UP * trust) / open_count
    best, greedy, best_claim, most_behind, forced = CLOSED, 0, CLOSED, 0.0, -1
    action = random_below(auto.generator, actions)  # A random start breaks the remaining ties.
    for _ in range(actions):
        action = action + 1 if action + 1 < actions else 0
        value, tries = value_of(store, spot, action), _tries(auto, store, spot, action, episode)
        noise, share = auto.replay.noise[np.uint64(action)], shares[np.uint64(action)]
        quota = even_share * (constants.quota[0] + noise * constants.quota[1])
        quota += share * (constants.advised_quota[0] + noise * constants.advised_quota[1])
        behind = growth * quota - 1 - tries * (1 + _SURE_TRIES * (1 - noise))
        if (behind > most_behind) & (value != CLOSED):
            most_behind, forced = behind, action
        if constants.has_features:
            value += now.pull * now.left * share / (1 + tries / 10)
        if (value > best) | ((value == best) & (share - tries > best_claim)):
            best, greedy, best_claim = value, action, share - tries
    chosen = greedy if forced < 0 else forced
    if constants.epsilon and random_unit(auto.generator) < constants.epsilon * now.left:
        chosen = random_choice(store, spot, actions, ANY_OPEN, auto.generator)
    _credit(auto, store, spot, chosen, episode)
    return chosen


@helper
def _credit(auto: Auto, store: Store, spot: int, action: int, episode: int) -> None:
    """Counts the step for the most trusted option that advised it."""
    credited, most = NO_OPTION, 0.0
    for position in range(auto.trust.kept_count[0]):
        option = auto.trust.kept[position]
        if (store.advice(spot, option) == action) & (auto.trust.scores[np.uint64(option)] > most):
            credited, most = option, auto.trust.scores[np.uint64(option)]
    if credited != NO_OPTION:
        count_use(auto.use, episode, credited)

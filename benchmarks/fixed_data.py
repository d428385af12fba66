"""The time of a step against the size of a road map that no rule changes, with the map shared and in each state."""

import time

import oomdp_lang as oomdp
from oomdp_lang.learning.rollouts import play
from oomdp_lang.model import fixed

ROADS = """domain Roads
const n = 10
class Town { road[Town]: bool = false, toll: int[0..6] }
class Car { at: Town, fuel: int[0..9] = 9 }
object towns[i in 0..n - 1]: Town(toll = i % 7)
object car: Car(at = choose(Town))
init { for i in 0..n - 1, k in [1, 2, 5] { towns[i].road[towns[(i + k) % n]] = true } }
action drive { car.at = choose(t for t in Town if car.at.road[t]); car.fuel = (car.fuel + 9) % 10 }
action wait {}
reward -sum(b.toll for a in Town, b in Town if car.at.road[a] and a.road[b])
horizon 100
policy onward { drive }
"""
SECONDS = 0.3


def nanoseconds(run, steps: int) -> float:
    """For one step, from the first of ever longer runs that takes long enough to time."""
    run(steps)
    while True:
        start = time.process_time()
        run(steps)
        if (spent := time.process_time() - start) > SECONDS:
            return 1e9 * spent / steps
        steps *= 4


def measure(towns: int) -> list[float]:
    domain = oomdp.compile(ROADS)
    task = domain.task(n=towns)
    state, policy = task.reset(0), domain.policy("onward")
    return [
        nanoseconds(lambda steps: play(policy.for_task(task), steps // 100, None, 0), 100),
        nanoseconds(lambda steps: oomdp.learn(task, method="scratch", episodes=steps // 100, seed=0), 100),
        nanoseconds(lambda steps: [task.step(state, "drive", 0) and None for _ in range(steps)], 100),
    ]


if __name__ == "__main__":
    print("towns  data     ns a step: rollouts   Q-learning    task.step")
    usual = fixed.LEAST_WORDS
    for towns in (25, 100, 400, 1000):
        for name, fixed.LEAST_WORDS in (("shared", usual), ("held", 10**9))[: 1 + (towns < 1000)]:
            print(f"{towns:5}  {name:15}" + "".join(f"{ns:13,.0f}" for ns in measure(towns)), flush=True)

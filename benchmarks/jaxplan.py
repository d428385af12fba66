"""JaxPlan's side of `planner.py`, in the peers' environment: `jaxplan.py DOMAIN SECONDS` prints returns as JSON."""

import json
import sys
import time
from pathlib import Path

time.time = time.process_time  # Its budget then counts CPU time, as ours does.

import pyRDDLGym  # noqa: E402
import pyRDDLGym_jax  # noqa: E402
from pyRDDLGym.core.policy import NoOpAgent, RandomAgent  # noqa: E402
from pyRDDLGym_jax.core.planner import JaxBackpropPlanner, JaxOfflineController, load_config  # noqa: E402

CONFIGS, EPISODES = Path(pyRDDLGym_jax.__file__).parent / "examples/configs", 20


def returns(agent, env):
    return [float(agent.evaluate(env, episodes=1, seed=seed)["mean"]) for seed in range(EPISODES)]


def trained(name, kind, seconds):
    """With the settings that it ships for the domain, or else its default ones."""
    env, own = pyRDDLGym.make(name, "1", vectorized=True), CONFIGS / f"{name}_{kind}.cfg"
    settings, _, training = load_config(str(own if own.exists() else CONFIGS / f"default_{kind}.cfg"))
    training |= {"train_seconds": seconds, "epochs": 10**9, "print_summary": False, "print_progress": False}
    return returns(JaxOfflineController(JaxBackpropPlanner(rddl=env.model, **settings), **training), env)


if __name__ == "__main__":
    name = f"{sys.argv[1]}_ippc2023"
    env = pyRDDLGym.make(name, "1")
    found = {kind: trained(name, kind, float(sys.argv[2])) for kind in ("slp", "drp")}
    found["noop"] = returns(NoOpAgent(env.action_space, env.max_allowed_actions), env)
    found["random"] = returns(RandomAgent(env.action_space, env.max_allowed_actions, seed=0), env)
    print("\n" + json.dumps(found))

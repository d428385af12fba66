"""The peers' side of each comparison. `speed.py` runs this in the peers' own environment: `peers.py WORK ARGUMENT…`."""

import os
import sys
import time
from pathlib import Path

MODELS = Path(__file__).parent / "models"
BATCH = 1024


def best_rate(work, amount):
    """The first call may compile."""
    seconds = []
    for _ in range(4):
        started = time.process_time()
        work()
        seconds.append(time.process_time() - started)
    return amount / min(seconds[1:])


def jax_q_learning(tables):
    import jax
    import jax.numpy as jnp
    import numpy as np

    following, rewards, ends, starts = (jnp.array(array) for array in np.load(tables).values())
    steps = 2_000_000

    def step(carry, points):
        q, state = carry
        action = jnp.where(points[0] < 0.1, (points[1] * q.shape[1]).astype(int), q[state].argmax())
        after, is_over = following[state, action], ends[following[state, action]]
        target = rewards[state, action] + 0.99 * jnp.where(is_over, 0, q[after].max())
        q = q.at[state, action].add(0.1 * (target - q[state, action]))
        return (q, jnp.where(is_over, starts[(points[2] * len(starts)).astype(int)], after)), None

    @jax.jit
    def run(key):
        return jax.lax.scan(step, (jnp.zeros(rewards.shape), starts[0]), jax.random.uniform(key, (steps, 3)))[0][0]

    return best_rate(lambda: run(jax.random.key(0)).block_until_ready(), steps)


def _rddl(name):
    import pyRDDLGym

    files = {
        "taxi": (str(MODELS / "taxi.rddl"), str(MODELS / "taxi_instance.rddl")),
        "sysadmin": ("SysAdmin_MDP_ippc2011", "1"),
        "cart_pole": ("CartPole_Discrete_gym", "0"),
    }
    return pyRDDLGym.make(*files.get(name, name.split(":")), vectorized=True)


def rddl_files(name):
    """The paths of `PROBLEM:INSTANCE` in rddlrepository."""
    from rddlrepository import RDDLRepoManager

    problem, instance = name.split(":")
    info = RDDLRepoManager().get_problem(problem)
    return os.pathsep.join([info.get_domain(), info.get_instance(instance)])


def rddl_single(name):
    """Steps of one environment, each with one random action fluent set."""
    import numpy as np

    env, generator, actions = _rddl(name), np.random.default_rng(0), []
    for key in generator.choice(list(env.action_space), 400):
        cells = np.zeros(env.action_space[key].shape, bool)
        cells.flat[generator.integers(cells.size)] = True
        actions.append({key: cells})

    def work():
        env.reset()
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()

    return best_rate(work, len(actions))


def rddl_batch(name, steps=200):
    """Steps of 1,024 environments, each batch one compiled call with the actions already on the device."""
    import jax
    import numpy as np
    from pyRDDLGym_jax.core.compiler import JaxRDDLCompiler

    model = _rddl(name).model
    compiler = JaxRDDLCompiler(model)
    compiler.compile()
    transition = compiler.compile_transition()
    fluents, constants = compiler.split_fluent_nonfluent(compiler.init_values)
    fluents |= {following: fluents[state] for state, following in model.next_state.items()}
    fluents = {key: np.stack([value] * BATCH) for key, value in fluents.items()}
    generator = np.random.default_rng(0)
    actions = [
        jax.device_put(
            {k: (generator.random(fluents[k].shape) < 0.2).astype(fluents[k].dtype) for k in model.action_fluents}
        )
        for _ in range(int(steps))
    ]

    @jax.jit
    def step(key, action, state):
        keys = jax.random.split(key, BATCH + 1)
        state, log, _ = jax.vmap(lambda k, a, s: transition(k, a, s, constants, {}))(keys[1:], action, state)
        return keys[0], state, log["reward"]

    def work():
        key, state = jax.random.PRNGKey(0), fluents
        for action in actions:
            key, state, reward = step(key, action, state)
        reward.block_until_ready()

    return best_rate(work, BATCH * len(actions))


def rddl_start():
    env = _rddl("taxi")
    env.reset()
    return env.step({})[1]


def fifty_blocks(call):
    """Calls a second of `actions` or `to_dict` on ten towers of five. It runs on whichever release is on the path."""
    import oomdp_lang

    task = oomdp_lang.load("blocks").task("any_tower", spare_count=48)
    spares = [{"on": None if number % 5 == 3 else f"spares[{number - 1}]"} for number in range(1, 48)]
    state = task.state(spares=[{"on": "b"}, *spares])
    work = {"actions": lambda: task.actions(state), "to_dict": state.to_dict}[call]
    return best_rate(lambda: [work() for _ in range(500)], 500)


def storm_solve(name, query):
    import stormpy

    program = stormpy.parse_prism_program(str(MODELS / f"{name}.prism"))
    formulas = stormpy.parse_properties(query, program)
    model = stormpy.build_model(program, formulas)
    return stormpy.model_checking(model, formulas[0]).get_value(model.initial_states[0])


def storm_read(path):
    import stormpy

    model = stormpy.build_model_from_drn(path)
    query = Path(path).read_text(encoding="utf-8").partition("\n")[0].removeprefix("// The value is ")
    result = stormpy.model_checking(model, stormpy.parse_properties(query.removeprefix("minus "))[0])
    return (-1 if query.startswith("minus") else 1) * result.get_value(model.initial_states[0])


if __name__ == "__main__":
    print(globals()[sys.argv[1]](*sys.argv[2:]))

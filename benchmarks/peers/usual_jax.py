"""Q-learning the usual way in JAX: `jit(vmap(scan(step)))` with `jax.random`."""

import functools

import jax
import jax.numpy as jnp


def epsilon_greedy(key, row, epsilon):
    best = row == row.max()
    return jax.random.choice(key, len(row), p=epsilon / len(row) + (1 - epsilon) * best / best.sum())


def td_error(row, action, reward, discount, next_row):
    return reward + discount * next_row.max() - row[action]


@functools.partial(jax.jit, static_argnames=("seeds", "points", "steps_per_point", "act", "error"))
def q_learning(world, seeds, points, steps_per_point, alpha, epsilon, act=epsilon_greedy, error=td_error):
    """The mean reward in each stretch of steps, `[seed, point]`."""

    def reset(key):
        return (
            world.starts[jax.random.randint(key, (), 0, len(world.starts))]
            if len(world.starts) > 1
            else world.starts[0]
        )

    def step(carry, _):
        q, s, age, total, key = carry
        key, action_key, outcome_key, reset_key = jax.random.split(key, 4)
        a = act(action_key, q[s], epsilon)
        k = (world.cumulative[s, a] <= jax.random.uniform(outcome_key)).sum() if world.reward.shape[2] > 1 else 0
        s2, r, done = world.next_state[s, a, k], world.reward[s, a, k], world.terminated[s, a, k]
        q = q.at[s, a].add(alpha * error(q[s], a, r, jnp.where(done, 0.0, world.gamma), q[s2]))
        over = done | (age + 1 >= world.limit)
        return (q, jnp.where(over, reset(reset_key), s2), jnp.where(over, 0, age + 1), total + r, key), None

    def point(carry, _):
        (q, s, age, total, key), _ = jax.lax.scan(step, carry, length=steps_per_point)
        return (q, s, age, 0.0, key), total / steps_per_point

    def run(key):
        key, reset_key = jax.random.split(key)
        return jax.lax.scan(point, (jnp.zeros(world.reward.shape[:2]), reset(reset_key), 0, 0.0, key), length=points)[1]

    return jax.vmap(run)(jax.random.split(jax.random.key(0), seeds))

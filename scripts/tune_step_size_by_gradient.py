"""Tune the step size of TD(0) on the random walk by gradient descent through whole runs."""

import jax
import optax

import jaxrl_tabular as jt

env = jt.envs.random_walk()


def final_error(logit, key):
    agent = jt.TD0(alpha=jax.nn.sigmoid(logit), init=0.5)
    return jt.run(env, agent, key, steps=500, record=["rms_error"], checkpoints=1)["rms_error"][-1]


@jax.jit
@jax.value_and_grad
def mean_error(logit, key):
    return jax.vmap(final_error, (None, 0))(logit, jax.random.split(key, 256)).mean()


optimizer, logit = optax.adam(optax.linear_schedule(0.3, 0.01, 60)), jax.numpy.zeros(())
state = optimizer.init(logit)
for step in range(61):
    error, gradient = mean_error(logit, jax.random.key(step))
    if step % 10 == 0:
        print(f"step {step:2}: alpha {jax.nn.sigmoid(logit):.3f}, RMS error {error:.4f}")
    change, state = optimizer.update(gradient, state)
    logit = optax.apply_updates(logit, change)

grid = {"alpha": [0.02, 0.04, 0.06, 0.08, 0.1, 0.15, 0.2]}
runs = jt.sweep(env, jt.TD0(init=0.5), grid=grid, seeds=10_000, steps=500, record=["rms_error"], checkpoints=1)
print("On a grid:", runs["rms_error"].sel(checkpoint=500).mean("seed").to_series(), sep="\n")

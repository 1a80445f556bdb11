"""One seed's ten-armed testbed: the rewards of each arm scatter about its hidden mean."""

import jax
import numpy as np
from matplotlib.figure import Figure

import jaxrl_tabular as jt


def draw(figure: Figure) -> None:
    env, keys = jt.envs.bandit(), jax.random.split(jax.random.key(1), 2000)
    arms = env.reset(jax.random.key(0))
    rewards = [jax.vmap(env.step, (0, None, None))(keys, arms, arm).reward for arm in range(10)]
    ax = figure.subplots()
    ax.violinplot(np.transpose(rewards), positions=range(10), showextrema=False)
    ax.plot(arms.means, "k_", markersize=22, label="exact mean")
    ax.set(xticks=range(10), xlabel="Action", ylabel="Reward")
    ax.legend()

"""A rule of your own against Q-learning and the exact solution, over 1,000 seeds."""

import jax.numpy as jnp

import jaxrl_tabular as jt


class Cautious(jt.Control):
    """Q-learning that expects the worst next action with probability `caution` (Gaskett, 2003)."""

    alpha: float = 0.5
    caution: float = 0.1

    def update(self, q, t, last, rng):
        best = jnp.where(t.next_mask, q[t.next_state], -jnp.inf).max()
        worst = jnp.where(t.next_mask, q[t.next_state], jnp.inf).min()
        target = t.reward + t.discount * (best + self.caution * (worst - best))
        return rng, q.at[t.state, t.action].add(self.alpha * (target - q[t.state, t.action]))


env = jt.envs.cliff_walking(time_limit=1000)
jt.testing.check_agent(Cautious())
print(jt.explain(env, Cautious()))

agents = {"cautious": Cautious(), "Q-learning": jt.QLearning(alpha=0.5)}
runs = jt.sweep(env, agents, grid={"caution": [0.01, 0.05]}, seeds=1000, episodes=500)
best = jt.dp.expected_return(env, jt.dp.best_epsilon_soft(env, 0.1).policy)
jt.plot.curves(runs, exact={"best ε-soft policy": best}).figure.savefig("own_rule.png")
print(runs["episode_return"].sel(episode=slice(401, None)).mean(["seed", "episode"]).to_pandas())

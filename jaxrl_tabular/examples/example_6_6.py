"""On the cliff, Q-learning learns the edge and falls off it while exploring; Sarsa takes the safer way."""

from matplotlib.figure import Figure

import jaxrl_tabular as jt


def draw(figure: Figure) -> None:
    env = jt.envs.cliff_walking()
    agents = {"Sarsa": jt.Sarsa(alpha=0.5), "Q-learning": jt.QLearning(alpha=0.5)}
    runs = jt.sweep(env, agents, seeds=10_000, episodes=500, record=["q"], per_seed=False)
    exact = {
        "the best ε-soft policy": jt.dp.expected_return(env, jt.dp.best_epsilon_soft(env, 0.1).policy),
        "ε-greedy in the optimal values": jt.dp.expected_return(
            env, jt.dp.epsilon_greedy(env, jt.dp.solve(env).q, 0.1)
        ),
    }
    figure.set_size_inches(12, 4.8)
    axes = figure.subplot_mosaic([["curves", "Sarsa"], ["curves", "Q-learning"]])
    jt.plot.curves(runs, exact=exact, ax=axes["curves"]).set_ylim(-100, -10)
    for name in agents:
        greedy = jt.dp.greedy(env, runs["q"].sel(agent=name).values)
        jt.plot.policy(env, greedy, ax=axes[name]).set_title(f"{name}: greedy in the mean table")

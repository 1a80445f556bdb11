"""Learn a better policy from half of a log, and estimate its worth from the other half. A study to copy."""

import numpy as np

import jaxrl_tabular as jt

# A stand-in for your own log: someone walks by the cliff, at random three times in ten.
GAMMA = 0.95
env = jt.envs.cliff_walking(gamma=GAMMA)
behaviour = jt.dp.best_epsilon_soft(env, 0.3).policy
rows = jt.offline.sample(env, behaviour, episodes=4000).to_frame()  # or pandas.read_parquet("log.parquet")
rows["behaviour_probability"] = behaviour[rows["state"], rows["action"]]

training, held_out = (jt.read_episodes(half) for _, half in rows.groupby(rows["episode"] % 2))
q = jt.offline.batch_q_learning(training, gamma=GAMMA)
greedy = q.dropna(how="all").idxmax(axis=1)

# Importance sampling can judge only a policy near the one that was followed, so move towards greedy by degrees.
proposal = behaviour.copy()
proposal[greedy.index] = np.eye(env.num_actions)[greedy]
print("greedy share  estimate       95% interval  effective episodes    exact")
for share in (0, 0.1, 0.25, 0.5):
    target = (1 - share) * behaviour + share * proposal
    value, low, high, effective, _ = jt.offline.importance_sampling(held_out, target, gamma=GAMMA)
    exact = env.start @ jt.dp.evaluate(env, target).v
    print(f"{share:12.2f}  {value:8.2f}  {low:7.2f} to {high:6.2f}  {effective:18.0f}  {exact:7.2f}")

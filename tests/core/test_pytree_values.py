"""Envs and agents as values: round trips, the names of leaves, and equality."""

import copy
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_tabular as jt
from tests.problems import loop


def named(*names):
    return loop(state_names=names[:1], action_names=names[1:])


MAKERS = [
    jt.QLearning,
    jt.Sarsa,
    lambda: jt.QLearning(alpha=0.2),
    lambda: jt.QLearning(alpha=jt.schedules.Linear(over=3)),
    lambda: jt.QLearning(alpha=jt.schedules.Linear(over=3, by="episode")),
    lambda: jt.QLearning(init=np.eye(2)),
    lambda: jt.QLearning(init=np.eye(2)[::-1]),
    lambda: jt.TD0(policy=[0, 1]),
    jt.envs.cliff_walking,
    lambda: jt.envs.cliff_walking(slip=0.1),
    lambda: jt.envs.cliff_walking().starting_at(0),
    lambda: jt.envs.cliff_walking().replace(time_limit=9),
    jt.envs.garnet,
    jt.envs.bandit,
    loop,
    lambda: loop(gamma=1 - 1e-12),
    lambda: named("home", "stay"),
    lambda: named("away", "stay"),
]


def test_equal_exactly_when_made_alike():
    first, second = ([make() for make in MAKERS] for _ in range(2))
    np.testing.assert_array_equal([[x == y for x in first] for y in second], np.eye(len(MAKERS), dtype=bool))
    assert len({*first, *second}) == len(MAKERS)


@pytest.mark.parametrize("make", MAKERS)
def test_a_round_trip_loses_nothing(make):
    tree = make()
    hash(tree)
    for back in (jax.tree.map(lambda x: x, tree), pickle.loads(pickle.dumps(tree)), copy.deepcopy(tree)):
        assert back == tree
        assert hash(back) == hash(tree)
        assert back.settings().keys() == tree.settings().keys()


@pytest.mark.parametrize("trip", [lambda env: jax.tree.map(jnp.asarray, env), jax.device_put, jax.jit(lambda env: env)])
def test_names_layout_and_builder_survive_a_trip_to_the_device(trip):
    assert [trip(named(state, "stay")).state_names for state in ("home", "away")] == [("home",), ("away",)]
    cliff = jt.envs.cliff_walking()
    assert trip(cliff).layout == cliff.layout
    assert trip(cliff).replace(slip=0.1) == jt.envs.cliff_walking(slip=0.1)


def test_an_env_never_comes_back_with_a_builder_that_would_build_another():
    through = jax.jit(lambda env: env)
    first, second = (through(jt.envs.gridworld("S.G", goal_reward=reward)) for reward in (1, 2))
    halved = jax.tree.map(lambda x: x / 2 if x.dtype == np.float32 else x, first)
    assert first.settings()["goal_reward"] == 1
    assert second.settings().get("goal_reward", 2) == 2
    with pytest.raises(ValueError, match="Unknown MDP setting 'slip'"):
        halved.replace(slip=0.1)


def test_envs_that_were_built_with_other_numbers_can_be_stacked():
    envs = [jt.envs.gridworld("SG", goal_reward=reward, step_reward=0) for reward in (1, 2)]
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *envs)
    assert jax.vmap(lambda env: env.step(jax.random.key(0), 0, 1).reward)(stacked).tolist() == [1, 2]


def test_leaves_are_named_by_their_fields():
    agent = jt.Sarsa(alpha=0.5, policy=jt.policies.Softmax(2.0))
    leaves = {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(agent)}
    assert leaves == {".init": 0, ".policy.temperature": 2, ".alpha": 0.5}


def test_large_problems_with_equal_chances_keep_their_own_rewards():
    envs = [jt.MDP([[[(1.0, 0, reward, True)]] * 2**15]) for reward in (1.0, 2.0)]
    assert [env.for_sampling().step(jax.random.key(0), 0, 0).reward for env in envs] == [1, 2]

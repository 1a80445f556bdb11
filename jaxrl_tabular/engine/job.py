"""One run: its state, and the moves that take it forward. `loops` puts the moves in order."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_tabular import schedules
from jaxrl_tabular.agents.agent import Agent, Spec
from jaxrl_tabular.core.precision import Count
from jaxrl_tabular.core.pytree import Pytree, field
from jaxrl_tabular.core.random import Rng
from jaxrl_tabular.core.transition import Transition
from jaxrl_tabular.engine.curves import Curves, span_of
from jaxrl_tabular.engine.plan import SAFETY_CAP, Plan
from jaxrl_tabular.envs.env import Env
from jaxrl_tabular.schedules import Clock

MANY = np.int32(2**31 - 1)


class Seed(NamedTuple):
    """A run's generators.

    Attributes:
        experience: for the env and for the choice of actions.
        private: for the agent's updates, so that their draws do not disturb the episodes.
    """

    experience: Rng
    private: Rng

    @classmethod
    def of(cls, generator: Callable[[Any, int], Rng], source: Any) -> "Seed":
        return cls(*(generator(source, stream) for stream in range(len(cls._fields))))

    @classmethod
    def from_words(cls, words: Array) -> "Seed":
        return cls(Rng(*words[:4]), Rng(*words[4:]))


class Time(NamedTuple):
    """A run's counters.

    Attributes:
        age: the steps taken in this episode; 0 between episodes. With no limit to meet, it stops at 1.
        left: the episodes or steps until the curves get their next point.
    """

    clock: Clock
    age: Array
    left: Array


class Run(NamedTuple):
    """All that changes during a run.

    Attributes:
        learner: the agent's state.
        experience, private: the generators, as in `Seed`.
    """

    learner: Any
    experience: Rng
    private: Rng
    state: Any
    action: Array
    terminated: Array
    time: Time
    truncations: Count
    curves: Curves


class Shapes(NamedTuple):
    run: Run
    results: dict[str, Any]


class Job(Pytree):
    """An agent in an env, to a plan. With a seed, that fixes a run."""

    env: Env
    agent: Agent
    plan: Plan = field(static=True)

    @classmethod
    def checked(cls, env: Any, agent: Any, plan: Plan) -> "Job":
        if not isinstance(env, Env):
            raise TypeError(f"env must be a problem such as envs.cliff_walking() or from_gymnasium(...), got {env!r}.")
        if not isinstance(agent, Agent):
            raise TypeError(f"Expected an agent such as QLearning(), got {agent!r}.")
        agent.check(env)
        return cls(env=env, agent=agent, plan=plan)

    def typed(self) -> "Job":
        """With every number in the dtype that it is used in, so that 1 and 1.0 share their compiled code."""

        def cast(leaf: Any) -> Any:
            array = leaf if hasattr(leaf, "dtype") else np.asarray(leaf)
            if jnp.issubdtype(array.dtype, np.floating) and array.dtype.itemsize >= self.plan.dtype.itemsize:
                return array if array.dtype == self.plan.dtype else array.astype(self.plan.dtype)
            return array.astype(np.int32) if array.dtype == np.int64 else array

        return jax.tree.map(cast, self)

    def signature(self) -> Hashable:
        """Equal for jobs that share their compiled code."""
        leaves, structure = jax.tree.flatten(self.typed())
        return structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves)

    def shapes(self) -> Shapes:
        """Found by tracing, which also raises whatever the agent has against this env. Compiles nothing."""
        return _shapes(self.signature())

    @property
    def episode_limit(self) -> int | None:
        """Only a run that counts steps, by an agent that learns at each, can do without one."""
        needs_cap = self.plan.unit == "episode" or self.agent.needs_episodes
        return self.env.time_limit or (SAFETY_CAP if needs_cap else None)

    def start(self, seed: Seed) -> Run:
        max_length = self.episode_limit or self.plan.length
        if self.plan.unit == "step":
            max_length = min(max_length, self.plan.length)
        spec = Spec(self.env.num_states, self.env.num_actions, max_length, self.plan.dtype)
        zero, never = jnp.zeros((), np.int32), Count.of(0)
        clock = Clock(never, never)
        run = Run(
            learner=schedules.resolve(self.agent, clock, spec.dtype).start(spec),
            experience=seed.experience,
            private=seed.private,
            state=self.env.draw_start(seed.experience)[1],
            action=zero,
            terminated=jnp.zeros((), bool),
            time=Time(clock, zero, zero + self.plan.every),
            truncations=never,
            curves=Curves.start(self.plan),
        )
        return jax.tree.map(jnp.asarray, run)

    def between_episodes(self, run: Run) -> Array:
        return run.time.age == 0

    def begin_episode(self, run: Run) -> Run:
        experience, state = self.env.draw_start(run.experience)
        return self._act(run._replace(experience=experience, state=state))

    def elapse(self, run: Run, steps: Any) -> Run:
        """Move the counters on. They must already count a step when `step` takes it."""
        clock, age, left = run.time
        left = left - steps if self.plan.unit == "step" else left
        age = jnp.ones_like(age) if self.episode_limit is None else age + steps
        return run._replace(time=Time(clock._replace(step=clock.step.plus(steps)), age, left))

    def steps_until_due(self, run: Run) -> Array:
        """The steps before a time limit or a point of the curves needs attention."""
        steps = MANY if self.episode_limit is None else self.episode_limit - run.time.age
        return jnp.minimum(steps, run.time.left if self.plan.unit == "step" else MANY)

    def step(self, run: Run) -> Run:
        """Take the chosen action, and let the agent learn from it."""
        before, dtype = run, self.plan.dtype
        experience, (state, reward, terminated) = self.env.draw_step(run.experience, run.state, run.action, dtype)
        curves = run.curves._replace(reward=run.curves.reward.plus(reward))
        run = run._replace(experience=experience, state=state, terminated=terminated, curves=curves)
        if self.agent.acts_before_update:
            run = self._act(run)
        transition = Transition(
            before.state,
            before.action,
            reward,
            jnp.where(terminated, 0, self.env.discount(dtype)),
            state,
            run.action if self.agent.acts_before_update else None,
            self._mask(state),
        )
        private, learner = self._learning(run).update(run.learner, transition, self.episode_over(run), run.private)
        return run._replace(learner=learner, private=private)

    def pending(self, run: Run) -> Any:
        return self.agent.pending(run.learner)

    def drain(self, run: Run) -> Run:
        return run._replace(learner=self._learning(run).drain(run.learner))

    def settle(self, run: Run) -> Run:
        """Choose the next action, unless `step` did.

        Either way one is drawn even after an episode's last step, so both kinds of agent use the same draws.
        """
        return run if self.agent.acts_before_update else self._act(run)

    def episode_over(self, run: Run) -> Array:
        return run.terminated if self.episode_limit is None else run.terminated | (run.time.age >= self.episode_limit)

    def end_episode(self, run: Run) -> Run:
        clock, _, left = run.time
        left = left - 1 if self.plan.unit == "episode" else left
        time = Time(clock._replace(episode=clock.episode.plus(1)), jnp.zeros((), np.int32), left)
        return run._replace(
            time=time, terminated=jnp.zeros((), bool), truncations=run.truncations.plus(~run.terminated)
        )

    def point_due(self, run: Run) -> Array:
        return run.time.left == 0

    def close_point(self, run: Run) -> Run:
        curves = run.curves.close_point(self.plan, run.time.clock)
        return run._replace(curves=curves, time=run.time._replace(left=span_of(self.plan, curves.point)))

    def finished(self, run: Run) -> Array:
        return run.curves.point == self.plan.points

    def progress(self, run: Run) -> Array:
        """The share of the run that is done."""
        return getattr(run.time.clock, self.plan.unit).to_float(np.float32) / float(self.plan.length)

    def results(self, run: Run) -> dict[str, Any]:
        tables = self.agent.tables(run.learner)
        for name in self.plan.record:
            if name not in tables:
                raise ValueError(f"{type(self.agent).__name__} has no table {name!r} to record, only {list(tables)}.")
        finite = jnp.stack([jnp.isfinite(table).all() for table in tables.values()]).all()
        return {
            **run.curves.points.slots,
            **{name: table for name, table in tables.items() if name in self.plan.record},
            "truncated_episodes": run.truncations,
            "diverged": ~finite,
        }

    def _act(self, run: Run) -> Run:
        agent = schedules.resolve(self.agent, run.time.clock, self.plan.dtype)
        experience, action = agent.act(run.learner, run.state, self._mask(run.state), run.experience)
        return run._replace(experience=experience, action=action.astype(np.int32))

    def _mask(self, state: Array) -> Array:
        mask = self.env.action_mask(state)
        return jnp.ones(self.env.num_actions, bool) if mask is None else mask

    def _learning(self, run: Run) -> Agent:
        """The agent with its schedules as they were when the latest step began."""
        clock = run.time.clock
        return schedules.resolve(self.agent, clock._replace(step=clock.step.minus(Count.of(1))), self.plan.dtype)


@functools.lru_cache(256)
def _shapes(signature: Any) -> Shapes:
    def ends(job: Job, key: Array) -> Shapes:
        run = job.start(Seed.of(Rng.from_key, key))
        return Shapes(run, job.results(run))

    structure, leaves = signature
    job = jax.tree.unflatten(structure, [jax.ShapeDtypeStruct(*leaf) for leaf in leaves])
    return jax.eval_shape(ends, job, jax.ShapeDtypeStruct((2,), np.uint32))

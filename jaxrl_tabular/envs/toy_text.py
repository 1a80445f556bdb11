"""Importing Gymnasium's toy-text tasks, and exporting an `MDP` as one."""

import inspect
from typing import Any

from jaxrl_tabular.core import checks
from jaxrl_tabular.envs.gridworlds import cliff_walking
from jaxrl_tabular.envs.layout import Layout
from jaxrl_tabular.envs.mdp import MDP
from jaxrl_tabular.envs.recipes import Recipe


def from_gymnasium(env_or_id: Any, *, gamma: float = 1.0, **options: Any) -> MDP:
    """A Gymnasium task that has a transition table `P`, with its start distribution and time limit.

    Args:
        env_or_id: an id such as `"Taxi-v4"`, or an instance.
        options: passed to `gymnasium.make` with an id, such as `is_slippery=False` or `max_episode_steps=50`.
            A grid can then vary any option of the task.

    >>> from_gymnasium("FrozenLake-v1", gamma=0.99)
    MDP(num_states=16, num_actions=4, gamma=0.99, time_limit=100)
    """
    gymnasium = import_gymnasium()
    env = env_or_id
    if isinstance(env_or_id, str):
        if env_or_id not in gymnasium.registry:
            raise ValueError(checks.unknown("Gymnasium task", env_or_id, toy_text_ids()))
        try:
            env = gymnasium.make(env_or_id, **options)
        except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
            raise ValueError(f"{env_or_id} cannot be loaded ({error}). {_choices()}") from error
        except KeyError as error:
            raise ValueError(f"{env_or_id} does not know {error}, in the options {options}.") from error
    elif not isinstance(env, gymnasium.Env):
        raise TypeError(f"Expected a Gymnasium id or a single Gymnasium env, got {env!r}.")
    elif options:
        raise TypeError(f"{', '.join(options)} can be set with an id, not on an env that is already made.")

    task = env.unwrapped
    if isinstance(exported := getattr(task, "mdp", None), MDP):
        limits = filter(None, (exported.time_limit, _time_limit(env)))
        return exported.replace(gamma=gamma, time_limit=min(limits, default=None))
    name = task.spec.id if task.spec else type(task).__name__
    if not hasattr(task, "P"):
        raise ValueError(f"{name} has no transition table (env.unwrapped.P). {_choices()}")
    if not hasattr(task, "initial_state_distrib"):
        raise ValueError(f"{name} has no initial_state_distrib. Use MDP(env.unwrapped.P, start=...).")
    if getattr(task, "fickle_passenger", False):
        raise ValueError("Taxi's transition table leaves out the fickle passenger. Set fickle_passenger=False.")
    mdp = MDP(task.P, start=task.initial_state_distrib, gamma=gamma, time_limit=_time_limit(env), layout=_layout(task))
    if not isinstance(env_or_id, str):
        return mdp
    parameters = inspect.signature(type(task)).parameters.values()
    offered = {x.name: x.default for x in parameters if x.default is not x.empty} | task.spec.kwargs
    if offered.get("map_name", "") is None:
        # FrozenLake has drawn a map at random, and every variant must keep that one.
        options = options | {"desc": [b"".join(row).decode() for row in task.desc]}
    offered = {name: x for name, x in offered.items() if name not in ("render_mode", *mdp.settings())}
    return mdp._with(_recipe=Recipe(from_gymnasium, {"env_or_id": env_or_id, "gamma": gamma, **options}, offered, {}))


def to_gymnasium(mdp: MDP) -> Any:
    """An `MDP` as a Gymnasium env with `Discrete` spaces, for agents from other libraries.

    It truncates at the time limit. `info["action_mask"]` flags the actions allowed, and any other acts as the first
    of them, so that it can gain nothing.
    """
    if not isinstance(mdp, MDP):
        raise TypeError(f"to_gymnasium needs an MDP with a transition table, got {type(mdp).__name__}.")
    import_gymnasium()
    from jaxrl_tabular.envs.exported import TabularEnv

    return TabularEnv(mdp)


def toy_text_ids() -> list[str]:
    """The registered toy-text tasks that have a transition table."""
    specs = import_gymnasium().registry.values()
    return [spec.id for spec in specs if "toy_text" in str(spec.entry_point) and "Blackjack" not in spec.id]


def import_gymnasium() -> Any:
    try:
        import gymnasium
    except ImportError as error:
        raise ImportError("Gymnasium tasks need Gymnasium: pip install gymnasium") from error
    return gymnasium


def _layout(task: Any) -> Layout | None:
    kind = type(task).__name__
    if kind == "FrozenLakeEnv":
        return Layout.map([b"".join(row).decode().replace("F", " ") for row in task.desc], ("←", "↓", "→", "↑"))
    if kind == "TaxiEnv":
        return Layout.line("state", range(len(task.P)), ("south", "north", "east", "west", "pick up", "drop off"))
    return cliff_walking().layout if kind == "CliffWalkingEnv" else None


def _choices() -> str:
    return f"These tasks have a transition table: {', '.join(toy_text_ids())}."


def _time_limit(env: Any) -> int | None:
    """The tightest limit among the wrappers. Any wrapper that might make `P` untrue is refused."""
    wrappers = import_gymnasium().wrappers
    passive = (
        wrappers.OrderEnforcing,
        wrappers.PassiveEnvChecker,
        wrappers.RecordEpisodeStatistics,
        wrappers.RecordVideo,
        wrappers.RenderCollection,
        wrappers.HumanRendering,
    )
    limits = []
    while env is not env.unwrapped:
        if isinstance(env, wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        elif not isinstance(env, passive):
            raise ValueError(f"The transition table does not show what {type(env).__name__} does. Remove that wrapper.")
        env = env.env
    return min(limits, default=None)

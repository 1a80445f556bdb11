"""The checks that our own agents, policies and envs pass, to run on yours. Each raises `AssertionError`."""

from jaxrl_tabular.testing.agents import check_agent, check_policy
from jaxrl_tabular.testing.compiled import check_cuda, check_speed
from jaxrl_tabular.testing.envs import check_env
from jaxrl_tabular.testing.trial import tangle

__all__ = ["check_agent", "check_cuda", "check_env", "check_policy", "check_speed", "tangle"]

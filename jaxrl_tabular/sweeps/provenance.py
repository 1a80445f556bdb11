"""What a result says of how it was made."""

from typing import Any

import jax

from jaxrl_tabular.engine.plan import Plan, default_device
from jaxrl_tabular.version import __version__


def provenance(env: Any, agents: Any, plan: Plan) -> dict[str, Any]:
    return {
        "env": repr(env),
        "agents": repr(agents),
        "strategy": plan.strategy,
        "backend": default_device().platform,
        "jax_version": jax.__version__,
        "jaxrl_tabular_version": __version__,
    }

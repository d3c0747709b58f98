"""Who plays Onze, and how well."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onze_agents.evaluation.exploitability import exploitability as exploitability
    from onze_agents.evaluation.matches import evaluate as evaluate
    from onze_agents.policies.loading import load as load
    from onze_agents.search.beliefs import sample_worlds as sample_worlds
    from onze_agents.solver import solve as solve

# Imported on first use, so an environment that wants one baseline does not pay for the rest.
# No submodule of this package may share one of these names: importing it would hide the function.
_HOMES = {
    "evaluate": "onze_agents.evaluation.matches",
    "exploitability": "onze_agents.evaluation.exploitability",
    "load": "onze_agents.policies.loading",
    "solve": "onze_agents.solver",
    "sample_worlds": "onze_agents.search.beliefs",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__

"""`ppo`: the trained networks that come with Onze."""

import dataclasses
from pathlib import Path
from typing import Any

from onze.core.errors import OnzeError
from onze.core.options import Options
from onze_agents.policies.network import NetworkPolicy
from onze_agents.storage.checkpoint import SUFFIX, read_checkpoint

FOLDER = Path(__file__).with_name("weights")
GAMES: dict[str, dict[str, Any]] = {
    "match-2": {},
    "match-3": {"num_players": 3},
    "match-4": {"num_players": 4},
    "round-2": {"episode": "round"},
}


def shipped_policy(**options: Any) -> NetworkPolicy:
    wanted = Options.parse(options)
    for name, game in GAMES.items():
        made_for = Options.parse(game)
        if made_for.episode == "round":  # where the target score plays no part
            made_for = dataclasses.replace(made_for, target_score=wanted.target_score)
        if made_for == wanted:
            policy = NetworkPolicy.from_checkpoint(read_checkpoint(FOLDER / f"{name}{SUFFIX}"))
            policy.options = wanted.as_dict()
            return policy
    standard = Options.parse({"num_players": wanted.num_players}).as_dict()
    changed = [f"{name}={v!r}" for name, v in wanted.as_dict().items() if v != standard[name]]
    raise OnzeError(
        f"no 'ppo' agent comes for {wanted.num_players} players with {', '.join(changed)}: there "
        "is one for the standard match of 2, 3 or 4 players, and one for the two-player round. "
        "Use 'counter' or 'ismcts', or train your own with `onze train`"
    )

"""`ppo` and `master`: the trained networks that come with Onze."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from onze.core.errors import OnzeError
from onze.core.options import GameOptions, Options, as_keywords, differing_options
from onze_agents.policies.network import NetworkPolicy
from onze_agents.storage.checkpoint import SUFFIX, read_checkpoint

FOLDER = Path(__file__).with_name("weights")
# Standard games, by their episode and number of players.
GAMES = "match-2", "match-3", "match-4", "round-2"
MASTER_GAMES = *GAMES, "round-3", "round-4"


def shipped_policy(transfer: bool = False, **options: Unpack[GameOptions]) -> NetworkPolicy:
    """`ppo`: the agent that was trained on this game or, with `transfer`, on the nearest one."""
    wanted = Options.parse(options)
    game, changed = _nearest_game(wanted, GAMES)
    if changed and not transfer:
        raise OnzeError(
            f"no 'ppo' agent comes for {wanted.num_players} players with {changed}: there is one "
            "for the standard match of 2, 3 or 4 players, and one for the two-player round. Use "
            "'ppo?transfer=true' for the nearest of them, or train your own with `onze train`"
        )
    return _read(game, wanted, transfer)


def master_policy(transfer: bool = False, **options: Unpack[GameOptions]) -> NetworkPolicy:
    """`master`: the strongest network for this game. `transfer` is as for `ppo`.

    With two players it learned the solution. With more it is trained by self-play, and not solved.
    """
    wanted = Options.parse(options)
    game, changed = _nearest_game(wanted, MASTER_GAMES)
    if changed and not transfer:
        own = "use 'perfect', or make your own with `onze distil`"
        raise OnzeError(
            f"no 'master' agent comes for {changed}: there is one for the standard round and "
            "match of 2, 3 or 4 players. Use 'master?transfer=true' for the nearest, "
            f"{own if wanted.num_players == 2 else 'or train your own with `onze train`'}"
        )
    return _read(f"master-{game}", wanted, transfer)


def has_master(options: Options) -> bool:
    _, changed = _nearest_game(options, MASTER_GAMES)
    return not changed


def _nearest_game(wanted: Options, games: Sequence[str]) -> tuple[str, str]:
    """Its name, and the wanted options that differ from it, as text."""
    episode = wanted.episode if f"{wanted.episode}-{wanted.num_players}" in games else "match"
    made_for = Options.parse({"episode": episode, "num_players": wanted.num_players})
    if episode == "round":  # where the target score plays no part
        made_for = dataclasses.replace(made_for, target_score=wanted.target_score)
    changed = as_keywords(differing_options(wanted.as_dict(), made_for))
    return f"{episode}-{wanted.num_players}", changed


def _read(name: str, wanted: Options, transfer: bool) -> NetworkPolicy:
    policy = NetworkPolicy.from_checkpoint(read_checkpoint(FOLDER / f"{name}{SUFFIX}"))
    if transfer:
        policy.trained_on, policy.options = policy.options, {}
    else:
        policy.options = wanted.as_dict()
    return policy

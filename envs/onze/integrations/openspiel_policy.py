"""OpenSpiel's policies and agents as Onze's policies."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from onze.core.errors import OnzeError, require
from onze.core.observations import (
    ObservationKind,
    observation_layout,
    observation_size,
)
from onze.core.options import Options
from onze.core.policy import Policy, checked_rows
from onze.core.user_input import is_list
from onze.core.words import move_words, player_names
from onze.core.worlds import any_worlds, first_player
from onze.engine.history import EARLIER_ROUNDS
from onze.engine.state import VALUES, Floats, Masks
from onze.integrations.openspiel_state import in_words

if TYPE_CHECKING:
    import pyspiel
else:
    pyspiel = require("pyspiel", "openspiel")


def as_policy(players: Any, game: Any = None, use_observation: bool | None = None) -> Policy:
    """Wrap an OpenSpiel policy, or its trained agents, as an `onze.Policy`.

    The wrapped policy gets a state that is made from one seat's observation, and so cannot peek.
    That state gives the mover's legal actions, and its information state and observation as
    strings and tensors. It refuses all else, such as `history` and `child`. The weights that
    the policy gives to the legal actions are scaled to a sum of 1.

    Args:
        players: A policy for all seats, such as `solver.average_policy()`. Or a list or dict with
            an agent (an `rl_agent.AbstractAgent`) or a policy for each seat. An NFSP agent plays
            its average policy.
        game: The game from `pyspiel.load_game("onze", ...)`, or the `rl_environment.Environment`
            that the agents were trained in. It may be left out if the policy has a `game`.
        use_observation: Whether the agents read the observation tensor, and not the information
            state. That environment tells, so it is needed only for agents without it.

    Returns:
        A policy with the game's options. It reads "history" in a round. In a match it reads
        "match_history", and so has information-state strings for the first eight rounds only.

    Example:
        >>> import pyspiel
        >>> from open_spiel.python.policy import UniformRandomPolicy
        >>> import onze.openspiel
        >>> game = pyspiel.load_game("onze(episode=round)")
        >>> policy = onze.openspiel.as_policy(UniformRandomPolicy(game))
        >>> policy.observation, policy.options["episode"]
        ('history', 'round')
    """
    if hasattr(game, "use_observation"):  # an environment
        if use_observation is None:
            use_observation = game.use_observation
        game = game.game
    game = _onze_game(getattr(players, "game", None) if game is None else game)
    by_seat = _by_seat(players, game.num_players())
    policies = [
        _seat_policy(player, seat, game, use_observation) for seat, player in enumerate(by_seat)
    ]
    return OpenSpielPolicy(game, policies)


class OpenSpielPolicy:
    """What `as_policy` returns."""

    def __init__(self, game: Any, policies: Sequence[Any]) -> None:
        self.options = game.options.as_dict()
        is_round = game.options.episode == "round"
        self.observation: ObservationKind = "history" if is_round else "match_history"
        self._game = game
        self._policies = policies
        self._layout = observation_layout(self.observation, **self.options)

    def __call__(self, observations: NDArray[np.float32], masks: Masks) -> Floats:
        size = observation_size(self.observation, self._game.options)
        observations, masks = checked_rows(observations, masks, size)
        probabilities = np.zeros(masks.shape)
        # OpenSpiel answers one state at a time, so ask once for each.
        first_rows: dict[bytes, int] = {}
        for row, (observation, mask) in enumerate(zip(observations, masks, strict=True)):
            first = first_rows.setdefault(observation.tobytes() + mask.tobytes(), row)
            if first != row:
                probabilities[row] = probabilities[first]
                continue
            state = _SeenState(self._game, self._layout, observation, mask)
            answer = self._policies[state.current_player()].action_probabilities(state)
            probabilities[row] = _scaled_to_legal(answer, mask)
        return probabilities


def _scaled_to_legal(answer: Mapping[int, float], mask: Masks) -> Floats:
    """Some policies, such as Deep CFR's, leave part of their weight on illegal actions."""
    if not answer:
        raise OnzeError("the OpenSpiel policy lacks a state; was it made for this game?")
    legal = np.flatnonzero(mask).tolist()
    weights = np.zeros(len(mask))
    weights[legal] = [answer.get(action, 0.0) for action in legal]
    if not (0 < weights.sum() < np.inf and (weights >= 0).all()):
        raise OnzeError(
            f"the OpenSpiel policy gives the legal actions {legal} the weights "
            f"{weights[legal].tolist()}; they must be finite, not negative and not all 0"
        )
    weights /= weights.sum()
    return weights


class _SeenState(pyspiel.State):
    """A decision with nothing in it but what the mover has seen."""

    def __init__(
        self, game: Any, layout: dict[str, slice], observation: Floats, mask: Masks
    ) -> None:
        super().__init__(game)
        self._options: Options = game.options
        self._legal = np.flatnonzero(mask).tolist()
        size = layout["draws"].stop
        self._history = observation[:size]
        if self._options.episode == "round":  # seat 0 starts it
            self._seat: int = -int(first_player(observation)) % self._options.num_players
            self._rounds_played = 0
        else:
            self._seat = int(observation[layout["seat"]].argmax())
            self._rounds_played = round(observation[layout["rounds_played"]].item() * VALUES)
        self._rounds = observation[: len(observation) // size * size].reshape(-1, size)

    def current_player(self) -> int:
        return self._seat

    def is_terminal(self) -> bool:
        return False

    def _legal_actions(self, player: int) -> list[int]:
        return list(self._legal)

    def _action_to_string(self, player: int, action: int) -> str:
        return move_words(action, player, player_names(self._options.num_players))

    # The game's observers call the next two, as they do on a whole state.

    def _observation(self, seat: int, kind: str) -> Floats:
        if seat != self._seat:
            self._refuse()
        if kind == "features":
            return any_worlds(self._history[None], self._options).observe_one(kind, 0, 0)[0]
        return self._history

    def _recollection(self, seat: int) -> str:
        if seat != self._seat:
            self._refuse()
        if self._rounds_played > EARLIER_ROUNDS:
            raise OnzeError(
                "the policy reads information-state strings, which tell every round of a match, "
                f"and an observation holds only {EARLIER_ROUNDS + 1}; use a lower target_score"
            )
        oldest_first = self._rounds[self._rounds_played :: -1]
        return "\n".join(in_words(history, "history") for history in oldest_first)

    def _refuse(self, *_: Any) -> NoReturn:
        raise OnzeError(
            "the OpenSpiel policy asked for more than its seat may see; it may read only its own "
            "legal actions, information state and observation"
        )

    history = history_str = full_history = move_number = serialize = __str__ = _refuse
    clone = child = _apply_action = returns = resample_from_infostate = _refuse


class _AgentPolicy:
    """OpenSpiel's own adapter for agents, with NFSP held to its average policy."""

    def __init__(self, agent: Any, seat: int, game: Any, use_observation: bool) -> None:
        from open_spiel.python.rl_agent_policy import RLAgentPolicy

        self._agent = agent
        self._policy = RLAgentPolicy(game, agent, seat, use_observation)

    def action_probabilities(self, state: _SeenState) -> Any:
        agent, mode = self._agent, contextlib.nullcontext()
        if hasattr(agent, "temp_mode_as"):  # between episodes it picks one of two modes at random
            mode = agent.temp_mode_as(type(agent.mode).AVERAGE_POLICY)
        with mode:
            return self._policy.action_probabilities(state)


def _onze_game(game: Any) -> Any:
    if not isinstance(game, pyspiel.Game):
        raise OnzeError(
            "give the game too: as_policy(players, game), with the game from pyspiel.load_game or "
            f"the agents' rl_environment.Environment, not {game!r:.80}"
        )
    name, params = game.get_type().short_name, game.get_parameters()
    if name == "cached_tree":
        params = params["game"]
        name = params.pop("name")
    if name != "onze":
        raise OnzeError(f"the game must be 'onze', not {name!r}")
    return pyspiel.load_game("onze", params)


def _by_seat(players: Any, count: int) -> list[Any]:
    if hasattr(players, "action_probabilities"):
        return [players] * count
    if is_list(players):
        players = dict(enumerate(players))
    if not isinstance(players, Mapping) or set(players) != set(range(count)):
        raise OnzeError(
            f"players must be one OpenSpiel policy, or a list of {count} agents or policies with "
            f"one for each seat, not {players!r:.80}"
        )
    return [players[seat] for seat in range(count)]


def _seat_policy(player: Any, seat: int, game: Any, use_observation: bool | None) -> Any:
    from open_spiel.python.rl_agent import AbstractAgent

    if hasattr(player, "action_probabilities"):
        own_game = getattr(player, "game", game)
        if _onze_game(own_game).options != game.options:
            raise OnzeError(f"the policy for seat {seat} was made for another game, {own_game}")
        seats = np.ravel(getattr(player, "player_ids", seat)).tolist()  # PSRO's is one number
        policy = player
    elif isinstance(player, AbstractAgent):
        if use_observation is None:
            raise OnzeError(
                "an agent does not tell which tensor it reads: give the rl_environment.Environment "
                "that it was trained in, in place of the game, or give use_observation"
            )
        seats = [getattr(player, "player_id", seat)]
        policy = _AgentPolicy(player, seat, game, use_observation)
    else:
        raise OnzeError(f"seat {seat} needs an OpenSpiel policy or agent, not {player!r:.80}")
    if seat not in seats:
        raise OnzeError(f"the player given for seat {seat} plays only the seats {seats}")
    return policy

"""A game's record: what it holds, how a typed one is normalised, and how it is played.

`Game` needs all of this, so it lies below `onze.records`, which has files and data sets.
"""

import functools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, NotRequired, TypedDict, cast

import numpy as np

from onze.core.errors import OnzeError, closest
from onze.core.files import check_version
from onze.core.options import NAMES, GameOptions, Options, joined_games, take_games
from onze.core.user_input import is_list, read_integer
from onze.core.words import joined, move_words, player_names
from onze.engine import kernels
from onze.engine.actions import CARD_OF, WAIT, listed
from onze.engine.replay import cards_and_actions, replay_game
from onze.engine.state import BETWEEN_ROUNDS, CHANCE, NO_ACTION, NO_CARD, OVER, STATE, Ints, States

VERSION = 2  # adds "start". A record without that key is written as version 1.
MAX_ENTRIES = 50_000  # cards or actions: more than the longest match has

_KEYS = ("version", "options", "cards", "actions", "forfeit")
_CLOSE_SPELLING = 0.8


class Start(TypedDict):
    """Where a record begins, if that is not the beginning of the match.

    Attributes:
        scores: Each seat's score before the record's first round.
        first_player: The seat that starts that round.
    """

    scores: list[int]
    first_player: int


class Record(TypedDict):
    """A game as a plain dict, which fixes it without a seed. It holds the hidden cards too.

    Onze keeps any further keys that you add.

    Attributes:
        version: The format's version: 2 if the record has a `start`, and otherwise 1.
        options: Every option of the game.
        cards: Every card taken from the deck, in order: set aside, dealt and drawn.
        actions: Every action, in order.
        forfeit: The illegal action that ended the game, if one did.
        players: A name for each seat, if the record's maker gave names.
        invalid_replies: The moves, counted from 1, that were made at random because a language
            model gave no valid reply.
        start: The scores and the first player, if the record begins within a match.
    """

    version: int
    options: GameOptions
    cards: list[int]
    actions: list[int]
    forfeit: NotRequired[int]
    players: NotRequired[list[str]]
    invalid_replies: NotRequired[list[int]]
    start: NotRequired[Start]


def start_of(record: Record) -> Start | None:
    """A "start" without scores in a version-1 record is a key of the user's own."""
    return record.get("start") if record["version"] >= 2 else None


def normalised_record(record: Any) -> Record:
    """Check a record's form and fill in its defaults. Keys of the user's own are kept."""
    return parse_record(record)[0]


def parse_record(record: Any) -> tuple[Record, Options]:
    if not isinstance(record, Mapping):
        raise OnzeError(f'a record must be a JSON object with "cards", not {record!r:.40}')
    normal = dict(zip(_checked_keys(tuple(record)), record.values(), strict=True))
    for key in ("version", "options", "forfeit", "start"):
        if key in normal and _is_empty_cell(normal[key]):
            del normal[key]
    normal = {"version": 1} | normal
    normal["version"] = read_integer(normal["version"], "the record's format version")
    check_version(normal, "the record", VERSION)
    options = _options(normal.get("options", {}))
    normal["options"] = options.as_dict()
    normal["cards"] = read_entries(normal["cards"], "cards", 'entry {} of "cards"')
    normal["actions"] = read_entries(normal.get("actions", []), "actions", "move {}")
    if "forfeit" in normal:
        normal["forfeit"] = read_integer(normal["forfeit"], '"forfeit"')
    if "start" in normal and (normal["version"] >= 2 or _has_scores(normal["start"])):
        normal["version"], normal["start"] = VERSION, _start(normal["start"], options)
    return cast(Record, normal), options


def is_normalised_like(record: Any, normal: Record) -> bool:
    """Whether a record is normalised, with the same options, start and forfeit as `normal`."""
    try:
        return (
            type(record) is dict
            and record.keys() == normal.keys()
            and record["version"] == normal["version"]
            and record["options"] == normal["options"]
            and record.get("start") == normal.get("start")
            and record.get("forfeit") == normal.get("forfeit")
            and _is_integer_list(record["cards"])
            and _is_integer_list(record["actions"])
        )
    except (ValueError, TypeError):  # an array, or pandas' NA, is neither equal nor unequal
        return False


def without_repeats(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    if len(content) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise OnzeError(f"{key!r:.40} is given twice")
    return content


def _is_empty_cell(value: Any) -> bool:
    """A table of records, such as a pandas frame, has None or NaN where a record lacks a key."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def _has_scores(start: Any) -> bool:
    return isinstance(start, Mapping) and "scores" in _plain_keys(start)


def _plain_keys(keys: Iterable[Any]) -> list[str]:
    return list(without_repeats([(str(key).strip().lower(), None) for key in keys]))


@functools.lru_cache(maxsize=64)  # the records of a file have few sets of keys
def _checked_keys(given: tuple[Any, ...]) -> list[str]:
    """The format's keys in lower case, and the user's own as they were spelt.

    A misplaced key is refused, since ignoring it would replay another game than was meant.
    """
    keys = _plain_keys(given)
    absent = [key for key in _KEYS if key not in keys]
    for key in keys:
        # Beside "options", a "variant" may be a key of the user's own.
        if key in NAMES or (key == "variant" and "options" in absent):
            raise OnzeError(f'{key!r} belongs inside "options"')
        meant = closest("actions" if key == "moves" else key, absent, _CLOSE_SPELLING)
        if meant and key not in _KEYS:
            raise OnzeError(f"unknown key {key!r}; did you mean {meant!r}?")
    if "cards" in absent:
        raise OnzeError('the record has no "cards"')
    return [
        key if key in Record.__annotations__ else str(spelt)
        for key, spelt in zip(keys, given, strict=True)
    ]


def _options(given: Any) -> Options:
    if not isinstance(given, Mapping):
        raise OnzeError(f'"options" must be an object, not {given!r:.40}')
    values = [tuple(value) if isinstance(value, list) else value for value in given.values()]
    try:
        return _read_options(tuple(given), *values)
    except TypeError:  # a value, such as an array, cannot be a key of the cache
        return _read_options.__wrapped__(tuple(given), *values)


@functools.lru_cache(maxsize=64, typed=True)  # and few sets of options
def _read_options(names: tuple[Any, ...], *values: Any) -> Options:
    return Options.read(dict(zip(_plain_keys(names), values, strict=True)))


def _is_integer_list(values: Any) -> bool:
    return type(values) is list and len(values) <= MAX_ENTRIES and set(map(type, values)) <= {int}


def read_entries(values: Any, key: str, entry: str) -> list[int]:
    """The list under `key`. `entry` names one of its entries, with {} for the place."""
    if not is_list(values):
        if np.ndim(values) != 1:
            raise OnzeError(f'"{key}" must be a list of integers, not {values!r:.40}')
        values = np.asarray(values).tolist()
    if len(values) > MAX_ENTRIES:
        raise OnzeError(f'"{key}" has {len(values):,} entries, and the limit is {MAX_ENTRIES:,}')
    if _is_integer_list(listed := list(values)):
        return listed
    return [read_integer(value, entry.format(place)) for place, value in enumerate(values, start=1)]


def _start(given: Any, options: Options) -> Start:
    keys = _plain_keys(given) if isinstance(given, Mapping) else []
    if sorted(keys) != ["first_player", "scores"]:
        raise OnzeError(f'"start" must have "scores" and "first_player", not {given!r:.80}')
    start, players = dict(zip(keys, given.values(), strict=True)), options.num_players
    scores = read_entries(start["scores"], "scores", 'entry {} of "scores"')
    highest = options.target_score - 1 if options.episode == "match" else 0
    if len(scores) != players or not all(0 <= score <= highest for score in scores):
        raise OnzeError(
            f'"scores" must be {players} numbers from 0 to {highest}, not {scores!r:.40}'
        )
    first = read_integer(start["first_player"], '"first_player"', 0, players - 1)
    return {"scores": scores, "first_player": first}


# From a record to the engine's state and back, with the reason when a record cannot be played


class MatchState(NamedTuple):
    games: States  # one game
    earlier_rounds: States  # all of them, in order, as they ended


def next_deck(games: States) -> list[int]:
    """The copies of each value that the next card is drawn from."""
    gathered = games["phase"][0] == BETWEEN_ROUNDS
    return cast(list[int], games["full_deck" if gathered else "deck"][0].tolist())


def not_in_deck(card: int, deck: Sequence[int]) -> OnzeError:
    values = [value for value, copies in enumerate(deck) if copies]
    return OnzeError(f"card {card} is not in the deck, which holds {values}")


def step_array(steps: Sequence[int]) -> Ints:
    """Cards or actions for a kernel. A number too large for it becomes another impossible one."""
    try:
        return np.fromiter(steps, np.int64, len(steps))
    except OverflowError:
        return np.array([step if 0 <= step < WAIT else -1 for step in steps], np.int64)


def set_start(games: States, row: int, start: Start) -> None:
    """Make a game that waits for its first card begin within a match."""
    games["scores"][row, : len(start["scores"])] = start["scores"]
    games["first"][row] = games["turn"][row] = games["mover"][row] = start["first_player"]


def replayed(record: Record, options: Options) -> MatchState:
    """Where a normalised record stops."""
    games = options.new_games(1)
    if start := start_of(record):
        set_start(games, 0, start)
    cards, actions = record["cards"], record["actions"]
    state, dealt, played = play_lists(games, cards, actions, then_random=False)
    actor, legal = kernels.status(games)
    move = f"move {played + 1}"
    if actor == CHANCE and dealt < len(cards):
        reason = not_in_deck(cards[dealt], next_deck(games))
        raise OnzeError(f'before {move}, entry {dealt + 1} of "cards": {reason}')
    if actor in (CHANCE, OVER) and (played < len(actions) or "forfeit" in record):
        cause = "the game is already over" if actor == OVER else '"cards" has run out'
        raise OnzeError(f"{move}: {cause}")
    if played < len(actions):
        objection = _objection(games[0], actions[played], listed(legal))
        raise OnzeError(
            f"{move}: action {actions[played]} is illegal, because {objection}; "
            f"the legal actions are {listed(legal)}"
        )
    if actor == OVER and dealt < len(cards):
        raise OnzeError(f'the game ends at move {played}, before entry {dealt + 1} of "cards"')
    if "forfeit" in record and record["forfeit"] in listed(legal):
        raise OnzeError(f"{move}: action {record['forfeit']} is legal, no forfeit")
    return state


def record_of(state: MatchState, options: Options, forfeit: int | None) -> Record:
    """The record that leads to a position. The rounds themselves hold all that it needs."""
    rounds = joined_games(state.earlier_rounds, state.games)
    cards, actions = cards_and_actions(rounds)
    record: Record = {
        "version": 1,
        "options": cast(GameOptions, options.as_dict()),
        "cards": cards[cards != NO_CARD].tolist(),
        "actions": actions[actions != NO_ACTION].tolist(),
    }
    start = start_of_round(rounds[0])
    if start["first_player"] or any(start["scores"]):
        record["version"], record["start"] = 2, start
    if forfeit is not None:
        record["forfeit"] = forfeit
    return record


def start_of_round(state: Any) -> Start:
    scores = state["scores"] - state["round_winners"] * state["hand"]
    return {"scores": scores[: state["players"]].tolist(), "first_player": int(state["first"])}


def play_lists(
    games: States, cards: Sequence[int], actions: Sequence[int], then_random: bool
) -> tuple[MatchState, int, int]:
    """Play as far as the lists allow. Also return how many cards and actions were used."""
    # A round has at least one action, and gives at least one point.
    most_rounds = min(len(actions), int(games["players"][0]) * int(games["target_score"][0]))
    earlier = np.empty(most_rounds, STATE)
    used = replay_game(games, earlier, step_array(cards), step_array(actions), then_random)
    return MatchState(games, take_games(earlier, slice(games["round"][0]))), *used


def _objection(state: Any, action: int, legal: Sequence[int]) -> str:
    if not 0 <= action < WAIT:
        return f"moves are numbered 0 to {WAIT - 1}"
    seat, names = int(state["mover"]), player_names(state["players"])
    hand = sorted((int(state["hand"][seat]), int(state["drawn"])))
    playable = sorted({int(CARD_OF[other]) for other in legal})
    if CARD_OF[action] in playable:
        reason = "has no such choice"
    elif state["discarded"] != NO_CARD:
        reason = f"must apply the discarded {playable[0]}"
    elif CARD_OF[action] in hand:
        reason = f"holds {joined(hand)} and must play the {playable[0]}"
    else:
        reason = f"holds {joined(hand)}"
    return f"it plays {move_words(action, seat, names)} and {names[seat]} {reason}"

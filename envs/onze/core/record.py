"""A game on record: its options, every card that left the deck, and its actions."""

import difflib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from tqdm import tqdm

from onze.core.errors import OnzeError, whole_number
from onze.core.files import MEGABYTE, check_version, read_text, write_atomically
from onze.core.game import Game, engine_state
from onze.core.game import forfeit as end_in_forfeit
from onze.core.options import NAMES, Options
from onze.core.words import joined, move_words, player_names
from onze.engine import kernels
from onze.engine.actions import CARD_OF, NUM_ACTIONS, WAIT
from onze.engine.state import CHANCE, NO_CARD, OVER

Record: TypeAlias = dict[str, Any]

VERSION = 1
MAX_FILE_SIZE = 256 * MEGABYTE
MAX_ENTRIES = 50_000  # cards or actions: more than the longest match has

_KEYS = ("version", "options", "cards", "actions", "forfeit")
_START_OF_RECORD = re.compile(r"[^\s,\[\]\ufeff]")  # so a JSON list reads like JSON Lines


# Making a record


def record_from_seed(
    options: Options,
    seed: int,
    actions: Iterable[int],
    first_cards: Sequence[int] = (),
    forfeit: int | None = None,
) -> Record:
    """The record of a game that dealt its own cards, up to its next decision or its end."""
    games = options.new_games(1)
    games["seed"] = seed
    cards: list[int] = []

    def deal_until_decision() -> None:
        while kernels.status(games)[0] == CHANCE:
            card = kernels.gather(games)
            cards.append(int(first_cards[len(cards)]) if len(cards) < len(first_cards) else card)
            kernels.deal(games, cards[-1])

    moves = [int(action) for action in actions]
    deal_until_decision()
    for number, action in enumerate(moves, start=1):
        if kernels.play(games, action, False) == kernels.ILLEGAL:
            raise OnzeError(f"move {number}: action {action} is illegal under seed {seed}")
        deal_until_decision()
    record = {"version": VERSION, "options": options.as_dict(), "cards": cards, "actions": moves}
    return record if forfeit is None else record | {"forfeit": int(forfeit)}


# Replaying one


def replay(record: Mapping[str, Any]) -> Game:
    """The game where its record stops."""
    *_, game = positions(record)
    return game


def positions(record: Mapping[str, Any]) -> Iterator[Game]:
    """One game, yielded at its start and again after each card, action and forfeit."""
    record = tidied(record)
    cards, actions = record["cards"], record["actions"]
    game = Game(**record["options"])
    dealt = played = 0
    yield game
    while (actor := game.actor) != OVER:
        if actor == CHANCE and dealt < len(cards):
            _deal(game, cards[dealt], f'before move {played + 1}, entry {dealt + 1} of "cards"')
            dealt += 1
        elif actor != CHANCE and played < len(actions):
            _play(game, actions[played], f"move {played + 1}")
            played += 1
        else:
            break
        yield game
    if played < len(actions) or (actor < 0 and "forfeit" in record):
        reason = "the game is already over" if actor == OVER else '"cards" has run out'
        raise OnzeError(f"move {played + 1}: {reason}")
    if actor == OVER and dealt < len(cards):
        raise OnzeError(f'the game ends at move {played}, before entry {dealt + 1} of "cards"')
    if "forfeit" in record:
        if record["forfeit"] in game.legal_actions():
            raise OnzeError(f"move {played + 1}: action {record['forfeit']} is legal, no forfeit")
        end_in_forfeit(game)
        yield game


def _deal(game: Game, card: int, where: str) -> None:
    try:
        game.apply(card)
    except OnzeError as error:
        raise OnzeError(f"{where}: {error}") from None


def _play(game: Game, action: int, where: str) -> None:
    try:
        game.apply(action)
    except OnzeError:
        raise OnzeError(
            f"{where}: action {action} is illegal, because {_objection(game, action)}; "
            f"the legal actions are {game.legal_actions()}"
        ) from None


def _objection(game: Game, action: int) -> str:
    if not 0 <= action < NUM_ACTIONS or action == WAIT:
        return f"moves are numbered 0 to {WAIT - 1}"
    state, seat = engine_state(game)[0], game.actor
    names = player_names(state["players"])
    hand = sorted((int(state["hand"][seat]), int(state["drawn"])))
    playable = sorted({int(CARD_OF[legal]) for legal in game.legal_actions()})
    if CARD_OF[action] in playable:
        reason = "has no such choice"
    elif state["discarded"] != NO_CARD:
        reason = f"must apply the discarded {playable[0]}"
    elif CARD_OF[action] in hand:
        reason = f"holds {joined(hand)} and must play the {playable[0]}"
    else:
        reason = f"holds {joined(hand)}"
    return f"it plays {move_words(action, seat, names)} and {names[seat]} {reason}"


# A record as a person may type it


def tidied(record: Any) -> Record:
    """Check a record's form and fill in its defaults. Keys of the user's own are kept."""
    if not isinstance(record, Mapping):
        raise OnzeError(f'a record must be an object with "cards", not {record!r:.40}')
    tidy = {"version": VERSION} | _with_plain_keys(record)
    check_version(tidy, "the record", VERSION)
    _refuse_misplaced_keys(tidy)
    if "cards" not in tidy:
        raise OnzeError('the record has no "cards"')
    tidy["options"] = _options(tidy.get("options")).as_dict()
    tidy["cards"] = _integers(tidy["cards"], "cards", 'entry {} of "cards"')
    tidy["actions"] = _integers(tidy.get("actions", []), "actions", "move {}")
    if (forfeit := tidy.pop("forfeit", None)) is not None:
        tidy["forfeit"] = whole_number(forfeit, '"forfeit"')
    return tidy


def _with_plain_keys(content: Mapping[Any, Any]) -> dict[str, Any]:
    return _without_repeats([(str(key).strip().lower(), value) for key, value in content.items()])


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content: dict[str, Any] = {}
    for key, value in pairs:
        if key in content:
            raise OnzeError(f"{key!r:.40} is given twice")
        content[key] = value
    return content


def _refuse_misplaced_keys(record: Record) -> None:
    """Ignoring one of these would replay another game than the one that was meant."""
    absent = [key for key in _KEYS if key not in record]
    for key in record.keys() - _KEYS:
        if key in NAMES:
            raise OnzeError(f'{key!r} belongs inside "options"')
        for meant in difflib.get_close_matches(key, absent, n=1, cutoff=0.8):
            raise OnzeError(f"unknown key {key!r}; did you mean {meant!r}?")
        if key == "moves" and "actions" in absent:
            raise OnzeError("unknown key 'moves'; did you mean 'actions'?")


def _options(given: Any) -> Options:
    if not isinstance(given, Mapping | None):
        raise OnzeError(f'"options" must be an object, not {given!r:.40}')
    return Options.parse(
        {
            name: value.strip().lower() if isinstance(value, str) else value
            for name, value in _with_plain_keys(given or {}).items()
        }
    )


def _integers(values: Any, key: str, entry: str) -> list[int]:
    if not isinstance(values, list | tuple) and np.ndim(values) != 1:
        raise OnzeError(f'"{key}" must be a list of integers, not {values!r:.40}')
    if len(values) > MAX_ENTRIES:
        raise OnzeError(f'"{key}" has {len(values):,} entries, and the limit is {MAX_ENTRIES:,}')
    return [
        value if type(value) is int else whole_number(value, entry.format(place))
        for place, value in enumerate(values, start=1)
    ]


# Files


def write_records(path: str | os.PathLike[str], records: Iterable[Mapping[str, Any]]) -> None:
    """Write JSON Lines, whole or not at all."""
    lines = (json.dumps(dict(record), separators=(",", ":")) + "\n" for record in records)
    write_atomically(Path(path), "".join(lines))


def read_records(path: str | os.PathLike[str]) -> list[Record]:
    """Every record in a file, each checked by replaying it."""
    entries = tqdm(_entries(Path(path)), "checking", unit=" games", delay=3, leave=False)
    return [_checked(*entry) for entry in entries]


def read_record(path: str | os.PathLike[str], number: int = 1) -> tuple[Record, int]:
    """One record, counted from 1, and how many the file has. Only that one is replayed."""
    for count, entry in enumerate(_entries(Path(path)), start=1):
        if count == number:
            wanted = entry
    if not 1 <= number <= count:
        raise OnzeError(f"{path} has no game {number}: its games are numbered 1 to {count}")
    return _checked(*wanted), count


def _checked(content: Any, where: str) -> Record:
    try:
        replay(content)
    except OnzeError as error:
        raise OnzeError(f"{where}: {error}") from None
    return tidied(content)


def _entries(path: Path) -> Iterator[tuple[Any, str]]:
    """Each JSON value in a file, with the line where it starts. There is at least one."""
    text = read_text(path, "the record file", MAX_FILE_SIZE)
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    line, start, end = 1, 0, 0
    while found := _START_OF_RECORD.search(text, end):
        line += text.count("\n", start, found.start())
        start, where = found.start(), f"{path}, line {line}"
        try:
            content, end = decoder.raw_decode(text, start)
        except OnzeError as error:
            raise OnzeError(f"{where}: {error}") from None
        except (ValueError, RecursionError) as error:
            raise OnzeError(f"{where}: the record is cut off or is not JSON: {error}") from None
        if not isinstance(content, dict):
            raise OnzeError(f"{where}: a record must be a JSON object, not {content!r:.40}")
        yield content, where
    if end == 0:
        raise OnzeError(f"the record file {path} holds no game")

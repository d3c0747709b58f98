"""A position as a prompt for a language model. `onze play` tells a person the same rules."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from onze.core.errors import OnzeError
from onze.core.observations import (
    SeenRound,
    cards_in,
    observation_bounds,
    observation_size,
    round_in_history,
)
from onze.core.options import GameOptions, Options
from onze.core.user_input import number_array
from onze.core.words import YOU, card_rule, card_words, counted, joined, move_words, player_names
from onze.core.worlds import possible_worlds
from onze.engine.actions import ITALIA, NUM_ACTIONS
from onze.engine.history import HEADER_LAYOUT, LAST_SIZE
from onze.engine.rules import cards_aside
from onze.engine.state import VALUES, Floats
from onze.rendering.story import Sentence, punctuated, tell_round

OWN_SEAT = 0  # an observation counts the seats from its viewer


def move_prompt(observation: ArrayLike, mask: ArrayLike, **options: Unpack[GameOptions]) -> str:
    """Write the prompt that `TextPolicy` sends for one decision, as plain ASCII text.

    It has the rules under these options and all that the observation holds. It ends with the legal
    moves, one a line, and each of those lines is a valid reply. The mover is "you", the next seat
    is "Player 1", and so on round the table.

    Args:
        observation: The mover's "match_history" observation.
        mask: The 63 flags that mark the legal actions.
        **options: The game's options.

    Example:
        >>> import numpy as np
        >>> import onze
        >>> game = onze.Game.from_record({"cards": [2, 3, 5, 9, 7]})
        >>> mask = np.isin(np.arange(onze.NUM_ACTIONS), game.legal_actions())
        >>> move_prompt(game.observe(0, "match_history"), mask).splitlines()[-2:]
        ['5 on Player 1', '7 (Italia)']
    """
    return prompt_for(observation, mask, Options.parse(options))


def prompt_for(
    observation: ArrayLike, mask: ArrayLike, options: Options, complaint: str | None = None
) -> str:
    """The prompt. A `complaint` says what was wrong with the last reply to it."""
    names = player_names(options.num_players, you=OWN_SEAT)
    paragraphs = [
        f"You are playing Onze, a card game of deduction. The seats, in order: {', '.join(names)}.",
        f"{general_rules(options)} {_fine_print(options)}",
        _card_rules(options),
        "What you have seen so far:",
        *_story(observation, options),
    ]
    if complaint:
        paragraphs.append(f"Your last reply could not be used. {complaint}")
    paragraphs.append(request_for(legal_actions_in(mask), names))
    return "\n\n".join(paragraphs)


def request_for(actions: Iterable[int], names: Sequence[str]) -> str:
    """The prompt's last paragraph."""
    return (
        "Choose your move. You may reason first. The last line of your reply must be one of these "
        f"legal moves, and nothing else:\n{move_lines(actions, OWN_SEAT, names)}"
    )


def general_rules(options: Options) -> str:
    """How a round goes and what the players are after, in one paragraph."""
    aside = counted(cards_aside(options.num_players), "card")
    face = "up" if options.aside_face_up else "down"
    sentences = [
        f"A round starts with {aside} set aside face {face}, and one hidden card in each hand.",
        "On your turn you draw a card, and play one of your two face up onto your own pile.",
        "The round ends when one player is left, or after the turn that empties the deck.",
        "The highest card in hand then wins it.",
    ]
    if max(options.deck) > 1:
        sentences.append("Equal highest cards share the win.")
    if options.episode == "match":
        sentences.append("The winner scores that card's value, and starts the next round.")
    goal = counted(options.target_score, "point")
    if options.reward == "win" and options.episode == "match":
        sentences.append(f"The first to reach {goal} wins the match.")
    elif options.reward == "win":
        sentences.append("The game is this one round.")
    else:
        ending = (
            f"when a player reaches {goal}" if options.episode == "match" else "with this round"
        )
        sentences.append(
            f"The game ends {ending}. What counts is points: a round's winner gains the winning "
            "card's value, and the others lose as much between them."
        )
    return " ".join(sentences)


def cards_in_play(options: Options) -> list[int]:
    return [card for card, copies in enumerate(options.deck, start=1) if copies]


def move_lines(actions: Iterable[int], seat: int, names: Sequence[str]) -> str:
    return "\n".join(move_words(action, seat, names) for action in actions)


def legal_actions_in(mask: ArrayLike) -> list[int]:
    flags = np.asarray(mask)
    if flags.shape != (NUM_ACTIONS,) or not flags.any():
        raise OnzeError(f"mask must be {NUM_ACTIONS} flags, of which at least one is set")
    return list(np.flatnonzero(flags).tolist())


def _fine_print(options: Options) -> str:
    sentences = ["A player who is put out lays their card on their pile, and sits out the round."]
    if ITALIA in cards_in_play(options):
        sentences.append("A card that is aimed at a protected player does nothing.")
    return " ".join(sentences)


def _card_rules(options: Options) -> str:
    lines = [f"The full deck has these {sum(options.deck)} cards:"]
    for card in cards_in_play(options):
        copies = options.deck[card - 1]
        label = f"{card_words(card)}, {copies} copies" if copies > 1 else card_words(card)
        lines.append(f"Card {label}: {card_rule(card, options)}")
    return "\n".join(lines)


def _story(observation: ArrayLike, options: Options) -> list[str]:
    """A paragraph for each round, and one for the table as it is now."""
    paragraphs: list[list[str]] = []
    last_kind = None
    for kind, text in tell_observation(observation, options):
        if kind == "round" or (kind == "now" and last_kind != "now"):
            paragraphs.append([])
        paragraphs[-1].append(text)
        last_kind = kind
    return [" ".join(sentences) for sentences in paragraphs]


def tell_observation(observation: ArrayLike, options: Options) -> list[Sentence]:
    """Tell each round of an observation, the oldest first, and then how things stand "now".

    An observation counts the seats from its viewer, so the names are `player_names(n, you=0)`.
    """
    row = _checked(observation, options)
    names = player_names(options.num_players, you=0)
    histories = row[:-LAST_SIZE].reshape(-1, observation_size("history", options))
    rounds = [round_in_history(part, len(names)) for part in histories[::-1] if part.any()]
    rounds_so_far = round(float(row[-1]) * VALUES) + 1
    story = []
    if any(rounds[0].scores_before):
        scores = _score_words(rounds[0].scores_before, names)
        story = punctuated([Sentence("round", f"earlier rounds left the scores at {scores}")])
    for number, seen in enumerate(rounds, start=rounds_so_far - len(rounds) + 1):
        story += tell_round(seen, number, options, names)
    present = _tell_present(row, rounds[-1], options, names)
    return story + punctuated(Sentence("now", clause) for clause in present)


def _checked(observation: ArrayLike, options: Options) -> Floats:
    row = number_array(observation, "the observation")
    highest = observation_bounds("match_history", options)
    is_in_space = row.shape == highest.shape and ((row >= 0) & (row <= highest)).all()
    if not (is_in_space and row[HEADER_LAYOUT["first_player"]].any()):
        raise OnzeError(
            f"this array of shape {row.shape} is no 'match_history' observation of a game with "
            f"these options, which has shape {highest.shape}"
        )
    return row


def _score_words(scores: Sequence[int], names: Sequence[str]) -> str:
    return joined([f"{score} for {name}" for score, name in zip(scores, names, strict=True)])


def _tell_present(
    row: Floats, seen: SeenRound, options: Options, names: Sequence[str]
) -> Iterator[str]:
    if options.episode == "match":
        yield f"the scores are {_score_words(seen.scores, names)}"
    movers = row[HEADER_LAYOUT["to_move"]].nonzero()[0]
    if not len(movers):
        return  # the story has told how the round ended, or the cards are still being drawn
    present = row[: observation_size("history", options)].astype(np.float32)
    world = possible_worlds(present, options, OWN_SEAT, 1, np.random.default_rng(0)).games[0]
    yield f"the deck has {counted(world['deck_size'], 'card')} left"  # as in every other world
    for seat, name in enumerate(names):
        owner = "your" if name == YOU else f"{name}'s"
        pile = world["piles"][seat, : world["pile_size"][seat]].tolist()
        yield f"{owner} pile holds {joined(pile)}" if pile else f"{owner} pile is empty"
        if world["out"][seat]:
            yield f"{_is(name)} out of this round"
        elif world["protected"][seat]:
            yield f"{_is(name)} protected"
    if hand := cards_in(row[HEADER_LAYOUT["hand"]]):
        yield f"you hold {joined([card_words(card) for card in hand])}"
    if discarded := int(world["discarded"]):
        yield f"{_is(names[movers[0]])} to apply the discarded {card_words(discarded)}"
    else:
        yield f"{_is(names[movers[0]])} to move"


def _is(name: str) -> str:
    return "you are" if name == YOU else f"{name} is"

"""Games that a test deals by hand, and random ones with their records."""

import json
from pathlib import Path

import onze
from onze.core.options import CHOICES
from onze.rendering.scene import Moment
from reference_game import CHANCE, OVER, ReferenceGame, action

DATA = Path(__file__).parents[1] / "data"
TWO_OF_EACH = [2] * 11


def recorded_games():
    return [json.loads(line) for line in (DATA / "games.jsonl").read_text().splitlines()]


class Table:
    """A game dealt card by card. `hands` start at the round's first player."""

    def __init__(self, aside, hands, **options):
        self.game = onze.Game(num_players=len(hands), **options)
        self.deal(*aside, *hands)

    def deal(self, *cards):
        for card in cards:
            assert self.game.actor == onze.CHANCE
            self.game.apply(card)
        return self

    def play(self, card, on=None, value=None):
        assert self.game.actor >= 0
        self.game.apply(action(card, on, value))
        return self

    def turn(self, draws, plays=None, on=None, value=None):
        """Draw a card and play it, or the one that `plays` names."""
        return self.deal(draws).play(plays or draws, on, value)

    def scene(self, view="all"):
        return Moment(self.game).scene(view)

    @property
    def hands(self):
        return [seat.hand for seat in self.scene().seats]

    @property
    def piles(self):
        return [seat.pile for seat in self.scene().seats]

    def seats_that_are(self, status):
        return [place for place, seat in enumerate(self.scene().seats) if status in seat.status]

    def marked(self, viewer, block, offset=0):
        """The values marked in a block of the features, in the row of the seat at `offset`."""
        row = self.game.observe(viewer)[onze.observation_layout()[block]].reshape(-1, 11)[offset]
        return [value for value, entry in enumerate(row, start=1) if entry]


def deck_of(*cards):
    return [cards.count(value) for value in range(1, 12)]


def random_options(random):
    players = random.choice([2, 3, 4])
    size = random.choice([6, 7, 9, 11, 14, 20, 32])
    deck = random.choice([[1] * 11, deck_of(*random.sample(list(range(1, 12)) * 4, size))])
    return {
        "num_players": players,
        "deck": deck,
        "target_score": random.choice([1, 8, 15, 25]),
        "aside_face_up": random.random() < 0.5,
        **{name: random.choice(choices) for name, choices in CHOICES.items()},
    }


def random_course(options, random):
    """Every card and action of a random game, in order, each with its actor."""
    reference, course = ReferenceGame(**options), []
    while reference.actor != OVER:
        choices = reference.choices
        if reference.actor != CHANCE and random.random() < 0.8:  # or few rounds would last
            choices = [choice for choice in choices if choice != action(6)]
            choices = [choice for choice in choices if choice <= 29] or choices or reference.choices
        course.append((reference.actor, random.choice(choices)))
        reference.apply(course[-1][1])
    return course


def record_of(options, course):
    return {
        "options": options,
        "cards": [choice for actor, choice in course if actor == CHANCE],
        "actions": [choice for actor, choice in course if actor != CHANCE],
    }

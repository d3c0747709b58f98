"""Onze in plain Python, from the manual alone, with a log of what each seat has seen.

It shares no code with the engine, so tests can ask it what is hidden from whom.
"""

from collections import Counter

CHANCE, OVER = -1, -2
DEFAULTS = {
    "num_players": 2,
    "deck": [1] * 11,
    "episode": "match",
    "reward": "win",
    "aside_face_up": True,
    "four_trigger": "played",
    "forced_discard": "applied",
    "empty_deck": "out",
}


def action(card, on=None, value=None):
    """An action's number. `on` counts seats after the actor; `value` is named or taken back."""
    if card == 11:
        return 29 + 11 * (on - 1) + (value - 1)
    if card == 9 and value:
        return 18 + [1, 2, 3, 4, 5, 6, 7, 8, 10, 11].index(value)
    if card in (1, 2, 3, 5):
        return {1: 0, 2: 3, 3: 6, 5: 10}[card] + on
    return {4: 10, 6: 14, 7: 15, 8: 16, 9: 17, 10: 28}[card]


class ReferenceGame:
    def __init__(self, **options):
        self.options = DEFAULTS | options
        self.players = self.options["num_players"]
        self.target = options.get("target_score", {2: 15, 3: 11, 4: 8}[self.players])
        self.full_deck = Counter(dict(enumerate(self.options["deck"], start=1)))
        self.scores, self.returns = [0] * self.players, [0.0] * self.players
        self.seen = [[] for _ in range(self.players)]
        self._course = self._match()
        self.actor, self.choices = next(self._course)

    def apply(self, choice):
        self.actor, self.choices = self._course.send(choice)

    def seen_this_round(self, seat):
        return self.round_start, *self.seen[seat][self._earlier_events :]

    def _show(self, event, secret=None, to=()):
        for seat in range(self.players):
            self.seen[seat].append((event, secret if seat in to else None))

    def _from_first(self, first):
        return [(first + step) % self.players for step in range(self.players)]

    def _pay(self, winners, stake):
        for seat in range(self.players):
            share = (seat in winners) / len(winners)
            self.returns[seat] += stake * (self.players * share - 1) / (self.players - 1)

    def _match(self):
        first = 0
        while True:
            yield from self._round(first)
            self._show(("showdown", *map(tuple, self.hands)))
            best = max(self.hands)
            winners = [seat for seat in self._from_first(first) if self.hands[seat] == best]
            for seat in winners:
                self.scores[seat] += best[0]
            if self.options["reward"] == "points":
                self._pay(winners, best[0] / 11)
            first, self.round_over = winners[0], True
            if self.options["episode"] == "round" or max(self.scores) >= self.target:
                break
        self.winners = [s for s in range(self.players) if self.scores[s] == max(self.scores)]
        if self.options["reward"] == "win":
            self._pay(self.winners, 1)
        yield OVER, []

    def _round(self, first):
        card = yield CHANCE, sorted(+self.full_deck)  # until then the last round lies there
        self.deck = self.full_deck - Counter([card])
        self.aside, self.round_over, self.decisions = [card], False, 0
        self.hands, self.piles = ([[] for _ in range(self.players)] for _ in range(2))
        self.out, self.protected = set(), set()
        self.shown = set()  # (holder, card, the seat that knows it)
        self.round_start, self._earlier_events = (first, *self.scores), len(self.seen[0])
        witnesses = range(self.players) if self.options["aside_face_up"] else ()
        if self.players == 2:
            self._show("first card aside", card, to=witnesses)
            self.aside.append((yield from self._take()))
            for log in self.seen:
                log.pop()  # their order does not count
        self._show("aside", tuple(sorted(self.aside)), to=witnesses)
        for seat in self._from_first(first):
            yield from self._draw(seat)
        seat = first
        while True:
            yield from self._turn(seat)
            if len(self.out) == self.players - 1 or not self.deck:
                return
            seat = next(s for s in self._from_first(seat + 1) if s not in self.out)

    def _take(self):
        card = yield CHANCE, sorted(self.deck)
        self.deck -= Counter([card])
        return card

    def _draw(self, seat):
        card = yield from self._take()
        self.hands[seat].append(card)
        self._show(("draw", seat), card, to=[seat])

    def _discard(self, seat, card):
        self.hands[seat].remove(card)
        self.piles[seat].append(card)
        self._show(("pile", seat, card))

    def _put_out(self, seat):
        self._discard(seat, self.hands[seat][0])
        self.out.add(seat)

    def _shuffle_england_in(self, seat):
        self.hands[seat].remove(6)
        self.deck[6] += 1
        self._show(("shuffle", seat))
        yield from self._draw(seat)

    def _turn(self, seat):
        self.protected.discard(seat)
        yield from self._draw(seat)
        hand = self.hands[seat]
        if self.options["four_trigger"] == "held" and sorted(hand) == [4, 6]:
            yield from self._shuffle_england_in(seat)
        too_high = 8 in hand and sum(hand) > 13
        playable = [8] if too_high else [10] if sorted(hand) == [7, 10] else hand
        card, target, value = yield from self._decide(seat, playable)
        self._discard(seat, card)
        if too_high:
            self._put_out(seat)
        else:
            yield from self._apply(seat, card, target, value)

    def _decide(self, seat, cards):
        moves = {}
        for card in cards:
            offsets, values = [None], [None]
            if card in (1, 2, 3, 5, 11):
                order = enumerate(self._from_first(seat))
                offsets = [on for on, other in order if other not in self.out and (on or card == 1)]
            if card in (9, 11):
                values = {None, *self.piles[seat]} - {9} if card == 9 else +self.full_deck
            for on in offsets:
                target = None if on is None else (seat + on) % self.players
                moves |= {action(card, on, value): (card, target, value) for value in values}
        number = yield seat, sorted(moves)
        self.decisions += 1
        self._show(("action", number))
        return moves[number]

    def _apply(self, seat, card, target=None, value=None):
        if target in self.protected:
            return
        mine, theirs = self.hands[seat], self.hands[seat if target is None else target]
        if card in (2, 3, 5):
            cards = (*theirs,) if card == 2 else (*mine, *theirs)
            self._show("glimpse", cards, to=[seat, target])
            if card == 3:
                mine[0], theirs[0] = theirs[0], mine[0]
            self.shown.add((target, theirs[0], seat))
            if card != 2:
                self.shown.add((seat, mine[0], target))
        if card == 1:
            yield from self._force_discard(target)
        elif card == 4 and mine == [6] and self.options["four_trigger"] == "played":
            yield from self._shuffle_england_in(seat)
        elif (card == 5 and mine > theirs) or (card == 11 and theirs == [value]):
            self._put_out(target)
        elif card == 6:
            self._put_out(seat)
        elif card == 7:
            self.protected.add(seat)
        elif card == 9 and value:
            self._show(("pile", seat, mine[0]))
            self.piles[seat][self.piles[seat].index(value)], mine[0] = mine[0], value

    def _force_discard(self, seat):
        card = self.hands[seat][0]
        if not self.deck and self.options["empty_deck"] == "cancelled":
            return
        if not self.deck or card == 6:
            self._put_out(seat)
            return
        self._discard(seat, card)
        yield from self._draw(seat)
        if self.options["forced_discard"] == "applied":
            move = (card,) if card in (4, 7, 8, 10) else (yield from self._decide(seat, [card]))
            yield from self._apply(seat, *move)

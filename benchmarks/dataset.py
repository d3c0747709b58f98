"""How fast `onze.dataset` makes rows, beside playing as many in a batch and replaying by hand."""

from timing import pin_to_one_core, rates, report_rates

pin_to_one_core()

import random  # noqa: E402

import numpy as np  # noqa: E402

import onze  # noqa: E402
from onze.records.replaying import positions  # noqa: E402

GAMES = 1024
SECONDS = 3


def random_record(dice: random.Random) -> onze.Record:
    game = onze.Game()
    while game.actor != onze.OVER:
        cards = [card for card, _ in game.chance_outcomes()]
        game.apply(dice.choice(cards or game.legal_actions()))
    return game.record()


def compare(records: list[onze.Record], kind: onze.ObservationKind) -> None:
    batch, generator = onze.GameBatch(GAMES, observation=kind), np.random.default_rng(0)
    moves_a_game = sum(len(record["actions"]) for record in records) // len(records)

    def make_dataset() -> int:
        return len(onze.dataset(records, kind).actions)

    def play_batch() -> int:
        steps = [batch.reset()]  # kept, as a data set keeps its rows
        while len(steps) < moves_a_game:
            steps.append(batch.step(onze.sample_actions(steps[-1].masks, generator)))
        return len(steps) * GAMES

    def replay_by_hand() -> int:
        games = (game for record in records[:20] for game in positions(record))
        return len([game.observe(game.actor, kind) for game in games if game.actor >= 0])

    peers = {"GameBatch": play_batch, "a loop over Game": replay_by_hand}
    report_rates(rates({f"onze.dataset, {kind}": make_dataset, **peers}, SECONDS), peers)


def main() -> None:
    dice = random.Random(0)
    records = [random_record(dice) for _ in range(GAMES)]
    compare(records, "features")
    compare(records, "history")
    compare(records, "match_history")


if __name__ == "__main__":
    main()

"""`onze distil`: teach a network to play as the solved game does."""

import argparse

from onze.core.words import printable
from onze_agents.cli import flag_types
from onze_agents.cli.game_flags import add_game_flags, game_options
from onze_agents.cli.solve import add_worker_flags
from onze_agents.distillation import GAMES, HIDDEN, SCORES, STEPS, distil

_NUMBERS = {
    "games": (GAMES, "the rounds that are played to find positions"),
    "scores": (SCORES, "in a match, the pairs of scores to solve for each pair of cards aside"),
    "steps": (STEPS, "the updates of the network"),
    "seed": (0, "chooses all that is random"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Here --episode defaults to round. After a kill, the same command goes on where it stopped."
    )
    add = parser.add_argument
    file = flag_types.file_path
    add("--out", type=file, required=True, metavar="FILE", help="the checkpoint to write")
    add("--overwrite", action="store_true", help="replace that file if it exists")
    add("--start", type=file, metavar="FILE", help="start from a network distilled for a round")
    for name, (default, meaning) in _NUMBERS.items():
        meaning += f" (default: {default})"
        add(f"--{name}", type=flag_types.integer, default=default, metavar="N", help=meaning)
    add(
        "--hidden",
        type=flag_types.integers,
        default=HIDDEN,
        metavar="SIZES",
        help=f"the sizes of the hidden layers (default: {','.join(map(str, HIDDEN))})",
    )
    add_worker_flags(parser)
    add_game_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    names = *_NUMBERS, "hidden", "start", "overwrite", "workers", "ray"
    settings = {name: getattr(arguments, name) for name in names}
    distil(arguments.out, **settings, **game_options(arguments))
    print(f"Saved as {printable(str(arguments.out))}")

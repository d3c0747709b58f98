"""The `onze` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import contextlib
import errno
import importlib
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import onze
from onze.core.errors import MissingExtraError, OnzeError, OnzeWarning
from onze.core.progress import call_with_progress
from onze.core.words import printable
from onze_agents.cli.process import forgiving_output, signals_as_interrupts

COMMANDS = {
    "train": "train a policy, by self-play or against an opponent",
    "evaluate": "measure policies: win rates, tournaments, exploitability, reports",
    "solve": "solve a two-player round or match",
    "distil": "teach a network to play as the solved game does",
    "play": "take a seat at the table",
    "replay": "step through a recorded game, or write it as a GIF",
    "advise": "give each move's chance of winning where a record stops",
    "review": "grade the moves of a recorded game",
    "cache": "show or clear the cache of solved rounds",
}
_DESCRIPTION = "Train, measure, solve and play Onze, a card game of deduction for 2 to 4 players."
_CLOSED_PIPE = errno.EPIPE, errno.EINVAL  # the second is what Windows says
_SIGNAL_STATUS = 128  # shells add the signal's number to this


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)}\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, by default the one in `sys.argv`, and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    prefix = f"onze {words[0]}"
    with forgiving_output() as stdout, signals_as_interrupts() as signals, _plain_warnings(prefix):
        try:
            call_with_progress(True, _run, words)
        except (OnzeError, MissingExtraError, OSError) as error:
            _say(prefix, str(error))
            return 1
        except KeyboardInterrupt as interrupt:
            _say(f"\n{prefix}", str(interrupt) or "stopped")
            return _SIGNAL_STATUS + (signals[0] if signals else signal.SIGINT)
        stdout.flush()
        if stdout.error and stdout.error.errno not in _CLOSED_PIPE:  # `| head` is no fault
            _say(prefix, f"the work is done, but its output was lost: {stdout.error.strerror}")
            return 1
    return 0


def _run(words: list[str]) -> None:
    parser = _Parser(prog="onze", description=_DESCRIPTION, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=onze.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        flags = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name == words[0]:  # import only what this command needs
            command = importlib.import_module(f"{__name__}.{name}")
            command.add_arguments(flags)
    arguments = parser.parse_args(words)
    arguments.words = words
    command.run(arguments)


def _say(prefix: str, message: str) -> None:
    print(f"{prefix}: {printable(message)}", file=sys.stderr)


@contextlib.contextmanager
def _plain_warnings(prefix: str) -> Iterator[None]:
    """Print each of Onze's own warnings once, as one line, without Python's file and source."""
    show_others = warnings.showwarning
    shown = set()

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if not issubclass(category, OnzeWarning):
            show_others(message, category, *place, **more)
        elif str(message) not in shown:
            shown.add(str(message))
            _say(prefix, f"warning: {message}")

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield

"""The `onze` command. Each subcommand has a function `add_NAME`, which adds its flags."""

import argparse
import contextlib
import errno
import pkgutil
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

COMMANDS = {  # each one's module and summary
    "train": ("train", "train a policy, by self-play or against an opponent"),
    "evaluate": ("evaluate", "measure policies: win rates, tournaments, exploitability, reports"),
    "solve": ("solve", "solve a round, or a two-player match"),
    "distil": ("solve", "teach a network to play as the solved game does"),
    "play": ("games", "take a seat at the table"),
    "replay": ("games", "step through recorded games, here or in a browser, or draw one"),
    "advise": ("games", "give each move's chance of winning where a record stops"),
    "review": ("games", "grade the moves of recorded games"),
    "cache": ("caches", "show or clear the cache of solved rounds"),
    "compile": ("caches", "compile now, as for a container image or before a cluster job"),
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
    for name, (module, summary) in COMMANDS.items():
        flags = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name == words[0]:  # import only what this command needs
            pkgutil.resolve_name(f"{__name__}.{module}:add_{name}")(flags)
    arguments = parser.parse_args(words)
    arguments.words = words
    arguments.run(arguments)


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

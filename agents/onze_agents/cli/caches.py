"""The commands about what Onze keeps for later runs: `cache` and `compile`."""

import argparse

import onze_agents
from onze.core.files import MEGABYTE
from onze.core.words import counted, printable
from onze_agents.storage.cache import FOLDER_VARIABLE, LIMIT_VARIABLE, cache_info, clear_cache


def add_cache(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_cache)
    parser.epilog = (
        f"The environment variable {FOLDER_VARIABLE} moves the cache, and {LIMIT_VARIABLE} sets "
        "its limit in megabytes."
    )
    parser.add_argument(
        "--clear",
        action="store_true",
        help="delete its entries; they are worked out again if needed",
    )


def _cache(arguments: argparse.Namespace) -> None:
    info = clear_cache() if arguments.clear else cache_info()
    content = f"{counted(info.entries, 'result')}, {info.size / MEGABYTE:,.1f} MB"
    print(f"Folder: {printable(str(info.folder))}")
    if arguments.clear:
        print(f"Deleted {content}")
    else:
        print(f"It holds {content}, and its limit is {info.limit / MEGABYTE:,g} MB")


def add_compile(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_compile)
    parser.epilog = "The environment variable NUMBA_CACHE_DIR names a folder for the machine code."


def _compile(arguments: argparse.Namespace) -> None:
    onze_agents.precompile()
    print("The engine, the scripts, the solver and the best response are compiled.")

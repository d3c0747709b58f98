"""`onze cache`: show or clear the cache of solutions."""

import argparse

from onze.core.files import MEGABYTE
from onze.core.words import counted, printable
from onze_agents.storage.cache import FOLDER_VARIABLE, LIMIT_VARIABLE, cache_info, clear_cache


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        f"The environment variable {FOLDER_VARIABLE} moves the cache, and {LIMIT_VARIABLE} sets "
        "its limit in megabytes."
    )
    parser.add_argument(
        "--clear", action="store_true", help="delete the solutions; they are solved again if needed"
    )


def run(arguments: argparse.Namespace) -> None:
    info = clear_cache() if arguments.clear else cache_info()
    content = f"{counted(info.entries, 'solution')}, {info.size / MEGABYTE:,.1f} MB"
    print(f"Folder: {printable(str(info.folder))}")
    if arguments.clear:
        print(f"Deleted {content}")
    else:
        print(f"It holds {content}, and its limit is {info.limit / MEGABYTE:,g} MB")

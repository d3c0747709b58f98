"""The same as `onze train`."""

import sys

from onze_agents.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))

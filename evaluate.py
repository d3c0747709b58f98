"""The same as `onze evaluate`."""

import sys

from onze_agents.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))

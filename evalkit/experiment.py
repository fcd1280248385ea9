"""`python -m evalkit.experiment`, the same as `evalkit experiment`."""

import sys

from evalkit.cli import main

if __name__ == "__main__":
    sys.exit(main(["experiment", *sys.argv[1:]]))

"""`python -m evalkit.experiment`, the same as `evalkit experiment`."""

import sys

from evalkit.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "experiment")
    sys.exit(main())

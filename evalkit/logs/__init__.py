"""Log and trace files, each read into the one Turn record."""

from evalkit.logs.log import read_log, read_rows
from evalkit.logs.turns import LOG

__all__ = ["LOG", "read_log", "read_rows"]

"""Log and trace files, each read into the one Turn record.

A log format is a container: it says where messages lie in a record, and `wire` reads the messages.

    files -> formats -> conversations | bodies | spans -> turns          (`reader` drives them)

To add a format, add a row to `formats.FORMATS`.
"""

from evalkit.logs.reader import read_log, read_rows
from evalkit.logs.turns import LOG

__all__ = ["LOG", "read_log", "read_rows"]

"""Failures that a user reads as one message, with no traceback."""


class EvalkitError(Exception):
    """Its text names the place and the cause; a command that meets it ends with `status`."""

    status = 2


class BadInputError(EvalkitError):
    """A file, flag, key or model name is wrong."""


class IncompleteError(EvalkitError):
    """The work stopped early, and can be resumed."""

    status = 3

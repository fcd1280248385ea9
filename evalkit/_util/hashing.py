"""Stable hashes of data."""

import hashlib
import json


def digest(value: object, length: int = 16) -> str:
    """A short hash of JSON data that ignores key order."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]

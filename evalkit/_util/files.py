"""Files: where evalkit keeps its own, and writing one whole or not at all."""

import errno
import os
import secrets
from pathlib import Path


def write_whole(path: Path, content: bytes) -> None:
    """A reader finds the earlier file or the new one, however the command ends. Folders are made as needed.

    Raises:
        OSError: It names `path`, and not the temporary file beside it.
    """
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if path.exists() and not path.is_file():  # a device or a pipe cannot be replaced
        path.write_bytes(content)
        return
    target = path.resolve()  # a symbolic link stays one
    draft = target.with_name(f".evalkit-{secrets.token_hex(4)}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(content)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def home(part: str) -> Path:
    """A folder under `EVALKIT_HOME` (default `~/.evalkit`), created when first needed."""
    folder = Path(os.environ.get("EVALKIT_HOME") or "~/.evalkit").expanduser().absolute() / part
    folder.mkdir(parents=True, exist_ok=True)
    return folder

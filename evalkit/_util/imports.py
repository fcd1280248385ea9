"""Imports a user's Python file as Python would run it, although many suites have a tools.py."""

import contextlib
import importlib
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType

from evalkit._util.hashing import digest

_IMPORT = re.compile(rb"^\s*(?:from\s+\.?|import\s+|from\s+\.\s+import\s+)(\w+)", re.MULTILINE)
_folders: set[Path] = set()


def import_file(path: Path) -> tuple[ModuleType, str]:
    """The module, and a hash of its code and of the files beside it that it imports."""
    path = path.resolve()
    sources = _with_neighbours(path)
    for file in sources:  # another suite's neighbour of the same name must not stand in for ours
        loaded = getattr(sys.modules.get(file.stem), "__file__", None)
        if loaded and Path(loaded).parent in _folders - {path.parent}:
            del sys.modules[file.stem]
    _folders.add(path.parent)

    name = f"evalkit_tools_{digest(str(path))}"
    module = sys.modules[name] = ModuleType(name)
    root = next((folder for folder in path.parents if not (folder / "__init__.py").exists()), path.parent)
    module.__file__, module.__package__ = str(path), ".".join(path.parent.relative_to(root).parts)
    sys.path.extend({str(root), str(Path.cwd())} - set(sys.path))  # for imports made later, inside a tool
    sys.path.insert(0, str(path.parent))
    importlib.invalidate_caches()
    try:
        with contextlib.redirect_stdout(sys.stderr):
            exec(compile(sources[path], path, "exec", dont_inherit=True), vars(module))
    finally:
        sys.path.remove(str(path.parent))
    return module, digest(sorted(source.hex() for source in sources.values()))


def line_of(error: BaseException, path: Path) -> int:
    """The line of the file at which its import failed; 0 when unknown."""
    file = str(path.resolve())
    if isinstance(error, SyntaxError) and error.filename == file:
        return error.lineno or 0
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    return (lines[-1] or 0) if lines else 0


def _with_neighbours(path: Path) -> dict[Path, bytes]:
    sources, waiting = {}, [path]
    while waiting:
        file = waiting.pop()
        sources[file] = file.read_bytes()
        named = (path.with_name(f"{name.decode()}.py") for name in _IMPORT.findall(sources[file]))
        waiting += [it for it in named if it not in sources and it.is_file()]
    return sources

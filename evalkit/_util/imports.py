"""Imports a user's Python file as Python would run it, although many suites have a tools.py."""

import contextlib
import importlib
import inspect
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import ModuleType

from evalkit._util.hashing import digest

_IMPORT = re.compile(rb"^\s*(?:from\s+\.?|import\s+|from\s+\.\s+import\s+)(\w+)", re.MULTILINE)
_IMPORT_LINE = re.compile(rb"^[ \t]*(?:from|import) .*", re.MULTILINE)
_folders: set[Path] = set()
_shared: dict[Path, int] = {}
"""The files that a fixture may reach by name, each with its time of change when it was first met."""


def import_file(path: Path) -> tuple[ModuleType, str]:
    """The module, and a hash of its code and of the files beside it that it imports.

    The file is run anew, unless a fixture shares it.
    """
    path = path.resolve()
    sources = _with_neighbours(path)
    _forget_namesakes(sources)
    root = _root_of(path)
    package = path.parent.relative_to(root).parts
    sys.path.extend({str(root), str(Path.cwd())} - set(sys.path))  # for imports made later, inside a tool
    sys.path.insert(0, str(path.parent))
    importlib.invalidate_caches()
    try:
        with contextlib.redirect_stdout(sys.stderr):
            module = _by_name(path, package) if path in _shared else None
            if module is None:
                name = f"evalkit_tools_{digest(str(path))}"
                module = sys.modules[name] = ModuleType(name)
                module.__file__, module.__package__ = str(path), ".".join(package)
                exec(compile(sources[path], path, "exec", dont_inherit=True), vars(module))
    finally:
        sys.path.remove(str(path.parent))
    return module, digest(sorted(source.hex() for source in sources.values()))


def import_shared(path: Path, others: Sequence[Path]) -> tuple[ModuleType, str]:
    """As `import_file`, but from now on this file and those that it imports are one module each.

    Otherwise a fixture that sets `tools.DATABASE` would set it in a copy that neither agent nor tools use.
    `others` are files that it may import by name although they are in other folders.
    """
    if any(_changed_at(file) != then for file, then in _shared.items()):
        for name, file in _users_modules().items():
            if file in _shared:
                del sys.modules[name]
        _shared.clear()
    sources = _with_neighbours(path.resolve())
    # Its imports may stand inside a function, where they have not run yet.
    lines = b" ".join(line for source in sources.values() for line in _IMPORT_LINE.findall(source))
    folders = {Path.cwd(), *(other.resolve().parent for other in others)}
    named = (folder / f"{word.decode()}.py" for folder in folders for word in re.findall(rb"\w+", lines))
    files = [file for file in (*sources, *named) if file.is_file()]
    _shared.update({file: _changed_at(file) for file in files})
    _forget_namesakes(files)
    roots = list(dict.fromkeys(str(_root_of(other.resolve())) for other in others))
    sys.path[:] = [*roots, *(entry for entry in sys.path if entry not in roots)]
    before = _users_modules()
    imported = import_file(path)
    _shared.update({file: _changed_at(file) for name, file in _users_modules().items() if name not in before})
    return imported


def _forget_namesakes(files: Iterable[Path]) -> None:
    """Another suite's module of the same name must not stand in for one of these files."""
    for file in files:
        loaded = getattr(sys.modules.get(file.stem), "__file__", None)
        if loaded and Path(loaded).parent in _folders - {file.parent}:
            del sys.modules[file.stem]
        _folders.add(file.parent)


def _root_of(path: Path) -> Path:
    """The folder from which the file is imported: the one above its packages."""
    return next((folder for folder in path.parents if not (folder / "__init__.py").exists()), path.parent)


def _by_name(path: Path, package: tuple[str, ...]) -> ModuleType | None:
    """The module that an `import` statement gives; None when that is some other file's."""
    name = ".".join(package if path.stem == "__init__" else (*package, path.stem))
    for candidate in dict.fromkeys([path.stem, name]):
        if _file_of(sys.modules.get(candidate)) == path:
            return sys.modules[candidate]
    if name in sys.modules or not path.stem.isidentifier():
        return None
    module = importlib.import_module(name)
    return module if _file_of(module) == path else None


def _users_modules() -> dict[str, Path]:
    """By name, the file of each loaded module that is neither installed nor evalkit's own."""
    libraries = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]))
    files = {}
    for name, module in list(sys.modules.items()):
        file = inspect.getattr_static(module, "__file__", None)
        if isinstance(file, str) and "site-packages" not in file and not file.startswith(libraries):
            files[name] = Path(file).resolve()
    return files


def _file_of(module: ModuleType | None) -> Path | None:
    file = getattr(module, "__file__", None)
    return Path(file).resolve() if file else None


def _changed_at(file: Path) -> int:
    return file.stat().st_mtime_ns if file.exists() else 0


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

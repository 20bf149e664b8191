"""Runs the user's Python files, and hashes the code in a config so that a changed run is never resumed."""

import ast
import contextlib
import functools
import hashlib
import importlib
import inspect
import linecache
import runpy
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any

from lbpnet_jax.errors import UserError

_LIBRARY_PREFIXES = (sysconfig.get_path("stdlib"), f"{Path(__file__).parent}/", "<frozen")
# The library classes whose instance attributes are hashed. Other library objects may have attributes that
# differ between processes.
_HASHED_LIBRARY_CLASSES = ("SimpleNamespace", "MultiSteps")


def run_file(path: Path) -> dict[str, Any]:
    """Execute a Python file, which may import modules from its directory, and return its globals."""
    with _extend_import_path(path.parent):
        return runpy.run_path(str(path))


def run_file_or_module(name: str) -> None:
    """Execute the value of `--code`, so that it registers its networks. A detector file never names code.

    Args:
        name: The path of a .py file, whose `get_config` is called if it has one, or a module name.

    Raises:
        UserError: If the code raises an exception.
    """
    try:
        if name.endswith(".py"):
            get_config = run_file(Path(name)).get("get_config")
            if get_config:
                get_config()
        else:
            with _extend_import_path(Path.cwd()):
                importlib.import_module(name)
    except Exception as error:
        raise UserError(f"--code={name} cannot be run: {error!r}") from error


def describe_code_field(value: Any, config_file_hashes: Sequence[str] = ()) -> str:
    """Return the text that represents a code field in config.json.

    Args:
        value: A function, callable object or optax optimizer.
        config_file_hashes: The `hash_source_file` results of the files that built the config.

    Returns:
        "NAME@HASH". The hash covers the config files, the source files of the user's functions in `value`,
        and the values that those functions are bound to. A function without a source file, or from a
        library, contributes its qualified name instead, so that an upgrade does not invalidate a run.
    """
    summary = [list(config_file_hashes), _canonicalize_value(value, frozenset())]
    return f"{getattr(value, '__name__', type(value).__name__)}@{_hash_text(repr(summary))}"


def hash_source_file(path: Path) -> str:
    """Hash a file and the non-library modules that it imports, transitively, ignoring comments and layout."""
    sources = {}
    pending_paths = [path.absolute()]
    while pending_paths:
        current_path = pending_paths.pop()
        if current_path not in sources:
            tree = _parse_source(str(current_path))
            sources[current_path] = ast.unparse(tree)
            pending_paths += _find_imported_files(tree, current_path)
    return _hash_text(repr(sorted(sources.values())))


@contextlib.contextmanager
def _extend_import_path(directory: Path) -> Iterator[None]:
    entry = str(directory.absolute())
    sys.path.append(entry)
    try:
        yield
    finally:
        sys.path.remove(entry)


def _parse_source(file_name: str) -> ast.Module:
    """Return the file's AST without docstrings, or an empty module if the source is missing or invalid."""
    linecache.checkcache(file_name)
    try:
        return ast.parse("".join(linecache.getlines(file_name)), optimize=2)
    except SyntaxError:
        return ast.Module()


def _find_imported_files(tree: ast.Module, path: Path) -> Iterator[Path]:
    """Yield the non-library files that `tree` imports. Searching `sys.path` also finds lazy imports."""
    absolute_roots = [root for root in (path.parent, *map(Path, sys.path)) if not _is_library_path(root)]
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        level = getattr(node, "level", 0)
        roots = path.parents[level - 1 : level] if level else absolute_roots
        for alias in node.names:
            name = Path(*(getattr(node, "module", None) or "").split("."), *alias.name.split("."))
            # Skip imports of lbpnet_jax itself, because `sys.path` may contain a second copy of the package.
            if name.parts[0] == __package__:
                continue
            stems = [root.absolute() / prefix for root in roots for prefix in (name, *name.parents[:-1])]
            candidates = [file for stem in stems for file in (stem.with_suffix(".py"), stem / "__init__.py")]
            yield from (file for file in candidates if file.is_file() and not _is_library_path(file))


def _canonicalize_value(value: Any, ancestor_ids: frozenset[int]) -> Any:
    """Reduce `value` to nested lists whose `repr` is the same in every process."""
    if id(value) in ancestor_ids:
        return None
    if isinstance(value, str | int | float | None):
        return value
    if hasattr(value, "tolist") and not inspect.isclass(value):
        return value.tolist()
    return [_canonicalize_value(part, ancestor_ids | {id(value)}) for part in _list_hashed_components(value)]


def _list_hashed_components(value: Any) -> Sequence[Any]:
    if isinstance(value, tuple | list):
        return value
    if isinstance(value, Mapping) or type(value).__name__.endswith("ConfigDict"):
        return [(str(key), item) for key, item in value.items()]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if inspect.ismodule(value):
        return [value.__name__]
    if inspect.isclass(value):
        return [value.__name__, _list_user_methods(value)]
    function = inspect.unwrap(value) if callable(value) else None
    if inspect.isfunction(function):
        return _list_function_components(function)
    has_stable_attributes = _list_user_methods(type(value)) or type(value).__name__ in _HASHED_LIBRARY_CLASSES
    return [type(value), getattr(value, "__dict__", None) if has_stable_attributes else None]


def _list_function_components(function: FunctionType) -> list[Any]:
    variables = inspect.getclosurevars(function)
    if _is_library_path(function.__code__.co_filename):
        return [function.__qualname__, variables.nonlocals]
    source_hash, referenced_names = _analyze_function_source(function)
    global_names = sorted(referenced_names.union(variables.globals) & function.__globals__.keys())
    global_values = {name: function.__globals__[name] for name in global_names}
    defaults = [function.__defaults__, function.__kwdefaults__]
    return [function.__qualname__, source_hash, variables.nonlocals, global_values, defaults]


# Cache by function object, because editing the source file does not change an already loaded function.
@functools.lru_cache(maxsize=256)
def _analyze_function_source(function: FunctionType) -> tuple[str, set[str]]:
    """Return the hash of the function's file and definition, and the names that the definition uses."""
    code = function.__code__
    definitions = [
        node
        for node in ast.walk(_parse_source(code.co_filename))
        if (isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno)
        or (isinstance(node, ast.FunctionDef) and node.name == code.co_name)
    ]
    sources = [hash_source_file(Path(code.co_filename)), *map(ast.unparse, definitions)]
    nodes = [node for definition in definitions for node in ast.walk(definition)]
    return _hash_text(repr(sources)), {node.id for node in nodes if isinstance(node, ast.Name)}


def _list_user_methods(value_class: type) -> list[FunctionType]:
    members = [member for base_class in value_class.__mro__ for member in vars(base_class).values()]
    functions = filter(inspect.isfunction, members)
    return [function for function in functions if not _is_library_path(function.__code__.co_filename)]


def _is_library_path(path: Path | str) -> bool:
    text = str(path)
    return "site-packages" in text or "dist-packages" in text or text.startswith(_LIBRARY_PREFIXES)


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]

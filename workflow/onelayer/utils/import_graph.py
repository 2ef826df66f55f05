"""Find the files of a package that a module depends on, from its syntax tree."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib.util import resolve_name
from pathlib import Path


@dataclass
class Imports:
    """The dotted names that one file refers to. Each is a module, or an attribute of one."""

    names: set[str] = field(default_factory=set)
    lazy_exports: dict[str, str] = field(default_factory=dict)
    """If the file defines ``__getattr__``: the origin of each name under ``TYPE_CHECKING``."""


def find_imported_files(module: str, root: Path) -> set[Path]:
    """Return the files under ``root`` that importing ``module`` and calling its code can execute.

    ``root`` is the directory of the top-level package.
    """
    files: set[Path] = set()
    visited, pending = {module}, [module]
    while pending:
        name = pending.pop()
        parent, _, attribute = name.rpartition(".")
        references = {parent} if parent else set()
        if file := _find_file(name, root):
            files.add(file)
            references |= _collect_imports(file, root).names
        elif parent_file := _find_file(parent, root):
            exports = _collect_imports(parent_file, root).lazy_exports
            references |= {origin for key, origin in exports.items() if attribute in (key, "*")}
            if attribute == "*" and parent_file.name == "__init__.py":  # __all__ may name modules
                references |= {f"{parent}.{path.stem}" for path in parent_file.parent.iterdir()}
        pending += references - visited
        visited |= references
    return files


@cache
def parse_file(file: Path) -> ast.Module:
    return ast.parse(file.read_bytes(), file)


@cache
def _find_file(name: str, root: Path) -> Path | None:
    package, *parts = name.split(".")
    if package != root.name:
        return None
    path = root.joinpath(*parts)
    return next(filter(Path.is_file, [path / "__init__.py", path.with_suffix(".py")]), None)


@cache
def _collect_imports(file: Path, root: Path) -> Imports:
    tree, package = parse_file(file), ".".join(file.parent.relative_to(root.parent).parts)
    has_getattr = any(getattr(node, "name", None) == "__getattr__" for node in tree.body)
    imports, bound_packages = Imports(), {}
    for node, is_type_checking in _walk_statements(tree):
        for local_name, bound_name, imported_name in _list_bindings(node, package):
            if not is_type_checking:
                imports.names.add(imported_name)
                if (bound_file := _find_file(bound_name, root)) and bound_file.stem == "__init__":
                    bound_packages[local_name] = bound_name
            elif has_getattr:
                imports.lazy_exports[local_name] = imported_name
    source = file.read_bytes()
    # Visiting every expression costs more than parsing, and few files need it.
    if bound_packages or b"import_module" in source or b"__import__" in source:
        imports.names.update(_find_expression_imports(tree, package, bound_packages))
    return imports


def _walk_statements(node: ast.AST, is_guarded: bool = False) -> Iterator[tuple[ast.AST, bool]]:
    """Yield each statement at any depth, and whether it is under ``if TYPE_CHECKING``."""
    is_guard = isinstance(node, ast.If) and _get_last_name(node.test) == "TYPE_CHECKING"
    for block in ("body", "orelse", "finalbody", "handlers", "cases"):
        is_block_guarded = is_guarded or (is_guard and block == "body")
        for statement in getattr(node, block, ()):
            yield statement, is_block_guarded
            yield from _walk_statements(statement, is_block_guarded)


def _list_bindings(node: ast.AST, package: str) -> Iterator[tuple[str, str, str]]:
    """Yield the local name, the dotted name bound to it, and the dotted name that is imported."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            bound_name = alias.name if alias.asname else alias.name.partition(".")[0]
            yield alias.asname or bound_name, bound_name, alias.name
    elif isinstance(node, ast.ImportFrom):
        origin = resolve_name("." * node.level + (node.module or ""), package)
        for alias in node.names:
            yield alias.asname or alias.name, f"{origin}.{alias.name}", f"{origin}.{alias.name}"


def _find_expression_imports(
    tree: ast.Module, package: str, bound_packages: dict[str, str]
) -> Iterator[str]:
    """Yield the attributes read from imported packages, and the targets of dynamic imports.

    ``f"app.readers.{name}"`` may import any module of that subpackage. The top-level package is
    exempt, since its lazy exports are followed by name.
    """
    for node in ast.walk(tree):
        match node:
            case ast.Attribute():
                local_name, _, attributes = ast.unparse(node).partition(".")
                is_dotted_name = all(map(str.isidentifier, attributes.split(".")))
                if local_name in bound_packages and is_dotted_name:
                    yield f"{bound_packages[local_name]}.{attributes}"
            case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
                if _get_last_name(function) in ("import_module", "__import__"):
                    yield resolve_name(name, package)
            case ast.Call(func=function, args=[ast.JoinedStr([ast.Constant(str(prefix)), *_]), *_]):
                if _get_last_name(function) == "import_module" and prefix.count(".") > 1:
                    yield resolve_name(prefix.rpartition(".")[0] + ".*", package)


def _get_last_name(node: ast.expr) -> str | None:
    """Return ``name`` for the expressions ``name`` and ``module.name``."""
    return getattr(node, "id", getattr(node, "attr", None))

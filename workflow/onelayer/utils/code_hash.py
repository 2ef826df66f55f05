"""A digest of the code that a module depends on, so that editing it reruns the right jobs."""

import ast
import hashlib
import json
from contextlib import suppress
from functools import cache
from pathlib import Path

from onelayer.utils.import_graph import find_imported_files, parse_file
from onelayer.utils.serialization import STATE_DIRECTORY, write_atomically

PACKAGE_DIRECTORY = Path(__file__).parents[1]
DIGEST_CACHE_PATH = STATE_DIRECTORY / "_source_digests.json"


@cache
def compute_source_digest(module: str) -> str:
    """Hash the code of ``module`` and its imports, apart from comments, docstrings and layout.

    Parsing is slow, so digests are cached on disk until a file of the package changes.
    """
    key, cached_digests = compute_source_cache_key(module), {}
    with suppress(OSError, ValueError, KeyError, TypeError):
        cached_digests = json.loads(DIGEST_CACHE_PATH.read_bytes())[_hash_package()]
    if key not in cached_digests:
        file_digests = [_compute_file_digest(file) for file in sorted(find_source_files(module))]
        cached_digests[key] = hashlib.sha256(b"".join(file_digests)).hexdigest()[:16]
        with suppress(OSError), write_atomically([DIGEST_CACHE_PATH]) as (partial_path,):
            partial_path.write_text(json.dumps({_hash_package(): cached_digests}))
    return cached_digests[key]


def compute_source_cache_key(module: str) -> str:
    """Return a cache key for ``module`` that changes with any file of the package, unparsed."""
    return f"{module} {_hash_package()}"


def find_source_files(module: str) -> set[Path]:
    """Return the package's files that ``module`` imports, its own, and their HTML templates."""
    files = find_imported_files(module, PACKAGE_DIRECTORY)
    return files | set(filter(Path.is_file, (file.with_suffix(".html") for file in files)))


@cache
def _hash_package() -> str:
    digest = hashlib.sha256()
    for directory, subdirectories, names in PACKAGE_DIRECTORY.walk():
        subdirectories[:] = sorted(set(subdirectories) - {"__pycache__"})
        for name in sorted(names):
            if name.endswith((".py", ".html")) and not name.startswith("."):
                digest.update(name.encode() + b"\0" + (directory / name).read_bytes())
    return digest.hexdigest()[:16]


@cache
def _compute_file_digest(file: Path) -> bytes:
    if file.suffix != ".py":
        return hashlib.sha256(file.read_text("utf-8").encode()).digest()
    text = ast.dump(_strip_docstrings(parse_file(file)), annotate_fields=False)
    return hashlib.sha256(text.encode()).digest()


def _strip_docstrings(node: ast.AST) -> ast.AST:
    """A string that stands alone as a statement does nothing, wherever it stands."""
    if isinstance(body := getattr(node, "body", None), list):
        body[:] = [
            _strip_docstrings(statement)
            for statement in body
            if not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant))
        ]
    return node

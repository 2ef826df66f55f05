"""Write and read results: atomically, as plain arrays or as spreadsheet-safe tables."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from onelayer.utils.typing import Array

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_PATTERN = re.compile(r"'*[=+\-@\t\r](?!\d*\.?\d+\Z)")
STATE_DIRECTORY = Path(".snakemake", "onelayer")  # relative to the working directory
MAX_NPY_HEADER_BYTES = 10**7  # names the columns of a table, which may have one per sample
TEXT_COLUMNS = (
    "subject", "approach", "reference", "channel", "channels", "class", "label", "predicted",
    "marker", "file", "dropped", "curve", "part", "classes", "confounded_classes", "class_a",
    "class_b", "train", "test", "note",
)  # fmt: skip


@contextmanager
def write_atomically(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Yield temporary paths, and rename them to ``paths`` once all are on disk."""
    partial = [path.with_name(f".partial-{os.getpid()}-{path.name}") for path in paths]
    try:
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        for path in partial:
            with path.open("rb+") as file:
                os.fsync(file)
        for temporary, path in zip(partial, paths, strict=True):
            temporary.replace(path)
    finally:
        for path in partial:
            with suppress(OSError):  # a failed cleanup must not replace the original error
                path.unlink()


def save_arrays(path: Path, header: dict[str, Any], **arrays: Any) -> None:
    """Write an .npz of plain arrays, with ``header`` as JSON."""
    with path.open("wb") as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def load_arrays(
    path: Path, only: Sequence[str] | None = None
) -> tuple[dict[str, Any], dict[str, Array]]:
    with np.load(path, allow_pickle=False) as file:
        names = [name for name in file if name != "header"] if only is None else only
        return json.loads(file["header"].tobytes()), {name: file[name] for name in names}


def save_tables(path: Path, tables: Mapping[str, pd.DataFrame], facts: Any = None) -> None:
    """Write tables losslessly for another job, as record arrays with coded text."""
    import pandas as pd

    header, arrays = {}, {}
    for name, table in tables.items():
        columns, texts = [], {}
        for index, (_, column) in enumerate(table.items()):
            if pd.api.types.is_numeric_dtype(column):
                columns.append(column.to_numpy())
            else:
                codes, levels = pd.factorize(column, use_na_sentinel=False)
                columns.append(codes.astype(np.int32))
                texts[index] = levels.tolist()
        header[name] = {"columns": list(table.columns), "texts": texts}
        arrays[f"table {name}"] = np.rec.fromarrays(columns)
    save_arrays(path, {"tables": header, "facts": facts}, **arrays)


def load_tables(path: Path, only: Sequence[str] | None = None) -> dict[str, pd.DataFrame]:
    import pandas as pd

    tables = {}
    with np.load(path, allow_pickle=False, max_header_size=MAX_NPY_HEADER_BYTES) as file:
        header = json.loads(file["header"].tobytes())["tables"]
        for name in header if only is None else only:
            table = pd.DataFrame(file[f"table {name}"])
            for index, levels in header[name]["texts"].items():
                table[f"f{index}"] = pd.Index(levels)[table[f"f{index}"]]
            tables[name] = table.set_axis(header[name]["columns"], axis=1)
    return tables


def write_table(file: Path | TextIO, table: pd.DataFrame) -> None:
    """Write TSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def escape_formula(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA_PATTERN.match(cell) else cell

    safe = table.copy(deep=False)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        if any(escape_formula(cell) is not cell for cell in table[name].unique()):
            safe[name] = table[name].map(escape_formula)
    safe.columns = safe.columns.map(escape_formula)
    safe.to_csv(file, sep="\t", index=False, lineterminator="\n", encoding="utf-8")


def read_result_table(path: Path) -> pd.DataFrame:
    """Read a file of `write_table`, and remove the apostrophes that it added."""
    import pandas as pd

    def unescape_formula(cell: str) -> str:
        return cell[1:] if cell.startswith("'") and _FORMULA_PATTERN.match(cell) else cell

    texts = dict.fromkeys(TEXT_COLUMNS, str)
    table = pd.read_csv(path, sep="\t", dtype=texts, keep_default_na=False, na_values=[""])
    for name in texts.keys() & set(table):
        table[name] = table[name].fillna("").map(unescape_formula)
    return table


def sanitize_file_name(name: str) -> str:
    """Return ``name`` as a safe path component. An altered name gains a digest."""
    safe = re.sub(r"[^\w.-]|^[_.-]|\.$", "_", name)[:60]
    has_output_suffix = safe.casefold().endswith((".tsv", ".png", ".pdf", ".svg", ".html"))
    if safe == name and name[0] != "_" and not has_output_suffix:
        return name
    return f"{safe.strip('_.-') or 'name'}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

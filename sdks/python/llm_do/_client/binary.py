"""Finds the `llm-do` binary."""

import csv
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from llm_do.errors import ProcessError

_NAME = "llm-do.exe" if os.name == "nt" else "llm-do"


def _of_wheel() -> Iterator[Path]:
    """Where the installer has put it, which need not be on the PATH."""
    # The copy of this package that llm-do hands to a project's interpreter has no files.
    if "__file__" not in globals():
        return
    packages = Path(__file__).parents[2]
    for record in packages.glob("llm_do-*.dist-info/RECORD"):
        rows = csv.reader(record.read_text(encoding="utf-8").splitlines())
        paths = (packages / row[0] for row in rows if row)
        yield from (path for path in paths if path.name == _NAME)
        # `pip install --target` moves it after the record is written.
        yield packages / "bin" / _NAME


def find(variables: Mapping[str, str]) -> str:
    if named := variables.get("LLM_DO_BINARY"):
        return os.path.abspath(named)
    own = next((str(path) for path in _of_wheel() if path.is_file()), None)
    found = own or shutil.which(_NAME, path=variables.get("PATH"))
    if found is None:
        raise ProcessError(
            "cannot find the llm-do binary; install the wheel, or set LLM_DO_BINARY to its path"
        )
    return os.path.abspath(found)

"""Run by `python -c`. It takes the `llm_do` package from the first line of stdin."""

import sys

# The current folder, where a file could stand in for a module of the standard library.
sys.path[:] = [folder for folder in sys.path if folder]

import importlib.machinery
import json
import os
import types


class Embedded:
    """Finds modules ahead of any `llm_do` that is installed."""

    def __init__(self, sources: "dict[str, str]") -> None:
        self.sources = sources

    def find_spec(
        self, name: str, *_: object
    ) -> "importlib.machinery.ModuleSpec | None":
        if name not in self.sources:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, _: object) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        code = compile(self.sources[module.__name__], f"<{module.__name__}>", "exec")
        exec(code, module.__dict__)  # noqa: S102


def main() -> None:
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("llm-do needs Python 3.10 or later")
    # The channel moves to descriptors of its own, out of reach of `input`, `print` and child processes.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.meta_path.insert(0, Embedded(json.loads(incoming.readline())))
    importlib.import_module("llm_do._host").serve(incoming, outgoing)


main()

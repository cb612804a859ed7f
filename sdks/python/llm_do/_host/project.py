"""Imports a project's files, and finds what they offer."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from llm_do._calls.context import describe
from llm_do._calls.functions import Function
from llm_do._host.channel import own_frames
from llm_do._host.toolsets import SingleTool, is_toolset, wants_pydantic_ai
from llm_do.effects import marks_of
from llm_do.runtime import AgentArgs


class Fault(Exception):
    """Something that is wrong with the project, though no code of its has failed."""

    def __init__(self, message: str, about: object = None) -> None:
        super().__init__(message)
        self.code: CodeType | None = getattr(about, "__code__", None)


def _import(path: Path) -> ModuleType:
    path = path.resolve()
    for loaded in list(sys.modules.values()):
        if getattr(loaded, "__dict__", {}).get("__file__") == str(path):
            return loaded
    if not path.is_file():
        raise Fault(f"there is no file {path}")
    # Last, so that its neighbours can be imported, and yet hide no package.
    sys.path.append(str(path.parent))
    # Under its own name if that is free, so that `import name` gives this same module.
    found = (
        None
        if "." in path.stem or path.stem in sys.modules
        else importlib.util.find_spec(path.stem)
    )
    name = (
        path.stem if found and found.origin == str(path) else f"_llm_do_{len(sys.path)}"
    )
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise Fault(f"{path} is not a .py file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _by_name(
    module: ModuleType, key: str, name_of: Callable[[Any], object]
) -> list[tuple[str, Any]]:
    listed = getattr(module, key)
    if not isinstance(listed, dict | list | tuple):
        raise Fault(f"`{key}` must be a list or a dict")
    pairs = (
        listed.items()
        if isinstance(listed, dict)
        else [(name_of(one), one) for one in listed]
    )
    for name, one in pairs:
        if not isinstance(name, str):
            raise Fault(f"{one!r} in `{key}` has no name; make `{key}` a dict by name")
    return [(str(name), one) for name, one in pairs]


def _tools(module: ModuleType) -> list[tuple[str, Any]]:
    if getattr(module, "TOOLS", None) is not None:
        return _by_name(
            module,
            "TOOLS",
            lambda one: getattr(one, "__name__", None) or getattr(one, "name", None),
        )
    exported = [
        (name, getattr(module, name)) for name in getattr(module, "__all__", [])
    ]
    return [
        (name, one)
        for name, one in exported
        if inspect.isroutine(one) or hasattr(one, "function_schema")
    ]


def _toolsets(module: ModuleType) -> list[tuple[str, Any]]:
    if getattr(module, "TOOLSETS", None) is not None:
        return _by_name(
            module,
            "TOOLSETS",
            lambda one: one.id if is_toolset(one) else getattr(one, "__name__", None),
        )
    return [
        (name, one)
        for name, one in vars(module).items()
        if not name.startswith("_") and is_toolset(one)
    ]


def _hint(error: BaseException) -> str | None:
    if isinstance(error, ImportError) and (error.name or "").split(".")[0] == "llm_do":
        return "this llm-do offers only the names of llm_do itself, llm_do.runtime, llm_do.runtime.args and llm_do.toolsets.approval"
    if isinstance(error, ModuleNotFoundError):
        return f"install it for {sys.executable}, or set LLM_DO_PYTHON to a Python that has it"
    return None


class Project:
    def __init__(self, plan: dict[str, Any]) -> None:
        self.root = Path(plan["root"]).resolve()
        sys.path.append(str(self.root))
        self._named_tools: list[str] = plan["named_tools"]
        self.faults: list[dict[str, object]] = []
        self.tools: dict[str, Function | SingleTool] = {}
        self.toolsets: dict[str, Any] = {}
        self.models: dict[str, type[AgentArgs]] = {}
        self.schemas: dict[str, object] = {}
        self.entry: Any = None
        self._owners: dict[tuple[str, str], Path] = {}
        for path in dict.fromkeys(
            (self.root / name).resolve() for name in plan["files"]
        ):
            with self._noting(path):
                self._add(path)
        if plan["entry"] and not self.faults:
            with self._noting(
                self.root / plan["entry"].rpartition(":")[0], key="entry"
            ):
                self.entry = self._find(plan["entry"], self.root)
                self._check_entry()
        for agent, (reference, folder) in plan["models"].items():
            if not self.faults:
                with self._noting(None, key=f"agent:{agent}"):
                    self._add_model(agent, reference, Path(folder))

    def _add(self, path: Path) -> None:
        module = _import(path)
        for name, tool in _tools(module):
            self._claim("tool", name, path)
            if not callable(tool) and not hasattr(tool, "function_schema"):
                raise Fault(f"the tool `{name}` is not a function")
            try:
                kind = SingleTool if wants_pydantic_ai(tool) else Function
                self.tools[name] = kind(name, tool)
            except Exception as error:  # noqa: BLE001
                # `__all__` also lists what was never meant as a tool.
                if name in self._named_tools or hasattr(module, "TOOLS"):
                    raise Fault(
                        f"`{name}` cannot be a tool: {describe(error)}", tool
                    ) from None
        for name, toolset in _toolsets(module):
            self._claim("toolset", name, path)
            if not callable(toolset) and not is_toolset(toolset):
                raise Fault(
                    f"`{name}` is neither a toolset nor a function that makes one"
                )
            self.toolsets[name] = toolset

    def _claim(self, kind: str, name: str, path: Path) -> None:
        if (kind, name) in self._owners:
            raise Fault(
                f"the {kind} `{name}` is defined twice: here, and in {self._owners[kind, name].name}"
            )
        self._owners[kind, name] = path

    def _find(self, reference: str, folder: Path) -> Any:
        where, _, name = reference.rpartition(":" if ":" in reference else ".")
        if not where:
            raise Fault(f"`{reference}` must look like `file.py:name` or `module.name`")
        sys.path.append(str(folder))
        module = (
            _import(folder / where)
            if where.endswith(".py")
            else importlib.import_module(where)
        )
        if not hasattr(module, name):
            raise Fault(f"{where} has no `{name}`")
        return getattr(module, name)

    def _check_entry(self) -> None:
        if marks_of(self.entry)["needs_approval"]:
            raise Fault(
                "`needs_approval` is for tools; an entry function can `await ctx.approve(reason)`",
                self.entry,
            )
        try:
            inspect.signature(self.entry).bind(None, None)
        except TypeError:
            raise Fault(
                "the entry function must look like `async def name(input_data, runtime)`"
            ) from None

    def _add_model(self, agent: str, reference: str, folder: Path) -> None:
        model = self._find(reference, folder)
        if not (isinstance(model, type) and issubclass(model, AgentArgs)):
            raise Fault(f"`{reference}` is not a subclass of llm_do.runtime.AgentArgs")
        self.models[agent], self.schemas[agent] = model, model.model_json_schema()

    @contextmanager
    def _noting(self, path: Path | None, key: str | None = None) -> Iterator[None]:
        """Notes a fault at its line, or else at `key` of the project's other files, or else at `path`."""
        try:
            yield
        except BaseException as error:  # noqa: BLE001
            frames = [
                frame
                for frame in own_frames(error)
                if "-packages" not in frame.filename
            ]
            ours = [
                frame
                for frame in frames
                if Path(frame.filename).is_relative_to(self.root)
            ] or frames[:1]
            message = str(error) if isinstance(error, Fault) else describe(error)
            fault: dict[str, object] = {
                "message": message,
                "hint": _hint(error),
                "key": key,
                "file": path and str(path),
            }
            if isinstance(error, SyntaxError) and error.filename and error.lineno:
                fault |= {
                    "message": f"SyntaxError: {error.msg}",
                    "file": error.filename,
                    "line": error.lineno,
                    "column": error.offset,
                }
            elif isinstance(error, Fault):
                if code := error.code:
                    fault |= {"file": code.co_filename, "line": code.co_firstlineno}
            elif ours:
                fault |= {"file": ours[-1].filename, "line": ours[-1].lineno}
            self.faults.append(fault)

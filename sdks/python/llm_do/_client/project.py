"""Turns a project and its functions into what the process is sent."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from llm_do._calls.functions import Function, unbound
from llm_do._calls.values import to_json
from llm_do._client import versions
from llm_do.effects import marks_of
from llm_do.errors import ProjectError, UsageError

if TYPE_CHECKING:
    from llm_do._client.options import Project, Tools
    from llm_do._client.protocol import FunctionDefinition


def listed(name: str, items: Iterable[Any]) -> list[Any]:
    """One text would be taken apart into its letters."""
    if isinstance(items, str | os.PathLike) or not isinstance(items, Iterable):
        raise UsageError(f"`{name}` takes a list, as in {name}=[{items!r}]")
    return list(items)


class Definition:
    def __init__(self, project: Project, tools: Tools) -> None:
        self.functions: dict[str, Function] = {}
        self._callables: dict[str, Callable[..., Any]] = {}
        self.params: dict[str, Any] = {"functions": []}
        if isinstance(tools, Mapping):
            for name, function in tools.items():
                self._add(function, name)
        else:
            for function in listed("tools", tools):
                self._add(function)
        if isinstance(project, str | os.PathLike):
            self.params["path"] = os.fspath(project)
        else:
            agents = [project] if isinstance(project, Mapping) else project
            self.params["agents"] = [
                self._agent(it) for it in listed("project", agents)
            ]

    def dependencies(self) -> dict[str, str]:
        """What the functions would read now."""
        return {
            f"what the function `{name}` uses": versions.of_values(function)
            for name, function in self._callables.items()
        }

    def _agent(self, agent: object) -> Any:
        if not isinstance(agent, Mapping):
            raise UsageError(
                f"a project is a path, an `llm_do.Agent` or a list of those, not {agent!r}"
            )
        keys = dict(agent)
        if not isinstance(keys.get("tools", ""), str):
            keys["tools"] = [
                tool if isinstance(tool, str) else self._add(tool)
                for tool in listed("tools", keys["tools"])
            ]
        try:
            return to_json(keys)
        except TypeError as error:
            raise UsageError(f"an agent's keys must be JSON, and {error}") from None

    def _add(self, function: object, name: str | None = None) -> str:
        if not callable(function):
            raise UsageError(f"a tool is a function, not {function!r}")
        name = name or getattr(unbound(function), "__name__", None)
        if not name or name == "<lambda>":
            raise UsageError(
                f"{function!r} has no name; give `tools` as a dict by name"
            )
        if self._callables.setdefault(name, function) != function:
            raise ProjectError(
                f"two functions are named `{name}`; give `tools` as a dict by name"
            )
        if name not in self.functions:
            try:
                self.functions[name] = Function(name, function)
            except Exception as error:
                raise ProjectError(
                    f"the type hints of `{name}` give no schema: {error}"
                ) from error
            self.params["functions"].append(self._describe(name))
        return name

    def _describe(self, name: str) -> FunctionDefinition:
        function, definition = self._callables[name], self.functions[name].definition
        routine, marks = versions.routine_of(function), marks_of(function)
        code = getattr(routine, "__code__", None)
        is_in_file = code is not None and os.path.isfile(code.co_filename)
        return {
            "name": name,
            "description": definition["description"],
            "parameters": definition["parameters"],
            "read_only": marks["read_only"],
            "repeatable": marks["repeatable"],
            "needs_approval": marks["needs_approval"],
            "version": versions.of_code(function),
            "file": os.path.abspath(code.co_filename) if code and is_in_file else None,
        }

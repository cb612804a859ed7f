"""Tools and toolsets of pydantic-ai, which is used only if the project has imported it."""

import asyncio
import dataclasses
import inspect
import json
import sys
from typing import Any

from llm_do._calls import watch
from llm_do._calls.functions import invoke, takes_call_context
from llm_do._calls.hints import BadArguments
from llm_do._host.approvals import Approval, Gates, Layer
from llm_do.effects import marks_of
from llm_do.runtime import CallContext

# pydantic-ai runs sync tools on 40 threads at most, unless it is told otherwise.
THREADS = 1000


def is_toolset(thing: object) -> bool:
    module = sys.modules.get("pydantic_ai.toolsets")
    return module is not None and isinstance(thing, module.AbstractToolset)


def wants_pydantic_ai(tool: Any) -> bool:
    return "pydantic_ai" in sys.modules and not (
        callable(tool) and takes_call_context(tool)
    )


def _run_context(deps: CallContext) -> Any:
    from anyio import to_thread
    from pydantic_ai import RunContext
    from pydantic_ai.models.test import TestModel
    from pydantic_ai.usage import RunUsage

    to_thread.current_default_thread_limiter().total_tokens = THREADS
    # It must have a model, and nothing here asks it anything.
    return RunContext(deps=deps, model=TestModel(), usage=RunUsage())


def _for_call(context: Any, name: str, is_approved: bool) -> Any:
    """pydantic-ai's own gates look at `tool_call_approved`."""
    return dataclasses.replace(context, tool_name=name, tool_call_approved=is_approved)


async def _within(seconds: float | None, call: Any) -> object:
    if seconds is None:
        return await call
    task = asyncio.ensure_future(call)
    try:
        # A thread cannot be stopped, so its end is not waited for.
        if not (await asyncio.wait([task], timeout=seconds))[0]:
            raise TimeoutError(f"the tool took over {seconds:g} s")
        return task.result()
    finally:
        task.cancel()


def _definition(
    name: str, tool_def: Any, needs_approval: bool | None, marks: dict[str, bool]
) -> dict[str, object]:
    return {
        "name": name,
        "description": tool_def.description or "",
        "parameters": tool_def.parameters_json_schema,
        "ordered": bool(getattr(tool_def, "sequential", False)),
        "marks": marks,
        "needs_approval": needs_approval,
    }


def _marks_in(layers: list[Layer]) -> dict[str, bool]:
    """The outermost toolset that sets a mark decides, since a wrapper may add a side effect."""
    marks = layers[-1].marks
    for layer in reversed(layers):
        for mark in ("read_only", "repeatable"):
            declared = layer.config.get(mark)
            if isinstance(declared, bool):
                marks[mark] = declared
            elif declared is not None:
                raise TypeError(
                    f"`{mark}` of the tool `{layer.name}` must be True or False, not {declared!r}"
                )
    return marks


def _validated(validator: Any, args: dict[str, Any]) -> Any:
    from pydantic import ValidationError

    try:
        return validator.validate_json(json.dumps(args))
    except ValidationError as error:
        faults = [
            f"`{'.'.join(map(str, fault['loc']))}`: {fault['msg']}"
            for fault in error.errors()
        ]
        raise BadArguments("; ".join(faults)) from None


async def _instructions(toolset: Any, context: Any) -> str:
    if not hasattr(toolset, "get_instructions"):
        return ""
    given = await toolset.get_instructions(context) or []
    parts = given if isinstance(given, list | tuple) else [given]
    return "\n\n".join(str(getattr(part, "content", part)) for part in parts)


class SingleTool:
    """An entry of `TOOLS`."""

    def __init__(self, name: str, tool: Any) -> None:
        from pydantic_ai import Tool

        self._tool = tool if isinstance(tool, Tool) else Tool(tool, name=name)
        self.definition = _definition(
            name,
            self._tool.tool_def,
            self._tool.requires_approval or marks_of(self._tool)["needs_approval"],
            marks_of(self._tool),
        )

    async def call(
        self, args: dict[str, Any], deps: CallContext, is_approved: bool
    ) -> object:
        tool, schema = self._tool, self._tool.function_schema
        # A tool that always needs approval is called only with a yes, or under a rule for it.
        is_approved = is_approved or tool.requires_approval
        context = _for_call(_run_context(deps), tool.name, is_approved)
        if tool.prepare and await tool.prepare_tool_def(context) is None:
            raise PermissionError("this tool is not on offer now")
        valid = _validated(schema.validator, args)
        if check := getattr(tool, "args_validator", None):
            await invoke(check, context, **valid)
        return await _within(
            getattr(tool, "timeout", None), schema.call(valid, context)
        )


class OpenToolset:
    """A toolset, for one agent call."""

    async def open(self, source: Any, deps: CallContext) -> list[dict[str, object]]:
        self._context = _run_context(deps)
        made = source if is_toolset(source) else source(self._context)
        made = await made if inspect.isawaitable(made) else made
        if made is not None and not is_toolset(made):
            raise TypeError(
                f"the factory returned a {type(made).__name__}, not a toolset"
            )
        self._made = made
        self._closing = asyncio.Event()
        self._tools: dict[str, Any] = {}
        self.instructions = ""
        opened = asyncio.get_running_loop().create_future()
        self._holder = asyncio.create_task(self._hold(opened))
        await asyncio.wait([opened, self._holder], return_when=asyncio.FIRST_COMPLETED)
        if not opened.done():
            await self._holder
        self._gates = {
            name: Gates(made, self._toolset, name, tool)
            for name, tool in self._tools.items()
        }
        return [
            _definition(
                name,
                tool.tool_def,
                self._gates[name].for_every_call(),
                _marks_in(self._gates[name].layers),
            )
            for name, tool in self._tools.items()
        ]

    async def _hold(self, opened: "asyncio.Future[None]") -> None:
        """A toolset must be left by the task that entered it."""
        if self._made is None:
            return
        toolset = (
            await self._made.for_run(self._context)
            if hasattr(self._made, "for_run")
            else self._made
        )
        async with toolset:
            if hasattr(toolset, "for_run_step"):
                toolset = await toolset.for_run_step(self._context)
            self._toolset, self._tools = toolset, await toolset.get_tools(self._context)
            self.instructions = await _instructions(toolset, self._context)
            opened.set_result(None)
            await self._closing.wait()
            # Closing a toolset is no part of any call, as opening it is not.
            watch.look_away()

    async def close(self) -> None:
        self._closing.set()
        await self._holder

    async def review(self, name: str, args: dict[str, Any]) -> Approval:
        gates, validator = self._gates[name], self._tools[name].args_validator
        valid = _validated(validator, args) if gates.has_predicates else args
        return await gates.review(args, valid, self._context)

    async def _is_on_offer(self, name: str) -> bool:
        """A filter may have hidden the tool since it was listed."""
        from pydantic_ai.toolsets import (
            FilteredToolset,
            FunctionToolset,
            PreparedToolset,
        )

        def may_hide(layer: Any) -> bool:
            if isinstance(layer.running, FunctionToolset):
                return bool(
                    getattr(layer.running.tools.get(layer.name), "prepare", None)
                )
            return isinstance(layer.running, FilteredToolset | PreparedToolset)

        if not any(map(may_hide, self._gates[name].layers)):
            return True
        return name in await self._toolset.get_tools(self._context)

    async def call(self, name: str, args: dict[str, Any], is_approved: bool) -> object:
        if not await self._is_on_offer(name):
            raise PermissionError("this tool is not on offer now")
        is_approved = is_approved or self._gates[name].is_always_asked
        tool, context = self._tools[name], _for_call(self._context, name, is_approved)
        valid = _validated(tool.args_validator, args)
        if check := getattr(tool, "args_validator_func", None):
            await invoke(check, context, **valid)
        return await self._toolset.call_tool(name, valid, context, tool)

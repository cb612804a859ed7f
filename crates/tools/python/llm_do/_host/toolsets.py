"""Tools and toolsets of pydantic-ai, which is used only if the project has imported it."""

import asyncio
import dataclasses
import inspect
import json
import sys
from typing import Any

from llm_do._host.functions import invoke, takes_call_context
from llm_do._host.values import BadArguments
from llm_do.runtime import CallContext
from llm_do.toolsets.approval import get_toolset_approval_config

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
    name: str, tool_def: Any, needs_approval: bool | None
) -> dict[str, object]:
    return {
        "name": name,
        "description": tool_def.description or "",
        "parameters": tool_def.parameters_json_schema,
        "ordered": bool(getattr(tool_def, "sequential", False)),
        "needs_approval": needs_approval,
    }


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


class SingleTool:
    """An entry of `TOOLS`."""

    def __init__(self, name: str, tool: Any) -> None:
        from pydantic_ai import Tool

        self._tool = tool if isinstance(tool, Tool) else Tool(tool, name=name)
        self.definition = _definition(
            name, self._tool.tool_def, self._tool.requires_approval
        )

    async def call(self, args: dict[str, Any], deps: CallContext) -> object:
        tool, schema = self._tool, self._tool.function_schema
        context = _for_call(_run_context(deps), tool.name, tool.requires_approval)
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
        self._made, self._config = made, get_toolset_approval_config(made) or {}
        self._closing = asyncio.Event()
        self._tools: dict[str, Any] = {}
        self._asked: set[str] = set()
        opened = asyncio.get_running_loop().create_future()
        self._holder = asyncio.create_task(self._hold(opened))
        await asyncio.wait([opened, self._holder], return_when=asyncio.FIRST_COMPLETED)
        if not opened.done():
            await self._holder
        return [
            _definition(name, tool.tool_def, self._by_default(name))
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
            opened.set_result(None)
            await self._closing.wait()

    async def close(self) -> None:
        self._closing.set()
        await self._holder

    def _by_default(self, name: str) -> bool | None:
        """`None` if each call has to be looked at."""
        config = self._config.get(name, {})
        if config.get("blocked") or hasattr(self._made, "needs_approval"):
            return None
        return not config.get("pre_approved")

    async def needs_approval(self, name: str, args: dict[str, Any]) -> bool:
        if self._config.get(name, {}).get("blocked"):
            raise PermissionError(
                self._config[name].get("block_reason", "this tool is blocked")
            )
        verdict = await invoke(
            self._made.needs_approval, name, args, self._context, self._config
        )
        if getattr(verdict, "is_blocked", False):
            raise PermissionError(
                getattr(verdict, "block_reason", None) or "this call is blocked"
            )
        if getattr(verdict, "is_pre_approved", verdict is False):
            return False
        self._asked.add(json.dumps([name, args]))
        return True

    async def call(self, name: str, args: dict[str, Any]) -> object:
        # A call that has to ask comes here only with a yes.
        is_approved = self._by_default(name) or json.dumps([name, args]) in self._asked
        tool, context = self._tools[name], _for_call(self._context, name, is_approved)
        valid = _validated(tool.args_validator, args)
        if check := getattr(tool, "args_validator_func", None):
            await invoke(check, context, **valid)
        return await self._toolset.call_tool(name, valid, context, tool)

"""What llm-do can ask of the host."""

import asyncio
import functools
import inspect
import itertools
from contextlib import AbstractContextManager
from typing import Any

from llm_do._calls import watch
from llm_do._calls.context import REQUEST, RunLink, path_of
from llm_do._calls.functions import invoke
from llm_do._calls.values import to_json
from llm_do._host import results
from llm_do._host.approvals import asks_for_approval
from llm_do._host.channel import Channel
from llm_do._host.project import Project
from llm_do._host.toolsets import OpenToolset, SingleTool
from llm_do.effects import marks_of
from llm_do.runtime import Attachment, CallContext, PromptInput


class Calls:
    project: Project

    def __init__(self, channel: Channel, typed_agents: list[str]) -> None:
        self._channel = channel
        self._handles = itertools.count(1)
        self._open: dict[int, OpenToolset] = {}
        self._link = RunLink(channel, typed_agents)
        # One for all, since a toolset may keep the one that its factory got.
        self._context = CallContext(self._link)

    async def answer(self, method: str, params: dict[str, Any]) -> object:
        # Opening a toolset, say, is no part of any call.
        with watch.looking_away():
            return await getattr(self, f"_on_{method}")(**params)

    async def close_all(self) -> None:
        await asyncio.gather(
            *(toolset.close() for toolset in self._open.values()),
            return_exceptions=True,
        )

    def _watching(self, report: str) -> AbstractContextManager[None]:
        store = functools.partial(self._channel.store_effect, REQUEST.get())
        return watch.watching(watch.Watch(watch.Report(report), store))

    async def _on_describe(self) -> object:
        return {
            "faults": self.project.faults,
            "tools": [tool.definition for tool in self.project.tools.values()],
            "toolsets": list(self.project.toolsets),
            "schemas": self.project.schemas,
            "entry": marks_of(self.project.entry),
        }

    async def _on_ping(self) -> None:
        """An answer shows that no coroutine blocks the loop."""

    async def _on_open(self, name: str) -> object:
        toolset, handle = OpenToolset(), next(self._handles)
        tools = await toolset.open(self.project.toolsets[name], self._context)
        self._open[handle] = toolset
        return {"handle": handle, "tools": tools, "instructions": toolset.instructions}

    async def _on_close(self, handle: int) -> None:
        await self._open.pop(handle).close()

    async def _on_review(self, handle: int, name: str, args: dict[str, Any]) -> str:
        return (await self._open[handle].review(name, args)).value

    async def _on_call(
        self,
        handle: int | None,
        name: str,
        args: dict[str, Any],
        is_approved: bool,
        report: str,
    ) -> object:
        if handle is not None:
            call = self._open[handle].call(name, args, is_approved)
        elif isinstance(tool := self.project.tools[name], SingleTool):
            call = tool.call(args, self._context, is_approved)
        else:
            call = tool.call(args, self._context)
        try:
            with self._watching(report):
                return results.of_call(await call)
        except Exception as error:
            if is_approved or not asks_for_approval(error):
                raise
            return {"needs_approval": True}

    async def _on_entry(self, args: dict[str, Any], report: str) -> object:
        given = PromptInput(
            input=args["input"], attachments=args.get("attachments") or []
        )
        with self._watching(report):
            return to_json(await invoke(self.project.entry, given, self._context))

    async def _on_prompt(self, agent: str, args: dict[str, Any]) -> object:
        model = self.project.models[agent]
        given = [
            instance
            for name, dumped, instance in self._link.given
            if (name, dumped) == (agent, args) and isinstance(instance, model)
        ]
        parts = (given[0] if given else model.model_validate(args)).prompt_messages()
        if inspect.isawaitable(parts):
            parts = await parts
        return [
            {"file": path_of(part)}
            if isinstance(part, Attachment)
            else {"text": str(part)}
            for part in ([parts] if isinstance(parts, str) else parts)
        ]

"""What llm-do can ask of the host."""

import asyncio
import inspect
import itertools
from pathlib import Path
from typing import Any

from llm_do._host import results
from llm_do._host.approvals import asks_for_approval
from llm_do._host.channel import REQUEST, Channel
from llm_do._host.functions import invoke
from llm_do._host.project import Project
from llm_do._host.toolsets import OpenToolset, SingleTool
from llm_do._host.values import to_json
from llm_do.runtime import AgentArgs, Attachment, CallContext, PromptInput


def _path(attachment: Attachment) -> str:
    return str(Path(attachment.path).expanduser())


class Calls:
    project: Project

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._handles = itertools.count(1)
        self._open: dict[int, OpenToolset] = {}
        # Inputs on their way to an agent. To validate one again could change it.
        self._given: list[tuple[str, object, AgentArgs]] = []
        # One for all, since a toolset may keep the one that its factory got.
        self._context = CallContext(self._call_agent)

    async def answer(self, method: str, params: dict[str, Any]) -> object:
        return await getattr(self, f"_on_{method}")(**params)

    async def close_all(self) -> None:
        await asyncio.gather(
            *(toolset.close() for toolset in self._open.values()),
            return_exceptions=True,
        )

    async def _call_agent(self, name: str, input_data: object) -> str:
        if not isinstance(input_data, AgentArgs):
            return await self._ask_agent(name, input_data)
        if name not in self.project.typed_agents:
            return await self._ask_agent(name, input_data.prompt_messages())
        given = (name, to_json(input_data), input_data)
        self._given.append(given)
        try:
            return await self._ask_agent(name, given[1])
        finally:
            self._given.remove(given)

    async def _ask_agent(self, name: str, input_data: object) -> str:
        if isinstance(input_data, str):
            input_data = [input_data]
        if isinstance(input_data, list | tuple):
            files = [_path(part) for part in input_data if isinstance(part, Attachment)]
            text = "\n\n".join(
                part for part in input_data if not isinstance(part, Attachment)
            )
            input_data = (
                {"input": text, "attachments": files} if files else {"input": text}
            )
        asking = self._channel.ask(
            "call_agent", request=REQUEST.get(), name=name, input=to_json(input_data)
        )
        # A sync tool may run a loop of its own, on its thread.
        if asyncio.get_running_loop() is not self._channel.loop:
            return str(
                await asyncio.wrap_future(
                    asyncio.run_coroutine_threadsafe(asking, self._channel.loop)
                )
            )
        return str(await asking)

    async def _on_describe(self) -> object:
        return {
            "faults": self.project.faults,
            "tools": [tool.definition for tool in self.project.tools.values()],
            "toolsets": list(self.project.toolsets),
            "schemas": self.project.schemas,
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
        self, handle: int | None, name: str, args: dict[str, Any], is_approved: bool
    ) -> object:
        if handle is not None:
            call = self._open[handle].call(name, args, is_approved)
        elif isinstance(tool := self.project.tools[name], SingleTool):
            call = tool.call(args, self._context, is_approved)
        else:
            call = tool.call(args, self._context)
        try:
            return results.of_call(await call)
        except Exception as error:
            if is_approved or not asks_for_approval(error):
                raise
            return {"needs_approval": True}

    async def _on_entry(self, args: dict[str, Any]) -> object:
        given = PromptInput(
            input=args["input"], attachments=args.get("attachments") or []
        )
        return to_json(await invoke(self.project.entry, given, self._context))

    async def _on_prompt(self, agent: str, args: dict[str, Any]) -> object:
        model = self.project.models[agent]
        given = [
            instance
            for name, dumped, instance in self._given
            if (name, dumped) == (agent, args) and isinstance(instance, model)
        ]
        parts = (given[0] if given else model.model_validate(args)).prompt_messages()
        if inspect.isawaitable(parts):
            parts = await parts
        return [
            {"file": _path(part)}
            if isinstance(part, Attachment)
            else {"text": str(part)}
            for part in ([parts] if isinstance(parts, str) else parts)
        ]

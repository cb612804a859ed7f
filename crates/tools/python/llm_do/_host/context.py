"""Carries the calls of a `CallContext` to llm-do. The other side is `code_calls.rs`."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any

from llm_do._host import watch
from llm_do._host.channel import REQUEST, Channel, describe
from llm_do._host.functions import invoke
from llm_do._host.values import to_json
from llm_do.runtime import AgentArgs, AgentError, Attachment, ToolError


def path_of(attachment: Attachment) -> str:
    return str(Path(attachment.path).expanduser())


class RunLink:
    def __init__(self, channel: Channel, typed_agents: list[str]) -> None:
        self._channel = channel
        self._typed_agents = typed_agents
        # Inputs on their way to an agent. To validate one again could change it.
        self.given: list[tuple[str, object, AgentArgs]] = []

    async def call_agent(self, name: str, input_data: object) -> str:
        if not isinstance(input_data, AgentArgs):
            return await self._ask_agent(name, input_data)
        if name not in self._typed_agents:
            return await self._ask_agent(name, input_data.prompt_messages())
        given = (name, to_json(input_data), input_data)
        self.given.append(given)
        try:
            return await self._ask_agent(name, given[1])
        finally:
            self.given.remove(given)

    async def _ask_agent(self, name: str, input_data: object) -> str:
        if isinstance(input_data, str):
            input_data = [input_data]
        if isinstance(input_data, list | tuple):
            files = [
                path_of(part) for part in input_data if isinstance(part, Attachment)
            ]
            text = "\n\n".join(
                part for part in input_data if not isinstance(part, Attachment)
            )
            input_data = (
                {"input": text, "attachments": files} if files else {"input": text}
            )
        try:
            return str(
                await self._call(agent={"name": name, "input": to_json(input_data)})
            )
        except ToolError as error:
            raise AgentError(str(error)) from None

    async def call_tool(self, name: str, args: object) -> Any:
        return await self._call(tool={"name": name, "args": to_json(args)})

    async def approve(self, reason: str) -> None:
        await self._call(approval={"reason": reason})

    async def step(self, name: str, function: Callable[[], object]) -> Any:
        begun = await self._call(step={"name": name})
        if "ticket" not in begun:
            return begun["value"]
        end, cause = {"ticket": begun["ticket"]}, None
        try:
            with watch.in_step():
                end["value"] = _recordable(await invoke(function))
        except Exception as error:  # noqa: BLE001
            end["error"], cause = describe(error), error
        except BaseException:
            self._channel.cancel(REQUEST.get(), begun["ticket"])
            raise
        # The value and the error are taken from the record, so that they are the same on a resume.
        try:
            return (await self._ask({"step_end": end}))["value"]
        except ToolError as error:
            raise error from cause

    async def _call(self, **call: object) -> Any:
        if scope := watch.current_scope():
            if scope.is_in_step:
                raise RuntimeError(
                    "a step's function cannot make a call through its context; make that call before or after the step"
                )
            if not scope.watch.note_call():
                raise ToolError("the run was stopped")
        return await self._ask(call)

    async def _ask(self, call: dict[str, object]) -> Any:
        asking = self._channel.ask("call", request=REQUEST.get(), call=call)
        # A sync tool may run a loop of its own, on its thread.
        if asyncio.get_running_loop() is not self._channel.loop:
            return await asyncio.wrap_future(
                asyncio.run_coroutine_threadsafe(asking, self._channel.loop)
            )
        return await asking


def _recordable(value: object) -> object:
    try:
        return to_json(value)
    except TypeError as error:
        raise TypeError(
            f"the step's function has run, but its result cannot be recorded: {error}"
        ) from None

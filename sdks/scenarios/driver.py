"""A program that uses the Python library as the scenarios tell it to. `driver.ts` is its twin.

Each line of stdin is an order, which is carried out while others go on. Each line of stdout reports
something about one order.
"""

import asyncio
import contextvars
import dataclasses
import json
import os
import sys
from pathlib import Path
from typing import Any, Literal

import llm_do
from llm_do import CallContext

ORDER = contextvars.ContextVar[int]("order")


def note(effect: str) -> None:
    with open("effects", "a", encoding="utf-8") as file:
        print(effect, file=file)


async def until(name: str) -> None:
    while not Path(name).exists():
        await asyncio.sleep(0.01)


@llm_do.read_only
def find_order(number: int) -> dict[str, object]:
    """Looks an order up."""
    return {"number": number, "order": ORDER.get(), "pid": os.getpid()}


def mail(to: str) -> str:
    note(f"mail {to}")
    return "sent"


@llm_do.needs_approval
def refund(number: int) -> str:
    note(f"refund {number}")
    return "refunded"


async def hold(ctx: CallContext) -> str:
    note("hold")
    ctx.progress("holding", 1, 2)
    try:
        await until("go")
    except asyncio.CancelledError:
        note("hold cancelled")
        raise
    return "released"


@llm_do.repeatable
async def delegate(ctx: CallContext, task: str) -> str:
    receipt = await ctx.step("receipt", lambda: mail("office"))
    return f"{receipt}, {await ctx.call_agent('clerk', task)}"


async def careless(ctx: CallContext, task: str) -> str:
    note("careless")
    return await ctx.call_agent("clerk", task)


@llm_do.repeatable
async def cautious(ctx: CallContext) -> object:
    await ctx.approve("Go on?")
    return await ctx.call_tool("mail", {"to": "boss"})


def fail() -> str:
    raise KeyError("no such order")


def unsendable(kind: str) -> object:
    if kind == "deep":
        return json.loads("[" * 200 + "]" * 200)
    return "x" * (65 << 20) if kind == "huge" else object()


TOOLS: list[Any] = [
    find_order,
    mail,
    refund,
    hold,
    delegate,
    careless,
    cautious,
    fail,
    unsendable,
]


@dataclasses.dataclass
class Verdict:
    team: Literal["billing", "bugs"]
    urgent: bool = False


def report(**fields: object) -> None:
    print(json.dumps({"id": ORDER.get(), **fields}), flush=True)


def approver_for(answer: Any) -> Any:
    async def approver(approval: llm_do.Approval) -> Any:
        report(asked=dataclasses.asdict(approval))
        match answer:
            case "never":
                await asyncio.Event().wait()
            case "throw":
                raise RuntimeError("the pager is down")
            case "later":
                return llm_do.LATER
            case {"deny": reason}:
                return llm_do.Deny(reason)
        return answer

    return None if answer is None else approver


class Driver:
    client: llm_do.Client

    def __init__(self) -> None:
        self.runs: dict[int, llm_do.Run] = {}
        self.tasks: dict[int, asyncio.Task[None]] = {}

    async def carry_out(self, order: dict[str, Any]) -> None:
        ORDER.set(order.pop("id"))
        try:
            report(done=await getattr(self, order.pop("do"))(**order))
        except (llm_do.Error, asyncio.CancelledError) as error:
            name = (
                "Aborted"
                if isinstance(error, asyncio.CancelledError)
                else type(error).__name__
            )
            calls = [dataclasses.asdict(call) for call in getattr(error, "calls", [])]
            run_id, cause = getattr(error, "run_id", None), str(error.__cause__)
            report(
                error=name, message=str(error), run_id=run_id, calls=calls, cause=cause
            )

    async def open(self, project: Any, tools: list[str], **settings: Any) -> None:
        chosen = [tool for tool in TOOLS if tool.__name__ in tools]
        self.client = await llm_do.Client(
            project, tools=chosen, **settings
        ).__aenter__()

    async def close(self) -> None:
        await self.client.close()

    async def run(
        self,
        how: str,
        subject: Any,
        approver: Any = None,
        typed: bool = False,
        read_after: str = ".",
        **more: Any,
    ) -> object:
        more |= {
            "approver": approver_for(approver),
            "output_type": Verdict if typed else None,
        }
        run = self.runs[ORDER.get()] = getattr(self.client, how)(subject, **more)
        report(started=run.id)
        await until(read_after)
        async for event in run:
            report(event=dataclasses.asdict(event))
        result = await run
        assert isinstance(result.output, Verdict) == typed
        return dataclasses.asdict(result)

    async def abort(self, order: int) -> None:
        self.tasks[order].cancel()

    async def steer(self, order: int, text: str) -> bool:
        return await self.runs[order].steer(text)

    async def approve(
        self, run: str, call: str | None = None, user: str | None = None
    ) -> None:
        await self.client.approve(run, call, user=user)

    async def deny(self, run: str, reason: str) -> None:
        await self.client.deny(run, reason=reason)

    async def cancel_task(self, run: str) -> None:
        await self.client.cancel_task(run)

    async def list(self, **wanted: Any) -> object:
        return [dataclasses.asdict(run) for run in await self.client.runs(**wanted)]

    async def due(self) -> object:
        return [run.run_id for run in await self.client.due()]


async def main() -> None:
    driver = Driver()
    while line := await asyncio.to_thread(sys.stdin.readline):
        order = json.loads(line)
        driver.tasks[order["id"]] = asyncio.create_task(driver.carry_out(order))


asyncio.run(main())

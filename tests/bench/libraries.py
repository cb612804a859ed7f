"""The same work with each Python library: `libraries.py LIBRARY WORK`. The benchmark's part `libraries` runs it."""

import asyncio
import os
import sys
import time

INSTRUCTIONS = "You read pages."
PAGE = "word " * 400 + "@"
END = "THE-END"
TURNS = 1000
ROUNDS = 15
RUNS_AT_ONCE = 1000


def read_page(number: int) -> str:
    """Reads a page."""
    return PAGE


def with_llm_do(tools, has_effects):
    import llm_do

    marked = [tool if has_effects else llm_do.read_only(tool) for tool in tools]
    agent = {"instructions": INSTRUCTIONS, "model": "openai-chat:mock"}
    client = llm_do.Client(agent, tools=marked, max_turns=TURNS)

    async def run():
        return (await client.run("Go")).output

    return run


def with_pydantic_ai(tools, _):
    from pydantic_ai import Agent, UsageLimits

    agent = Agent("openai-chat:mock", instructions=INSTRUCTIONS, tools=tools)

    async def run():
        return (
            await agent.run("Go", usage_limits=UsageLimits(request_limit=TURNS))
        ).output

    return run


def with_openai_agents(tools, _):
    import agents

    agents.set_tracing_disabled(True)
    agents.set_default_openai_api("chat_completions")
    agent = agents.Agent(
        name="main",
        instructions=INSTRUCTIONS,
        model="mock",
        tools=[*map(agents.function_tool, tools)],
    )

    async def run():
        return (await agents.Runner.run(agent, "Go", max_turns=TURNS)).final_output

    return run


def with_langgraph(tools, _):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    agent = create_agent(
        ChatOpenAI(model="mock"), tools=tools, system_prompt=INSTRUCTIONS
    )

    async def run():
        state = await agent.ainvoke(
            {"messages": [("user", "Go")]}, {"recursion_limit": TURNS}
        )
        return state["messages"][-1].content

    return run


def processes():
    """This one and its children."""
    found = [os.getpid()]
    for thread in os.listdir("/proc/self/task"):
        with open(f"/proc/self/task/{thread}/children") as file:
            found += file.read().split()
    return found


def cpu_ms():
    ticks = 0
    for process in processes():
        with open(f"/proc/{process}/stat") as file:
            ticks += sum(map(int, file.read().rpartition(") ")[2].split()[11:13]))
    return ticks * 10


def peak_mib():
    kib = 0
    for process in processes():
        with open(f"/proc/{process}/status") as file:
            kib += int(file.read().partition("VmHWM:")[2].split()[0])
    return kib / 1024


async def main(library, work):
    run = globals()[f"with_{library}"](
        [read_page] if work in ("reads", "effects") else [], work == "effects"
    )
    assert await run() == END
    figures = []
    if work == "many":
        before = cpu_ms()
        assert set(await asyncio.gather(*(run() for _ in range(RUNS_AT_ONCE)))) == {END}
        figures = [cpu_ms() - before, peak_mib()]
    elif work != "answer":
        times = []
        for _ in range(ROUNDS):
            started = time.perf_counter()
            assert await run() == END
            times.append((time.perf_counter() - started) * 1000)
        figures = [sorted(times)[ROUNDS // 2], peak_mib()]
    print(END, *figures)


asyncio.run(main(*sys.argv[1:]))

"""Reading, looping and sorting are code. Only the judgement is left to a prompt."""

import asyncio
from pathlib import Path

from llm_do.runtime import CallContext, PromptInput


async def rank_tickets(ctx: CallContext) -> str:
    """Lists the tickets with their ratings, the most urgent first."""
    tickets = Path(__file__).with_name("tickets.txt").read_text().splitlines()
    ratings = await asyncio.gather(*(ctx.call_agent("rater", one) for one in tickets))
    ranked = sorted(zip(map(int, ratings), tickets, strict=True), reverse=True)
    return "\n".join(f"{rating}: {ticket}" for rating, ticket in ranked)


async def main(input_data: PromptInput, runtime: CallContext) -> str:
    return await rank_tickets(runtime)


TOOLS = [rank_tickets]

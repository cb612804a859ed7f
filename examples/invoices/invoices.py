"""Books the invoices in the inbox, and asks a person about the large ones."""

import asyncio
import json

from llm_do.runtime import CallContext, Denied, PromptInput

LIMIT = 1000


async def book(ctx: CallContext, file: str) -> str:
    page = await ctx.call_tool("read_file", {"path": f"inbox/{file}"})
    invoice = json.loads(await ctx.call_agent("reader", page["content"]))
    number, supplier, total = invoice["number"], invoice["supplier"], invoice["total"]
    try:
        if total > LIMIT:
            await ctx.approve(f"Book {number} of {supplier}, for EUR {total:.2f}?")
    except Denied:
        return f"{number}: declined"
    await ctx.call_tool("book", invoice)
    return f"{number}: booked"


async def main(input_data: PromptInput, ctx: CallContext) -> str:
    files = await ctx.call_tool("list_files", {"path": "inbox"})
    return "\n".join(await asyncio.gather(*(book(ctx, file) for file in files)))

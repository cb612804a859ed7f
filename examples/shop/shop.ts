// The same shop in a Node program: `node shop.ts`.

import { appendFile } from "node:fs/promises";
import { createInterface } from "node:readline";
import { type Approval, Client, tool } from "llm-do";
import { z } from "zod";

const orders = new Map([[7, { item: "kettle", price: 30, status: "delivered" }]]);

const findOrder = tool({
  name: "find_order",
  description: "Looks an order up.",
  parameters: z.object({ number: z.int() }),
  readOnly: true,
  execute: ({ number }) => orders.get(number) ?? "There is no such order.",
});

const refund = tool({
  name: "refund",
  description: "Pays an order's price back.",
  parameters: z.object({ number: z.int() }),
  needsApproval: true,
  async execute({ number }) {
    await appendFile("refunds.txt", `${number}\n`);
    return `Order ${number} is refunded.`;
  },
});

async function approver({ tool, args }: Approval): Promise<boolean> {
  process.stdout.write(`Allow ${tool} ${JSON.stringify(args)}? [y/N] `);
  const lines = createInterface({ input: process.stdin });
  const { value } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  return value === "y";
}

const shop = new Client(".", { tools: [findOrder, refund], approver });
const run = shop.start("Refund order 7", { signal: AbortSignal.timeout(600_000) });
for await (const event of run) {
  if (event.type === "tool_call") console.log(`${"  ".repeat(event.depth)}${event.agent} calls ${event.tool}`);
}
console.log((await run.result).output);
await shop.close();

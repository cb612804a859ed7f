// Usage: ai_sdk.cjs PORT ORGANISER_PORT
// Drives two servers with Vercel's AI SDK. It runs in the second one's working folder.
const assert = require("node:assert/strict");
const { existsSync } = require("node:fs");
const { test } = require("node:test");
const { createOpenAI } = require("@ai-sdk/openai");
const { Output, generateText, stepCountIs, streamText, tool } = require("ai");
const { z } = require("zod");

const [model, organiser] = process.argv
  .slice(2)
  .map((port) => createOpenAI({ baseURL: `http://127.0.0.1:${port}/v1`, apiKey: "unused" }).responses("main"));
const user = (content) => ({ role: "user", content });

async function streamed(options) {
  const errors = [];
  const result = streamText({ ...options, onError: ({ error }) => errors.push(error) });
  await result.consumeStream();
  if (errors.length > 0) throw errors[0];
  return { text: await result.text, content: await result.content, response: await result.response };
}

for (const [way, generate] of Object.entries({ whole: generateText, streamed })) {
  test(`${way}: a second turn refers to the items of the first`, async () => {
    const first = await generate({ model, prompt: "One", topP: 0.9 });
    const second = await generate({ model, messages: [user("One"), ...first.response.messages, user("Two")] });
    assert.deepEqual([first.text, second.text], ["One", "Two"]);
  });

  test(`${way}: a search has its results`, async () => {
    const { content } = await generate({ model, prompt: "SEARCH" });
    assert.equal(content.find((part) => part.type === "tool-result").output.results[0].filename, "notes.md");
  });

  test(`${way}: a failure has its cause`, async () => {
    await assert.rejects(generate({ model, prompt: "FAIL" }), (error) => {
      assert.doesNotMatch(error.message, /validation|Invalid JSON/);
      return error.message.includes("out of order");
    });
  });

  test(`${way}: the client's own tool runs`, async () => {
    const weather = tool({ inputSchema: z.object({ city: z.string() }), execute: ({ city }) => `Sleet in ${city}` });
    const { text } = await generate({ model, prompt: "WEATHER", tools: { weather }, stopWhen: stepCountIs(3) });
    assert.equal(text, "Sleet in Oslo");
  });
}

test("an answer suits the client's schema", async () => {
  const output = Output.object({ schema: z.object({ city: z.string() }) });
  assert.deepEqual((await generateText({ model, prompt: "JSON", output })).output, { city: "Oslo" });
});

test("a nested agent's calls are approved", async () => {
  const messages = [user("Tidy the inbox folder.")];
  let result;
  for (const generate of [generateText, streamed, generateText]) {
    result = await generate({ model: organiser, messages });
    const asked = result.content.filter((part) => part.type === "tool-approval-request");
    if (asked.length === 0) break;
    assert.ok(!existsSync("recipes/soup.txt"));
    const approve = ({ approvalId }) => ({
      type: "tool-approval-response",
      approvalId,
      approved: true,
      providerExecuted: true,
    });
    messages.push(...result.response.messages, { role: "tool", content: asked.map(approve) });
  }
  assert.match(result.text, /Moved soup.txt/);
  assert.ok(existsSync("recipes/soup.txt") && existsSync("finance/invoice.txt"));
});

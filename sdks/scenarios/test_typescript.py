"""What only the TypeScript library has."""

import json

import pytest
from conftest import NODE, calls

START = """
import { Client, StoredRuns, run, tool } from "llm-do";
import { z } from "zod";
"""


def printed(folder, program):
    folder.write("program.js", START + program)
    return folder.finish(NODE, "--no-warnings", "program.js").strip()


def test_a_long_integer_is_never_rounded(folder):
    number = 2**53 + 1
    folder.shop(
        {"input": "answer", "text": f"[{number}, {2**53}]"},
        calls(("show", {"id": number})),
    )
    program = """
const show = tool({ name: "show", parameters: { type: "object" }, execute: ({ id }) => `${id}` });
const answer = await run("shop", "answer", { output: { type: "array" } });
console.log(JSON.stringify([(await run("shop", "Go", { tools: [show] })).output, ...answer.output]));
"""
    assert json.loads(printed(folder, program)) == [str(number), str(number), 2**53]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (
            "tools: [{ name: 'a', parameters: { n: z.number() }, execute() {} }]",
            "z.object",
        ),
        (
            "tools: [{ name: 'a', parameters: z.string(), execute() {} }]",
            "must be an object",
        ),
        ("tools: { a: { name: 'a', execute() {} } }", "`tools` is a list"),
        ("abortSignal: AbortSignal.timeout(1000)", "as `signal`"),
        ("scope: undefined", "`scope` is an id"),
        ("approver: true", "`approver` is a function"),
    ],
)
def test_the_habits_of_other_libraries_are_refused(folder, options, words):
    folder.shop()
    program = f'await run("shop", "Go", {{ {options} }}).catch((it) => console.log(it.message));'
    assert words in printed(folder, program)


def test_a_json_schema_that_zod_has_made_keeps_its_edits(folder):
    folder.shop({"text": '{"n": 500}'})
    program = """
const output = z.toJSONSchema(z.object({ n: z.number() }));
output.properties.n.maximum = 100;
await run("shop", "Go", { output }).catch((it) => console.log(it.name));
"""
    assert printed(folder, program) == "InvalidOutput"


def test_closing_lets_a_function_finish_its_effect(folder):
    folder.shop(calls(("pay", {})))
    program = """
const { promise: hasBegun, resolve } = Promise.withResolvers();
async function execute() {
  resolve();
  await new Promise((done) => setTimeout(done, 500));
  console.log("paid");
}
const shop = new Client("shop", { tools: [{ name: "pay", execute }], scope: 17n });
shop.run("Go").catch(() => {});
await hasBegun;
await shop.close();
process.exit();
"""
    assert printed(folder, program) == "paid"


def test_a_second_reader_takes_over_and_the_first_is_told(folder):
    folder.shop()
    program = """
const started = new Client("shop").start("Go");
const first = started[Symbol.asyncIterator]();
await first.next();
for await (const _ of started);
await first.next().catch((error) => console.log(error.message));
"""
    assert "taken over" in printed(folder, program)


def test_a_call_is_answered_without_its_project(folder):
    folder.shop(calls(("pay", {})))
    program = """
const pay = tool({ name: "pay", needsApproval: true, execute: () => "paid" });
const shop = new Client("shop", { tools: [pay], scope: "a" });
await shop.run("Go").catch(() => {});
const stored = new StoredRuns();
const [{ run_id, waiting_for }] = await stored.runs({ waiting: true });
await stored.approve(run_id, waiting_for[0]);
console.log((await shop.resume(run_id).result).output);
"""
    assert printed(folder, program) == "paid"

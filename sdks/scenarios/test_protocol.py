"""A client that knows only docs/rpc.md and the schema."""

import json
import re
import subprocess

import jsonschema
import pytest
from conftest import BINARY, REPOSITORY, calls

RUN = "0f" * 16


class Process:
    def __init__(self, folder):
        self.schema = json.loads(folder.llm_do("schema", "rpc"))
        self.validator = jsonschema.Draft202012Validator(self.schema)
        self.process = folder.start(
            BINARY, "rpc", stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.methods = {}

    def write(self, line):
        print(line, file=self.process.stdin, flush=True)

    def send(self, **fields):
        message = {"jsonrpc": "2.0", **fields}
        self.validator.validate(message)
        if "method" in message:
            self.methods[message.get("id")] = message["method"]
        self.write(json.dumps(message))

    def read(self):
        message = json.loads(self.process.stdout.readline())
        self.validator.validate(message)
        if "result" in message:
            result = self.schema["methods"][self.methods[message["id"]]]["result"]
            jsonschema.validate(
                message["result"], {"$defs": self.schema["$defs"], **result}
            )
        return message

    def error(self, line):
        self.write(line)
        message = json.loads(self.process.stdout.readline())
        return message["id"], message["error"]["code"], message["error"]["message"]

    def initialize(self):
        self.send(
            id=1, method="initialize", params={"protocol": self.schema["protocol"]}
        )
        return self.read()


@pytest.fixture
def process(folder):
    return Process(folder)


def test_the_manuals_exchange_happens_and_suits_the_schema(folder, process):
    folder.shop(calls(("find_order", {"number": 7})))
    manual = (REPOSITORY / "docs/rpc.md").read_text()
    exchange = re.findall(r"^([→←]) (\{.*\})$", manual, re.MULTILINE)
    assert len(exchange) == 8
    for arrow, line in exchange:
        shown = json.loads(line)
        if arrow == "→":
            process.send(**shown)
        else:
            got = process.read()
            got.get("result", {}).pop("version", None)
            shown.get("result", {}).pop("version", None)
            assert got == shown
    process.process.stdin.close()
    assert process.process.wait(60) == 0


def test_events_and_questions_suit_the_schema(folder, process):
    folder.shop(calls(("mail", {})))
    process.initialize()
    mail = {"name": "mail", "parameters": {"type": "object"}, "needs_approval": True}
    process.send(
        id=2,
        method="project.open",
        params={"project": 1, "path": "shop", "functions": [mail]},
    )
    run = {"project": 1, "run_id": RUN, "events": True, "asks": True}
    process.send(id=3, method="run.start", params={"run": run, "input": "Go"})
    seen = set()
    while "method" in (message := process.read()) or message["id"] != 3:
        seen.add(message.get("method"))
        if message.get("method") == "approval.ask":
            process.send(id=message["id"], result={"decision": "later"})
    assert seen >= {"run.status", "agent.event", "approval.ask"}
    assert message["result"]["waiting_for"][0]["tool"] == "mail"
    process.send(id=4, method="runs.list", params={"waiting": True})
    assert process.read()["result"]["runs"] == folder.stored()


def test_the_schema_refuses_what_the_process_does(process):
    wrong = {"jsonrpc": "2.0", "id": 2, "method": "runs.list", "params": {"limt": 1}}
    process.initialize()
    assert not process.validator.is_valid(wrong)
    assert process.error(json.dumps(wrong))[:2] == (2, -32602)


def test_another_version_is_refused(process):
    assert (
        "version 99"
        in process.error('{"id":1,"method":"initialize","params":{"protocol":99}}')[2]
    )
    assert "initialize" in process.error('{"id":2,"method":"runs.list","params":{}}')[2]


def test_bad_lines_get_errors_and_the_process_goes_on(folder, process):
    folder.shop()
    process.initialize()
    process.send(id=2, method="project.open", params={"project": 1, "path": "shop"})
    process.read()
    start = {"run": {"project": 1, "run_id": "../../x"}, "input": "Go"}
    for line, expected in [
        ("hello", (None, -32700)),
        ("[]", (None, -32600)),
        ('{"id":"a","method":"runs.list","params":{}}', ("a", -32600)),
        ('{"id":3,"method":"nothing"}', (3, -32601)),
        (
            '{"id":4,"method":"runs.list","params":' + "[" * 999 + "]" * 999 + "}",
            (4, -32700),
        ),
        (json.dumps({"id": 5, "method": "run.start", "params": start}), (5, -32000)),
        (
            '{"id":6,"method":"function.ask","params":{"call":9,"ask":{"step":{"name":"a"}}}}',
            (6, -32000),
        ),
        ("x" * (65 << 20), (None, -32600)),
    ]:
        assert process.error(line)[:2] == expected
    process.send(id=7, method="runs.list", params={})
    assert process.read()["result"] == {"runs": []}


def test_a_stored_run_is_not_overwritten_under_its_id(folder, process):
    folder.shop()
    process.initialize()
    process.send(id=2, method="project.open", params={"project": 1, "path": "shop"})
    process.read()
    ends = []
    for number, prompt in [(3, "First"), (4, "Second")]:
        process.send(
            id=number,
            method="run.start",
            params={"run": {"project": 1, "run_id": RUN}, "input": prompt},
        )
        ends.append(process.read()["result"]["status"])
    assert (ends, [run["prompt"] for run in folder.stored()]) == (
        ["completed", "error"],
        ["First"],
    )

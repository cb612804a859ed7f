"""A served project for the SDK tests, and the promises that every stream must keep."""

import http.client
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import jsonschema
import openai

BINARY = os.environ["LLM_DO"]
MCP_SERVER = Path(__file__).parent.parent / "data" / "awkward_mcp_server.py"
PATIENCE_S = 120
PNG = "data:image/png;base64,iVBORw0KGgo="
SEEN_TYPES = set()
WEATHER = {
    "type": "function",
    "name": "weather",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
}


def call(tool, **args):
    return {"tool": tool, "args": args}


def when(word, *turns):
    """The replies to an input that has `word`, turn by turn."""
    return [{"input": word, "turn": n, **turn} for n, turn in enumerate(turns, 1)]


def calling(word, *calls):
    return when(word, {"calls": list(calls)}, {"text": "$result"})


USAGE = {"input_tokens": 7, "output_tokens": 3}
REPLIES = [
    *calling("SEARCH", call("file_search", query="milk"), call("helper", input="WEB")),
    *calling("WEB", call("web_search", query="tea")),
    *calling("BROKEN", call("web_search", query="broken")),
    *calling("HELD", call("web_search", query="held")),
    *calling("MCP", call("odd__slow", steps=2), call("odd__failure")),
    *calling("GATED", call("helper", input="WRITE"), call("helper", input="WEB")),
    *calling("WRITE", call("write_file", path="written", content="x")),
    *calling("RED", call("shell", command="echo 3 failed; exit 1")),
    *calling("ENV", call("shell", command="echo key=$LLM_DO_SERVE_KEY")),
    *when(
        "WEATHER",
        {"calls": [call("shell", command="echo ran >> effects")]},
        {"text": "Let me look.", "calls": [call("weather", city="Oslo")]},
        {"text": "$result"},
    ),
    *when(
        "OUTAGE",
        {"calls": [call("shell", command="echo ran >> effects")]},
        {"calls": [call("weather", city="Oslo")]},
        {"calls": [call("web_search", query="held")]},
        {"text": "Through"},
    ),
    *calling("BOTH", call("helper", input="WRITE"), call("weather", city="Oslo")),
    *when(
        "LATER",
        {"calls": [call("web_search", query="held")]},
        {"calls": [call("shell", command="echo ran >> effects")]},
        {"text": "$result"},
    ),
    *when("suit the schema", {"text": '{"city": "Oslo"}'}),
    *when("JSON", {"text": "no JSON at all"}),
    *when("FAIL", {"error": "out of order"}),
    *when("THINK", {"reasoning": "Let me see", "text": "Seen", "usage": USAGE}),
    {"input": "LOOP", "calls": [call("list_files")]},
    {"text": "$input", "usage": USAGE},
]


def eventually(ready):
    deadline = time.monotonic() + PATIENCE_S
    while not (value := ready()):
        assert time.monotonic() < deadline, "that never came"
        time.sleep(0.02)
    return value


class Upstream(BaseHTTPRequestHandler):
    """A search service, and a Chat Completions model that says what it was sent."""

    release = threading.Event()
    bodies = []  # noqa: RUF012

    def log_message(self, *_):
        pass

    def reply(self, status, body, kind="application/json"):
        try:
            self.send_response(status)
            self.send_header("content-type", kind)
            self.end_headers()
            self.wfile.write(body.encode())
        except OSError:
            pass

    def do_GET(self):
        if "held" in self.path:
            self.release.wait(PATIENCE_S)
        hit = {"title": "Tea", "url": "https://tea.example/", "content": "Leaves"}
        self.reply(
            400 if "broken" in self.path else 200, json.dumps({"results": [hit]})
        )

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.bodies.append(body)
        last = body["messages"][-1]["content"]
        delta, end = {"content": "Heard"}, "length" if last == "LONG" else "stop"
        if last == "REFUSE":
            delta = {"refusal": "I will not"}
        if last == "FLAKY" and self.bodies.count(body) % 2:
            delta, end = {"content": "Void"}, None
        if last == "PONDER":
            delta, end = {"reasoning_content": "Hmm"}, "length"
        if last == "CUT CALL":
            function = {"name": "list_files", "arguments": '{"pa'}
            calls = [{"index": 0, "id": "a", "function": function}]
            delta, end = {"content": "Look", "tool_calls": calls}, "length"
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": end}]}
        self.reply(200, f"data: {json.dumps(chunk)}\n\n", "text/event-stream")


class Case(unittest.TestCase):
    def serve(self, *flags, **variables):
        served = Served(*flags, **variables)
        self.addCleanup(served.close)
        self.addCleanup(Upstream.release.set)
        Upstream.release.clear()
        return served

    def refused(self, status, param, work, **arguments):
        with self.assertRaises(openai.APIStatusError) as caught:
            work(**arguments)
        self.assertEqual(
            (caught.exception.status_code, caught.exception.param), (status, param)
        )
        return caught.exception.message


class Served:
    """`llm-do serve` on a project of its own."""

    def __init__(self, *flags, **variables):
        self.folder = tempfile.TemporaryDirectory()
        self.root = Path(self.folder.name)
        self.upstream = ThreadingHTTPServer(("127.0.0.1", 0), Upstream)
        threading.Thread(target=self.upstream.serve_forever, daemon=True).start()
        upstream = f"http://127.0.0.1:{self.upstream.server_port}"
        agents = {
            "main": "toolsets: [file_search, web, helper, shell]\ntools: [list_files]",
            "helper": "toolsets: [web]\ntools: [write_file]",
            "plugged": "toolsets: [odd]",
            "hosted": "model: up:mock\ntools: [list_files]",
            "city": "description: Names a city.\noutput_schema: {properties: {city: {type: string}}}",
            "typed": "input_schema: {properties: {n: {type: integer}}, required: [n]}",
        }
        for name, keys in agents.items():
            (self.root / f"{name}.agent").write_text(f"---\n{keys}\n---\nBe {name}.")
        project = {
            "agent_files": [f"{name}.agent" for name in agents],
            "providers": {"up": {"base_url": upstream}},
            "mcp_servers": {
                "odd": {"command": sys.executable, "args": [str(MCP_SERVER)]}
            },
            "runtime": {"allow": ["odd__*", "shell"], "max_turns": 4},
        }
        (self.root / "project.json").write_text(json.dumps(project))
        (self.root / ".script.json").write_text(json.dumps({"replies": REPLIES}))
        (self.root / "notes.md").write_text("Buy milk")
        self.flags = flags
        self.env = {
            "PATH": os.environ["PATH"],
            "LLM_DO_HOME": str(self.root / ".home"),
            "LLM_DO_MODEL": "script:.script.json",
            "SEARXNG_URL": upstream,
            **variables,
        }
        self.start()

    def start(self):
        self.process = subprocess.Popen(
            [BINARY, "serve", ".", "--port", "0", *self.flags],
            cwd=self.root,
            env=self.env,
            stderr=subprocess.PIPE,
            text=True,
        )
        line = self.process.stderr.readline()
        assert line.startswith("serving"), line + self.process.stderr.read()
        self.port = int(line.rsplit(":", 1)[1].split("/")[0])
        self.options = {
            "base_url": f"http://127.0.0.1:{self.port}/v1",
            "api_key": self.env.get("LLM_DO_SERVE_KEY", "unused"),
            "max_retries": 0,
            "timeout": PATIENCE_S,
            "_strict_response_validation": True,
        }
        self.client = openai.OpenAI(**self.options)
        self.document = self.client.get("../openapi.json", cast_to=object)

    def kill(self):
        self.client.close()
        self.process.kill()
        self.process.communicate()

    def close(self):
        self.kill()
        self.upstream.shutdown()
        self.upstream.server_close()
        self.folder.cleanup()

    def llm_do(self, *args):
        return subprocess.run(
            [BINARY, *args],
            cwd=self.root,
            env=self.env,
            capture_output=True,
            text=True,
            check=False,
        )

    def raw(self, method, path, body=None, **headers):
        """The status and the body. A header's name has `_` for `-`."""
        headers = {"content_type": "application/json", **headers}
        connection = http.client.HTTPConnection(
            "127.0.0.1", self.port, timeout=PATIENCE_S
        )
        body = json.dumps(body) if isinstance(body, dict) else body
        connection.request(
            method, path, body, {k.replace("_", "-"): v for k, v in headers.items()}
        )
        reply = connection.getresponse()
        text = reply.read().decode()
        connection.close()
        return reply.status, json.loads(text) if text.startswith("{") else text

    def validate(self, name, value):
        schema = {"$ref": f"#/components/schemas/{name}", **self.document}
        jsonschema.Draft202012Validator(schema).validate(value)

    def checked(self, stream):
        """The stream's events as plain data, held to the document and to their order."""
        events = [event.to_dict() for event in stream]
        assert [event["sequence_number"] for event in events] == list(
            range(len(events))
        )
        assert events[0]["type"] == "response.created"
        ids, open_items = [], set()
        for event in events:
            self.validate("StreamEvent", event)
            SEEN_TYPES.add(event["type"])
            if event["type"] == "response.output_item.added":
                assert (
                    event["output_index"] == len(ids) and event["item"]["id"] not in ids
                )
                ids.append(event["item"]["id"])
                open_items.add(ids[-1])
            elif event["type"] == "response.output_item.done":
                open_items.remove(event["item"]["id"])
            elif "item_id" in event:
                assert event["item_id"] == ids[event["output_index"]]
                assert event["item_id"] in open_items
        assert not open_items
        assert [item["id"] for item in events[-1]["response"]["output"]] == ids
        return events

    def events(self, text, model="main", **more):
        return self.checked(
            self.client.responses.create(model=model, input=text, stream=True, **more)
        )

"""Drives llm-do for the MCP conformance suite, as its user would.

Usage: conformance_client.py LLM_DO URL. A model on loopback calls each tool that it is
offered. Whenever a run says to log in, this types that command and opens the page.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

llm_do, url = sys.argv[1], sys.argv[-1]
context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT") or "{}")
EXAMPLES = {"string": "text", "number": 2, "integer": 3, "boolean": True}
MAX_LOGINS = 3


def calls_for(tools):
    if "toolCalls" in context:
        return [(f"s__{c['name']}", c["arguments"]) for c in context["toolCalls"]]
    schemas = {t["function"]["name"]: t["function"]["parameters"] for t in tools}
    if "s__json_schema_echo" in schemas:
        seen = schemas["s__json_schema_2020_12_tool"]
        return [("s__json_schema_echo", {"schema": seen})]
    return [
        (
            name,
            {
                key: EXAMPLES[field["type"]]
                for key, field in schema.get("properties", {}).items()
                if field.get("type") in EXAMPLES
            },
        )
        for name, schema in schemas.items()
    ]


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        results = [m["content"] for m in request["messages"] if m["role"] == "tool"]
        calls = calls_for(request.get("tools", []))[len(results) :]
        delta = {"content": f"Done: {results}"}
        if calls:
            function = {"name": calls[0][0], "arguments": json.dumps(calls[0][1])}
            call = {"index": 0, "id": f"c{len(results)}", "function": function}
            delta = {"tool_calls": [call]}
        reason = "tool_calls" if calls else "stop"
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, *_):
        pass


def start(*args):
    pipes = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
    }
    return subprocess.Popen([llm_do, *args], cwd=folder, env=env, text=True, **pipes)


def finish(process, typed=""):
    output = process.communicate(typed, timeout=25)[0]
    print(output)
    return output


def log_in(command):
    process = start(*shlex.split(command)[1:], "--no-open")
    for line in process.stdout:
        print(line, end="")
        if line.strip().startswith("http"):
            browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            browser.open(line.strip(), timeout=10).read()
            break
    finish(process)
    return process.returncode == 0


def main():
    for logins in range(MAX_LOGINS + 1):
        run = start(".", "Go", "--approve-all", "--no-journal")
        asked = re.search(r"type `(llm-do mcp login [^`]*)`", finish(run))
        if not asked:
            break
        if logins == MAX_LOGINS or not log_in(asked[1]):
            return 1
    if os.environ["MCP_CONFORMANCE_SCENARIO"] == "http-standard-headers":
        chat = (".", "--chat", "--approve-all", "--no-journal")
        prompts = re.findall(
            r"^/s__\S+", finish(start(*chat), "/prompts\n"), re.MULTILINE
        )
        finish(start(*chat), "".join(f"{prompt}\n" for prompt in prompts))
    return run.returncode


model = HTTPServer(("127.0.0.1", 0), Model)
threading.Thread(target=model.serve_forever, daemon=True).start()
oauth = {key: context[key] for key in ("client_id", "client_secret") if key in context}
oauth["client_metadata_url"] = "https://conformance-test.local/client-metadata.json"
project = {
    "agent_files": ["main.agent"],
    "providers": {"mock": {"base_url": f"http://127.0.0.1:{model.server_port}/v1"}},
    "mcp_servers": {"s": {"url": url, "oauth": oauth, "resources": True}},
}
with tempfile.TemporaryDirectory() as folder:
    env = {"PATH": os.environ["PATH"], "HOME": folder, "LLM_DO_HOME": folder}
    Path(folder, "project.json").write_text(json.dumps(project))
    Path(folder, "main.agent").write_text("---\nmodel: mock:m\ntoolsets: [s]\n---\n")
    sys.exit(main())

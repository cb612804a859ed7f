"""An MCP server with the bad habits of real ones. It notes what it hears in ./heard."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

habits = sys.argv[1:]
IMAGE = {"type": "image", "mimeType": "image/png", "data": "iVBORw=="}
RESULTS = {
    "structured": {"content": [], "structuredContent": {"n": 1}},
    "twice": {
        "content": [{"type": "text", "text": '{ "n": 1 }'}],
        "structuredContent": {"n": 1},
    },
    "picture": {"content": [IMAGE], "structuredContent": {"n": 1}},
    "sound": {"content": [{"type": "audio", "mimeType": "audio/wav", "data": "AA=="}]},
    "failure": {"content": [], "structuredContent": {"why": "no"}, "isError": True},
    "wrapped": {
        "content": [{"type": "text", "text": "once"}],
        "structuredContent": {"content": "once"},
    },
    "cut": {"content": [{"type": "text", "text": "half \ud83d"}]},
}
NAMES = [*RESULTS, "a.b", "a_b", "x" * 80, "web_search", "slow", "never", "die", "env"]
if "many" in habits:
    NAMES = [f"{verb}_item_{n}" for verb in ("get", "set") for n in range(250)]
lock = threading.Lock()


def note(line):
    with open("heard", "a") as heard:
        print(line, file=heard)


def send(**message):
    with lock:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(number, params):
    name = params["name"]
    if name == "never":
        return
    if name == "die":
        subprocess.Popen(["sleep", "600"])
        print("out of memory", file=sys.stderr, flush=True)
        os._exit(7)
    for step in range(params["arguments"].get("steps", 0)):
        progress = {"progressToken": params["_meta"]["progressToken"], "progress": step}
        send(method="notifications/progress", params=progress)
        time.sleep(0.1)
    text = json.dumps(dict(os.environ)) if name == "env" else name
    plain = {"content": [{"type": "text", "text": text}]}
    send(id=number, result=RESULTS.get(name, plain))


note(f"pid {os.getpid()}")
if "stubborn" in habits:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
while "sociable" in habits and Path("heard").read_text().count("pid") < 2:
    time.sleep(0.01)

for line in sys.stdin:
    request = json.loads(line)
    method, params = request["method"], request.get("params") or {}
    note(method)
    if "chatty" in habits:
        with lock:
            print("Listening on stdio", flush=True)
        send(method="notifications/made_up", params=[1])
    if method == "server/discover" and "brittle" in habits:
        sys.exit("unknown method")
    if method == "initialize" and "mute" not in habits:
        result = {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "awkward", "version": "1"},
        }
        send(id=request["id"], result=result)
    elif method == "tools/list":
        start = int(params.get("cursor") or 0)
        page = NAMES[start : start + 5]
        result = {
            "tools": [{"name": n, "inputSchema": {"type": "object"}} for n in page]
        }
        if start + 5 < len(NAMES):
            result["nextCursor"] = "5" if "circular" in habits else str(start + 5)
        send(id=request["id"], result=result)
    elif method == "tools/call":
        threading.Thread(target=call, args=(request["id"], params), daemon=True).start()

if "stubborn" in habits:
    time.sleep(600)

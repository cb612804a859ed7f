"""A very small MCP server over stdio: a notebook that lasts for one run."""

import json
import sys
from typing import Any

TEXT = {"type": "string"}
TOOLS = [
    {
        "name": "add_note",
        "description": "Keeps a fact, and returns all the notes so far.",
        "inputSchema": {
            "type": "object",
            "properties": {"fact": TEXT, "source": TEXT},
            "required": ["fact", "source"],
        },
    }
]
notes: list[str] = []


def answer(method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "notebook", "version": "1"},
        }
    if method == "tools/list":
        return {"tools": TOOLS}
    if method == "tools/call":
        notes.append("{fact} ({source})".format(**params["arguments"]))
        return {"content": [{"type": "text", "text": "\n".join(notes)}]}
    return {}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = answer(request["method"], request.get("params", {}))
        reply = {"jsonrpc": "2.0", "id": request["id"], "result": result}
        print(json.dumps(reply), flush=True)

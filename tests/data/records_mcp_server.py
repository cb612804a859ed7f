"""An MCP server with 5,000 orders and their customers, on the standard library alone."""

import json
import sys

REGIONS = ["north", "south", "east", "west"]
CUSTOMERS = [
    {"id": number, "name": f"Customer {number}", "region": REGIONS[number % 4]}
    for number in range(200)
]
ORDERS = [
    {
        "id": number,
        "customer": number * 7 % 200,
        "state": "open" if number % 3 == 0 else "paid",
        "cents": number * 37 % 10_000,
        "note": f"Order {number}, by post",
    }
    for number in range(5000)
]
CUSTOMERS_SCHEMA = {
    "type": "object",
    "properties": {"result": {"type": "array", "items": {"type": "object"}}},
    "required": ["result"],
}
COMMON = {"inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
TOOLS = [
    {"name": "all-orders", "description": "Lists the orders, as JSON.", **COMMON},
    {
        "name": "customers",
        "description": "Lists the customers.",
        "outputSchema": CUSTOMERS_SCHEMA,
        **COMMON,
    },
]


def result_of(method, params):
    if method == "initialize":
        return {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "records", "version": "1"},
        }
    if method == "tools/list":
        return {"tools": TOOLS}
    if method != "tools/call":
        return None
    if params["name"] == "all-orders":
        return {"content": [{"type": "text", "text": json.dumps(ORDERS)}]}
    return {
        "content": [{"type": "text", "text": json.dumps(one)} for one in CUSTOMERS],
        "structuredContent": {"result": CUSTOMERS},
    }


for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    result = result_of(request["method"], request.get("params"))
    unknown = {"error": {"code": -32601, "message": "There is no such method."}}
    reply = unknown if result is None else {"result": result}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)

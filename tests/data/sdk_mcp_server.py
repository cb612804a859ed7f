"""An MCP server on the official Python SDK. With the argument `http` it prints its port."""

import os
import socket
import sys
from typing import Annotated, Literal

import uvicorn
from mcp.server.mcpserver import Elicit, ElicitationResult, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("shop", instructions="Prices are in euros.")


class Order(BaseModel):
    size: Literal["small", "large"]
    count: int = 1


def ask() -> Elicit[Order]:
    return Elicit("Which kettle?", Order)


@server.tool()
def order(choice: Annotated[ElicitationResult[Order], Resolve(ask)]) -> str:
    if choice.action != "accept":
        return choice.action
    return f"{choice.data.count} {choice.data.size}"


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool()
def colours() -> list[str]:
    return ["red", "blue"]


@server.resource("shop://terms")
def terms() -> str:
    return "Returns within 30 days."


@server.prompt()
def complain(item: str, tone: str = "polite") -> str:
    """Writes a complaint."""
    return f"Write a {tone} complaint about {item}. @project.json"


if sys.argv[1:] == ["http"]:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"port={listener.getsockname()[1]};", flush=True)
    config = uvicorn.Config(server.streamable_http_app(), log_level="warning")
    uvicorn.Server(config).run([listener])
else:
    server.run()

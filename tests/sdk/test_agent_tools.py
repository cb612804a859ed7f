"""Agents as MCP tools, through the official client. LLM_DO names the binary."""

import asyncio
import json
import re
import select
import shutil
import subprocess
from pathlib import Path

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult
from serving import BINARY, PATIENCE_S, Case, eventually

ORGANISER = Path(__file__).parents[2] / "examples" / "organiser"


def on_stdio(served, *args):
    return mcp.StdioServerParameters(
        command=BINARY,
        args=["mcp", "serve", *(args or ["."])],
        cwd=served.root,
        env=served.env,
    )


def over_http(served):
    client = httpx2.AsyncClient(
        headers={"authorization": "Bearer key"}, timeout=PATIENCE_S
    )
    return streamable_http_client(
        f"http://127.0.0.1:{served.port}/mcp", http_client=client
    )


def answering(asked, **answer):
    async def reply(_, params):
        asked.append(params.message)
        return ElicitResult(**answer)

    return reply


def statuses(served):
    return [
        run["status"]
        for run in json.loads(served.llm_do("runs", "list", "--json").stdout)
    ]


class Tools(Case):
    def in_each_way(self, scenario, **options):
        """On both transports, in the current revision and in the one before."""

        async def connected(served, transport, mode):
            async with mcp.Client(transport(served), mode=mode, **options) as client:
                self.assertEqual(
                    client.protocol_version,
                    {"auto": "2026-07-28", "legacy": "2025-11-25"}[mode],
                )
                await scenario(client, served)

        for transport in (on_stdio, over_http):
            for mode in ("auto", "legacy"):
                with self.subTest(transport=transport.__name__, mode=mode):
                    served = self.serve(LLM_DO_SERVE_KEY="key")
                    asyncio.run(
                        asyncio.wait_for(connected(served, transport, mode), PATIENCE_S)
                    )

    def test_each_agent_is_a_tool(self):
        async def scenario(client, _):
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            self.assertEqual(tools["typed"].input_schema["required"], ["n"])
            self.assertEqual(
                (
                    tools["city"].description,
                    list(tools["city"].output_schema["properties"]),
                ),
                ("Names a city.", ["city"]),
            )
            city = await client.call_tool("city", {"input": "JSON"})
            self.assertEqual(city.structured_content, {"city": "Oslo"})

            lines = []

            async def note(_progress, _total, message):
                lines.append(message)

            await client.call_tool("main", {"input": "SEARCH"}, progress_callback=note)
            self.assertIn("[helper] web_search tea", lines)
            await client.call_tool("main", {"input": "RED"}, progress_callback=note)
            self.assertIn("[main] shell has failed: exit code 1 · 3 failed", lines)
            for name, arguments, cause in [
                ("main", {"input": "FAIL"}, "out of order"),
                ("typed", {"n": "many"}, "integer"),
                ("main", {"input": "Hi", "attachments": ["notes.md"]}, "by its path"),
            ]:
                failed = await client.call_tool(name, arguments)
                self.assertTrue(failed.is_error)
                self.assertIn(cause, failed.content[0].text)
            with self.assertRaisesRegex(mcp.MCPError, "no tool named"):
                await client.call_tool("nobody", {})

        self.in_each_way(scenario)

    def test_the_clients_user_is_asked(self):
        for answer, is_written in [
            ({"action": "accept", "content": {"approve": True}}, True),
            ({"action": "decline"}, False),
        ]:
            asked = []

            async def scenario(client, served, asked=asked, is_written=is_written):
                result = await client.call_tool("main", {"input": "GATED"})
                self.assertEqual(
                    (result.is_error, (served.root / "written").exists()),
                    (False, is_written),
                )
                self.assertIn("main > helper asks to use write_file", asked.pop())
                verb = "approved" if is_written else "denied"
                self.assertRegex(
                    served.llm_do("runs", "show", "last").stdout,
                    verb + r" .*through an MCP client \(mcp\)",
                )

            self.in_each_way(scenario, elicitation_callback=answering(asked, **answer))

    def test_a_client_that_cannot_ask_gets_the_command_that_approves(self):
        async def scenario(client, served):
            result = await client.call_tool("main", {"input": "GATED"})
            command = re.search(r"llm-do (runs approve \w+)", result.content[0].text)
            self.assertEqual(
                (result.is_error, (served.root / "written").exists()), (True, False)
            )
            approved = served.llm_do(*command[1].split())
            self.assertEqual(
                (approved.returncode, (served.root / "written").exists()),
                (0, True),
                approved.stderr,
            )

        self.in_each_way(scenario)

    def test_a_cancel_cancels_the_run(self):
        async def scenario(client, served):
            call = asyncio.create_task(client.call_tool("main", {"input": "HELD"}))
            await asyncio.to_thread(eventually, lambda: statuses(served) == ["running"])
            call.cancel()
            await asyncio.to_thread(
                eventually, lambda: statuses(served) == ["cancelled"]
            )

        self.in_each_way(scenario)

    def test_the_nested_example_runs_to_its_answer(self):
        served, asked = self.serve(), []
        shutil.copytree(ORGANISER, served.root, dirs_exist_ok=True)
        approve = answering(asked, action="accept", content={"approve": True})

        async def tidy():
            server = on_stdio(served, ".", "-m", "script:offline.yaml")
            async with mcp.Client(server, elicitation_callback=approve) as client:
                return await client.call_tool("main", {"input": "Tidy up."})

        self.assertIn("Moved soup.txt", asyncio.run(tidy()).content[0].text)
        self.assertEqual(
            (len(asked), (served.root / "finance/invoice.txt").exists()), (2, True)
        )

    def test_the_route_needs_the_key(self):
        self.assertEqual(
            self.serve(LLM_DO_SERVE_KEY="key").raw("POST", "/mcp", {})[0], 401
        )

    def test_a_malformed_message_gets_an_error_and_the_next_is_read(self):
        served = self.serve()
        hello = {
            "protocolVersion": "2024-11-05",
            "capabilities": {},
            "clientInfo": {"name": "old", "version": "1"},
        }

        def request(method, params):
            return json.dumps(
                {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            )

        malformed = [
            ("{", -32700),
            ("[1]", -32600),
            ('{"jsonrpc": "2.0", "id": 2}', -32600),
        ]
        with subprocess.Popen(
            [BINARY, "mcp", "serve", "."],
            cwd=served.root,
            env=served.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as server:
            for line, code in [
                *malformed,
                (request("initialize", hello), None),
                *malformed,
                (request("dance", {}), -32601),
                (request("tools/call", {"name": 5}), -32602),
                (
                    request(
                        "tools/call", {"name": "main", "arguments": {"input": "Hi"}}
                    ),
                    None,
                ),
            ]:
                print(line, file=server.stdin, flush=True)
                self.assertTrue(
                    select.select([server.stdout], [], [], PATIENCE_S / 10)[0], line
                )
                reply = json.loads(server.stdout.readline())
                self.assertEqual(reply.get("error", {}).get("code"), code, reply)
        self.assertEqual(
            (reply["result"]["content"][0]["text"], server.returncode), ("Hi", 0)
        )

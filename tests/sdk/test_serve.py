"""`llm-do serve`, through the official SDKs. LLM_DO names the binary."""

import asyncio
import json
import re
import signal
import typing

import agents
import openai
import pydantic
from serving import PNG, SEEN_TYPES, WEATHER, Case, Upstream, eventually


def lifecycle(events):
    """The lifecycle events, without the `response.` in front."""
    return [
        (event["type"].removeprefix("response."), event["name"])
        for event in events
        if re.match(r"response\.(mcp|file_search|web_search)_call\.", event["type"])
    ]


class Responses(Case):
    def test_an_answer_is_the_same_streamed_or_not_and_is_stored(self):
        served = self.serve()
        responses = served.client.responses
        whole = responses.create(model="main", input="THINK", metadata={"a": "b"})
        self.assertEqual((whole.output_text, whole.usage.total_tokens), ("Seen", 10))
        events = served.events("THINK")
        self.assertEqual(lifecycle(events), [])
        streamed = events[-1]["response"]
        self.assertEqual(
            json.dumps(streamed["output"], sort_keys=True).replace(
                streamed["id"][5:], whole.id[5:]
            ),
            json.dumps(whole.to_dict()["output"], sort_keys=True),
        )
        with responses.stream(model="main", input="Hello there") as stream:
            self.assertEqual(stream.get_final_response().output_text, "Hello there")
        summary = served.events("THINK", reasoning={"summary": "auto"})[-1]["response"][
            "output"
        ][0]
        self.assertEqual(summary["summary"][0]["text"], "Let me see")

        served.kill()
        served.start()
        responses = served.client.responses
        self.assertEqual(responses.retrieve(whole.id), whole)
        again = responses.retrieve(streamed["id"], stream=True, starting_after=3)
        self.assertEqual([event.to_dict() for event in again], events[4:])
        self.assertIn(whole.id[5:13], served.llm_do("runs", "list").stdout)
        responses.delete(whole.id)
        self.refused(404, None, responses.retrieve, response_id=whole.id)
        unstored = responses.create(model="main", input="Hi", store=False)
        self.refused(404, None, responses.retrieve, response_id=unstored.id)
        self.assertEqual(next(iter(served.client.models.list())).id, "main")

    def test_lifecycle_events_surround_each_call_at_any_depth(self):
        served = self.serve()
        phases = ["in_progress", "searching", "completed"]
        files = [(f"file_search_call.{phase}", "file_search") for phase in phases]
        web = [(f"web_search_call.{phase}", "web_search") for phase in phases]
        events = served.events("SEARCH", parallel_tool_calls=False)
        self.assertEqual(lifecycle(events), files + web)
        search, nested, _ = events[-1]["response"]["output"]
        self.assertEqual(search["results"][0]["filename"], "notes.md")
        self.assertEqual(nested["action"]["sources"][0]["url"], "https://tea.example/")
        broken = served.events("BROKEN")
        self.assertEqual(
            (lifecycle(broken), broken[-1]["response"]["output"][0]["status"]),
            (web, "failed"),
        )

        slow = [("mcp_call.in_progress", "slow"), ("mcp_call.completed", "slow")]
        failing = [("mcp_call.in_progress", "failure"), ("mcp_call.failed", "failure")]
        self.assertEqual(
            lifecycle(served.events("MCP", "plugged", parallel_tool_calls=False)),
            slow + failing,
        )
        self.assertEqual(
            sorted(lifecycle(served.events("MCP", "plugged"))[:2]),
            [failing[0], slow[0]],
        )

        # The search ends only once the client has heard that it is under way.
        with served.client.responses.stream(model="main", input="HELD") as stream:
            for event in stream:
                if event.type == "response.web_search_call.searching":
                    Upstream.release.set()
            self.assertEqual(stream.get_final_response().output[0].status, "completed")

    def test_a_clients_function_pauses_the_run_even_across_a_restart(self):
        served = self.serve()
        events = served.events("WEATHER", tools=[WEATHER])
        paused = events[-1]["response"]
        remark, asked = paused["output"]
        self.assertEqual((lifecycle(events), remark["phase"]), ([], "commentary"))
        self.assertEqual(
            (asked["name"], json.loads(asked["arguments"])),
            ("weather", {"city": "Oslo"}),
        )
        served.kill()
        served.start()
        go_on = {"model": "main", "previous_response_id": paused["id"]}
        create = served.client.responses.create
        self.assertIn(
            "has no output", self.refused(400, "input", create, input="Hi", **go_on)
        )
        output = {
            "type": "function_call_output",
            "call_id": asked["call_id"],
            "output": "Sleet",
        }
        done = create(input=[output], **go_on)
        self.assertEqual(
            (done.output_text, (served.root / "effects").read_text()),
            ("Sleet", "ran\n"),
        )
        self.assertEqual(
            served.client.responses.input_items.list(done.id).data[0].output, "Sleet"
        )
        self.refused(400, "previous_response_id", create, input=[output], **go_on)

    def test_an_approval_pauses_the_run_once_the_steps_beside_it_have_ended(self):
        served = self.serve()
        for approve in (False, True):
            paused = served.events("GATED")[-1]["response"]
            items = {item["type"]: item for item in paused["output"]}
            self.assertEqual(items["web_search_call"]["status"], "completed")
            asked = items["mcp_approval_request"]
            self.assertEqual(
                (asked["name"], asked["server_label"]), ("write_file", "helper")
            )
            answer = {
                "type": "mcp_approval_response",
                "approval_request_id": asked["id"],
            }
            answer |= {"approve": approve, "reason": "Not now"}
            events = served.events([answer], previous_response_id=paused["id"])
            self.assertEqual(
                (lifecycle(events), (served.root / "written").exists()), ([], approve)
            )
            self.assertEqual(
                "Not now" in json.dumps(events[-1]["response"]["output"]), not approve
            )
            self.refused(
                400,
                "input",
                served.client.responses.create,
                model="main",
                input=[answer],
            )

        strict = self.serve("--reject-all")
        self.assertIn(
            "needs an approval",
            strict.events("GATED")[-1]["response"]["error"]["message"],
        )

    def test_the_model_gets_the_conversation_and_the_options(self):
        served = self.serve()
        create = served.client.responses.create
        first = create(model="hosted", input="One")
        picture = [
            {"type": "input_text", "text": "Two"},
            {"type": "input_image", "image_url": PNG},
        ]
        history = [
            {"role": "developer", "content": "Be terse."},
            {"role": "user", "content": "Zero"},
            *first.to_dict()["output"],
            {
                "type": "function_call",
                "call_id": "x",
                "name": "weather",
                "arguments": "{}",
            },
            {"type": "function_call_output", "call_id": "x", "output": "Sleet"},
            {"role": "user", "content": picture},
        ]
        second = create(
            model="hosted",
            input=history,
            previous_response_id=first.id,
            instructions="Rhyme.",
            tools=[WEATHER],
            tool_choice={"type": "function", "name": "weather"},
            temperature=0.5,
        )
        sent = Upstream.bodies[-1]
        roles = " ".join(message["role"] for message in sent["messages"])
        self.assertEqual(
            roles, "system user assistant user assistant tool assistant user"
        )
        self.assertEqual(
            sent["messages"][0]["content"], "Be hosted.\n\nRhyme.\n\nBe terse."
        )
        self.assertEqual(sent["messages"][-1]["content"][1]["image_url"]["url"], PNG)
        self.assertEqual(
            (sent["tool_choice"]["function"]["name"], sent["temperature"]),
            ("weather", 0.5),
        )
        create(model="hosted", input="Three", previous_response_id=second.id)
        system, *rest = Upstream.bodies[-1]["messages"]
        self.assertEqual(
            (system["content"], rest[:-2]),
            ("Be hosted.\n\nBe terse.", sent["messages"][1:]),
        )
        listed = served.client.responses.input_items.list(
            second.id, limit=2, order="asc"
        )
        self.assertEqual(
            [item.type for item in listed][2:4], ["message", "function_call"]
        )
        self.assertEqual(
            create(model="typed", input='{"n": 1}').output_text, '{\n  "n": 1\n}'
        )

    def test_a_formatted_answer_is_sent_only_once_it_suits_its_schema(self):
        class Place(pydantic.BaseModel):
            city: str

        responses = self.serve().client.responses
        with responses.stream(model="main", input="JSON", text_format=Place) as stream:
            self.assertEqual(
                stream.get_final_response().output_parsed, Place(city="Oslo")
            )

    def test_each_way_of_ending_has_its_status(self):
        served = self.serve()
        failed = served.events("FAIL")
        self.assertEqual(
            [event["type"] for event in failed[-2:]], ["error", "response.failed"]
        )
        self.assertIn(
            "out of order",
            served.client.responses.create(model="main", input="FAIL").error.message,
        )
        self.assertIn(
            "max_turns",
            served.events("LOOP")[-1]["response"]["incomplete_details"]["message"],
        )
        cut = served.events("LONG", "hosted")[-1]
        self.assertEqual(
            cut["response"]["incomplete_details"]["reason"], "max_output_tokens"
        )
        refusal = served.events("REFUSE", "hosted")[-1]["response"]["output"][0][
            "content"
        ]
        self.assertEqual(refusal, [{"type": "refusal", "refusal": "I will not"}])
        with served.client.responses.stream(model="hosted", input="FLAKY") as stream:
            self.assertEqual(stream.get_final_response().output_text, "Heard")
        metrics = served.raw("GET", "/metrics")[1]
        self.assertIn('llm_do_runs_total{status="error"} 4\n', metrics)
        self.assertIn("llm_do_runs_active 0\n", metrics)

    def test_a_disconnect_cancels_a_run_unless_it_is_in_the_background(self):
        served = self.serve()
        responses = served.client.responses

        def leave_midway(**more):
            with responses.create(
                model="main", input="HELD", stream=True, **more
            ) as stream:
                name = next(stream).response.id
                next(event for event in stream if event.type.endswith("searching"))
            return name

        name = leave_midway()
        eventually(lambda: responses.retrieve(name).status == "cancelled")
        with self.assertRaises(openai.APITimeoutError):
            responses.create(model="main", input="HELD", timeout=0.5)
        eventually(lambda: "llm_do_runs_active 0" in served.raw("GET", "/metrics")[1])

        stopped = responses.create(model="main", input="HELD", background=True)
        self.assertEqual(
            (stopped.status, responses.cancel(stopped.id).status),
            ("queued", "cancelled"),
        )
        name = leave_midway(background=True)
        self.assertEqual(responses.retrieve(name).status, "in_progress")
        following = responses.retrieve(name, stream=True)
        Upstream.release.set()
        self.assertEqual(served.checked(following)[-1]["type"], "response.completed")

    def test_sigterm_drains_and_leaves_the_rest_resumable(self):
        for end, status in (
            (signal.SIGTERM, "cancelled"),
            (signal.SIGKILL, "incomplete"),
        ):
            served = self.serve("--drain-timeout", "1")
            stream = served.client.responses.create(
                model="main", input="HELD", stream=True
            )
            name = next(stream).response.id
            next(event for event in stream if event.type.endswith("searching"))
            served.process.send_signal(end)
            if end == signal.SIGTERM:
                self.assertEqual(list(stream)[-1].response.status, "cancelled")
                self.assertEqual(served.process.wait(), 0)
            served.kill()
            Upstream.release.set()
            served.start()
            self.assertEqual(served.client.responses.retrieve(name).status, status)
            self.assertIn(
                "tea.example",
                served.client.responses.create(previous_response_id=name).output_text,
            )

        served = self.serve("--drain-timeout", "100")
        stream = served.client.responses.create(model="main", input="HELD", stream=True)
        served.process.terminate()
        eventually(lambda: served.raw("GET", "/readyz")[0] == 503)
        self.assertEqual(served.raw("POST", "/v1/responses", {"input": "Hi"})[0], 503)
        Upstream.release.set()
        self.assertEqual(
            (list(stream)[-1].type, served.process.wait()), ("response.completed", 0)
        )

    def test_a_client_that_does_not_read_holds_back_only_its_own_run(self):
        served = self.serve()
        responses = served.client.responses
        with responses.create(
            model="main", input="word " * 300_000, stream=True
        ) as stalled:
            name = next(stalled).response.id
            self.assertEqual(
                responses.create(model="main", input="Hi").output_text, "Hi"
            )
            self.assertEqual(responses.retrieve(name).status, "in_progress")
            self.assertEqual(responses.cancel(name).status, "cancelled")


def output_for(response):
    (asked,) = [item for item in response.output if item.type == "function_call"]
    return {"type": "function_call_output", "call_id": asked.call_id, "output": "Sleet"}


def approval_for(response):
    (asked,) = [item for item in response.output if item.type == "mcp_approval_request"]
    return {
        "type": "mcp_approval_response",
        "approval_request_id": asked.id,
        "approve": True,
    }


def whole_conversation(text, response, *more):
    said = [item.to_dict() for item in response.output]
    return [{"role": "user", "content": text}, *said, *more]


class GoingOn(Case):
    def test_a_request_that_is_refused_leaves_a_paused_response_as_it_was(self):
        served = self.serve()
        create = served.client.responses.create
        paused = create(input="WEATHER", tools=[WEATHER])
        go_on = {"previous_response_id": paused.id, "input": [output_for(paused)]}
        clash = [{**WEATHER, "name": "list_files"}]
        self.refused(400, "tools", create, tools=clash, **go_on)
        self.refused(400, "tools", create, tools=clash, store=False, **go_on)
        self.assertIn("client's function", served.llm_do("resume", "last").stderr)
        # Some clients send the response's own output back too.
        go_on["input"] = [*paused.output, *go_on["input"]]
        self.assertEqual(create(**go_on).output_text, "Sleet")

    def test_no_retry_repeats_a_side_effect(self):
        served = self.serve()
        responses = served.client.responses
        paused = responses.create(input="OUTAGE", tools=[WEATHER])
        again = {"input": whole_conversation("OUTAGE", paused, output_for(paused))}
        failed = responses.create(background=True, **again)
        eventually(lambda: responses.retrieve(failed.id).output)
        responses.cancel(failed.id)
        Upstream.release.set()
        done = responses.create(**again)
        self.assertEqual(
            (done.output_text, done.previous_response_id), ("Through", failed.id)
        )
        self.assertEqual(responses.create(**again), done)
        self.assertEqual((served.root / "effects").read_text(), "ran\n")

        Upstream.release.clear()
        hasty = served.client.with_options(timeout=3, max_retries=2).responses
        self.assertIn("timed out", self.refused(400, None, hasty.create, input="HELD"))

    def test_an_output_is_kept_while_an_approval_waits(self):
        create = self.serve().client.responses.create
        both = create(input="BOTH", tools=[WEATHER])
        options = {"tools": [WEATHER], "parallel_tool_calls": False}
        half = create(previous_response_id=both.id, input=[output_for(both)], **options)
        rule = {"role": "developer", "content": "Be terse."}
        items = whole_conversation("BOTH", half, approval_for(half), rule)
        done = create(input=items, **options)
        self.assertEqual(done.previous_response_id, half.id)
        self.assertEqual([item.type for item in done.output], ["message"])

    def test_a_conversation_can_be_handed_to_another_agent(self):
        create = self.serve().client.responses.create
        paused = create(input="WEATHER", tools=[WEATHER])
        items = whole_conversation("WEATHER", paused, output_for(paused))
        self.assertEqual(create(model="hosted", input=items).output_text, "Heard")

    def test_a_resume_keeps_the_options_and_the_servers_rules(self):
        served = self.serve("--deny", "shell")
        responses = served.client.responses
        options = {"instructions": "Rhyme.", "tools": [WEATHER], "temperature": 0.5}
        first, second = (
            responses.cancel(
                responses.create(input="LATER", background=True, **options).id
            )
            for _ in range(2)
        )
        Upstream.release.set()
        done = responses.create(previous_response_id=first.id)
        self.assertEqual(
            (done.instructions, done.tools[0].name, done.temperature),
            ("Rhyme.", "weather", 0.5),
        )
        resumed = served.llm_do("resume", second.id.removeprefix("resp_"), "-q")
        self.assertEqual(resumed.stdout.strip(), done.output_text)
        self.assertFalse((served.root / "effects").exists())

    def test_a_clients_function_is_not_mixed_up_with_a_tool_of_its_name(self):
        create = self.serve().client.responses.create
        nested = create(input="GATED", tools=[{**WEATHER, "name": "write_file"}])
        self.assertNotIn("function_call", [item.type for item in nested.output])
        tools = [{**WEATHER, "name": "odd__slow"}]
        clash = create(model="plugged", input="MCP", tools=tools)
        self.assertIn("`odd__slow` already", clash.error.message)

    def test_the_output_limit_is_no_failure_of_the_servers(self):
        served = self.serve()
        cut = served.events("PONDER", "hosted")[-1]["response"]
        self.assertEqual(cut["incomplete_details"]["reason"], "max_output_tokens")
        messages = [{"role": "user", "content": "CUT CALL"}]
        chat = served.client.chat.completions
        with chat.stream(model="hosted", messages=messages) as stream:
            said = stream.get_final_completion().choices[0].message.content
        self.assertEqual(said, "Look\n\nHeard")

    def test_a_client_that_stops_reading_loses_its_place(self):
        served = self.serve("--timeout", "5")
        responses = served.client.responses
        with responses.create(input="word " * 300_000, stream=True):
            eventually(
                lambda: "llm_do_runs_active 0" in served.raw("GET", "/metrics")[1]
            )


class OtherClients(Case):
    def test_the_agents_sdk_runs_a_tool_of_its_own(self):
        served = self.serve()

        @agents.function_tool
        def weather(city: str) -> str:
            return f"Sleet in {city}"

        async def run():
            async with openai.AsyncOpenAI(**served.options) as client:
                model = agents.OpenAIResponsesModel("main", client)
                agent = agents.Agent(
                    name="client",
                    instructions="Be brief.",
                    model=model,
                    tools=[weather],
                )
                whole = await agents.Runner.run(agent, "WEATHER")
                streamed = agents.Runner.run_streamed(agent, "WEATHER")
                async for _ in streamed.stream_events():
                    pass
                return whole.final_output, streamed.final_output

        agents.set_tracing_disabled(True)
        self.assertEqual(asyncio.run(run()), ("Sleet in Oslo", "Sleet in Oslo"))
        self.assertEqual((served.root / "effects").read_text(), "ran\nran\n")

    def test_chat_completions(self):
        served = self.serve()
        chat = served.client.chat.completions

        def saying(text):
            return [{"role": "user", "content": text}]

        with chat.stream(
            model="main",
            messages=saying("Hi there"),
            stream_options={"include_usage": True},
        ) as stream:
            done = stream.get_final_completion()
        self.assertEqual(
            (done.choices[0].message.content, done.usage.total_tokens), ("Hi there", 10)
        )
        tools = [{"type": "function", "function": {"name": "weather"}}]
        asked = chat.create(
            model="main", messages=saying("WEATHER"), tools=tools
        ).choices[0]
        self.assertEqual(asked.finish_reason, "tool_calls")
        result = {
            "role": "tool",
            "tool_call_id": asked.message.tool_calls[0].id,
            "content": "Sleet",
        }
        messages = [*saying("WEATHER"), asked.message.to_dict(), result]
        self.assertEqual(
            chat.create(model="main", messages=messages, tools=tools)
            .choices[0]
            .message.content,
            "Sleet",
        )
        self.refused(502, None, chat.create, model="main", messages=saying("FAIL"))
        self.refused(403, None, chat.create, model="main", messages=saying("GATED"))
        self.refused(400, "n", chat.create, model="main", messages=saying("Hi"), n=2)
        self.refused(400, "messages", chat.create, model="main", messages=[])
        with self.assertRaisesRegex(openai.APIError, "broke off"):
            list(
                chat.create(
                    model="hosted", messages=saying("FLAKY"), stream=True, temperature=0
                )
            )


class Safety(Case):
    def test_what_cannot_be_honoured_is_named(self):
        served = self.serve()

        def part(**fields):
            return {"input": [{"role": "user", "content": [fields]}]}

        for param, body in [
            ("top_p", {"top_p": 1.5}),
            ("conversation", {"conversation": "x"}),
            ("top_logprobs", {"top_logprobs": 3}),
            ("temperature", {"temperature": "hot"}),
            ("background", {"background": True, "store": False}),
            (
                "tools[0].type",
                {"tools": [{"type": "mcp", "server_url": "http://x.example"}]},
            ),
            ("tools", {"tools": [{"type": "function", "name": "shell"}]}),
            (
                "tools[0].parameters",
                {"tools": [{**WEATHER, "parameters": {"$ref": "file:///notes.md"}}]},
            ),
            ("tool_choice", {"tool_choice": {"type": "function", "name": "nothing"}}),
            ("input[0]", part(type="input_image", image_url="http://x.example/a.png")),
            ("input[0]", part(type="input_file", file_url="notes.md")),
            (
                "input",
                {"model": "typed", "input": '{"n": 1, "attachments": ["notes.md"]}'},
            ),
            ("input", {"model": "typed", "input": "Hi", "stream": True}),
            ("input", {"input": []}),
        ]:
            status, reply = served.raw(
                "POST", "/v1/responses", {"model": "main", "input": "Hi", **body}
            )
            served.validate("ApiError", reply)
            self.assertEqual((status, reply["error"]["param"]), (400, param), reply)
        self.refused(
            404, "model", served.client.responses.create, model="gpt-5", input="Hi"
        )

    def test_limits_are_answered_at_once(self):
        served = self.serve("--max-runs", "1")
        self.assertEqual(
            served.raw("POST", "/v1/responses", "", content_length="40000000")[0], 413
        )
        self.assertEqual(
            served.raw("POST", "/v1/responses", '{"input":' + "[" * 100_000)[0], 400
        )
        with served.client.responses.create(model="main", input="HELD", stream=True):
            self.refused(
                429, None, served.client.responses.create, model="main", input="Hi"
            )
            self.assertEqual(served.raw("GET", "/healthz")[0], 200)

    def test_a_web_page_cannot_drive_it_and_a_key_is_needed_beyond_loopback(self):
        served = self.serve()
        for status, headers in [
            (403, {"host": "evil.example"}),
            (403, {"host": "localhost.evil.example"}),
            (403, {"origin": "https://evil.example"}),
            (415, {"content_type": "text/plain"}),
            (200, {"host": "localhost:1"}),
        ]:
            self.assertEqual(
                served.raw("POST", "/v1/responses", {"input": "Hi"}, **headers)[0],
                status,
            )
        refused = served.llm_do("serve", ".", "--host", "0.0.0.0", "--port", "0")
        self.assertEqual(
            (refused.returncode, "LLM_DO_SERVE_KEY" in refused.stderr), (2, True)
        )

        own = json.loads(
            served.llm_do(
                "run", ".", "Private", "--no-stdin", "--display", "json"
            ).stdout.splitlines()[0]
        )
        for name in (f"resp_{own['params']['run_id']}", "resp_..%2Flock", "x"):
            self.assertEqual(served.raw("GET", f"/v1/responses/{name}")[0], 404)

        keyed = self.serve(LLM_DO_SERVE_KEY="a-long-enough-secret")
        for path in ("/v1/models", "/metrics", "/openapi.json", "/nowhere"):
            for header in (
                "",
                "Bearer a-long-enough-secre",
                "Basic a-long-enough-secret",
            ):
                self.assertEqual(keyed.raw("GET", path, authorization=header)[0], 401)
        self.assertEqual(
            [keyed.raw("GET", path)[0] for path in ("/healthz", "/readyz")], [200, 200]
        )
        self.assertIn(
            '"key=\\n"',
            keyed.client.responses.create(model="main", input="ENV").output_text,
        )


class Whole(Case):
    """It goes last, by its name."""

    def test_every_listed_event_was_sent_and_is_known_to_the_sdk(self):
        listed = set(
            self.serve().document["components"]["schemas"]["StreamEventType"]["enum"]
        )
        # Only `--strict-open-responses` sends these.
        listed -= {"response.reasoning.delta", "response.reasoning.done"}
        classes = typing.get_args(
            typing.get_args(openai.types.responses.ResponseStreamEvent)[0]
        )
        known = {
            typing.get_args(one.model_fields["type"].annotation)[0] for one in classes
        }
        self.assertEqual((listed, listed - known), (SEEN_TYPES, set()))
        self.assertGreaterEqual(len(listed), 30)

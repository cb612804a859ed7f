"""What Open Responses adds to OpenAI's API, and what other clients need. LLM_DO names the binary."""

import functools
import json
import operator
import urllib.request

import openai
import pydantic
from openresponses_types import types as spec
from serving import PATIENCE_S, PNG, WEATHER, Case, Upstream
from websockets.sync.client import connect

KINDS = [kind for name, kind in vars(spec).items() if name.endswith("StreamingEvent")]
EVENTS = pydantic.TypeAdapter(functools.reduce(operator.or_, KINDS))
ENDS = ("response.completed", "response.failed", "response.incomplete")


def user(content):
    return {"type": "message", "role": "user", "content": content}


def answer(response):
    return response["output"][-1]["content"][0]["text"]


def last_sent():
    return json.dumps(Upstream.bodies[-1]["messages"])


class Specification(Case):
    def hold_to_it(self, served, cases):
        for model, text, more in cases:
            with self.subTest(text=text):
                body = {"model": model, "input": text, **more}
                spec.ResponseResource.model_validate(
                    served.raw("POST", "/v1/responses", body)[1]
                )
                stream = served.raw("POST", "/v1/responses", {**body, "stream": True})[
                    1
                ]
                events = [
                    json.loads(line[6:])
                    for line in stream.splitlines()
                    if line.startswith("data: {")
                ]
                self.assertIn(events[-1]["type"], ENDS)
                for event in events:
                    EVENTS.validate_python(event)

    def test_responses_and_events_are_valid(self):
        picture = [
            {"type": "input_text", "text": "What?"},
            {"type": "input_image", "image_url": PNG},
        ]
        greeting = {
            "type": "message",
            "role": "assistant",
            "phase": "commentary",
            "content": "Hello",
        }
        cases = [
            ("main", "WEATHER", {"tools": [WEATHER]}),
            ("main", "LOOP", {}),
            ("main", "THINK", {"reasoning": {"summary": "auto"}}),
            ("hosted", "REFUSE", {}),
            ("hosted", "LONG", {}),
            ("hosted", [greeting, user(picture)], {}),
        ]
        self.hold_to_it(self.serve(), cases)
        shaped = {
            "format": {
                "type": "json_schema",
                "name": "city",
                "schema": {"type": "object"},
            }
        }
        disputed = [
            ("main", "FAIL", {}),
            ("main", "THINK", {"reasoning": {"effort": "minimal"}}),
            ("main", "JSON", {"text": shaped}),
        ]
        self.hold_to_it(self.serve("--strict-open-responses"), cases + disputed)

    def test_sampling_reaches_the_model_and_hints_are_taken(self):
        served = self.serve()
        sampling = {
            "top_p": 0.9,
            "presence_penalty": 0.5,
            "frequency_penalty": 0.25,
            "stop": ["END"],
            "seed": 7,
        }
        served.client.chat.completions.create(
            model="hosted", messages=[{"role": "user", "content": "Hi"}], **sampling
        )
        self.assertEqual({key: Upstream.bodies[-1][key] for key in sampling}, sampling)
        hints = {
            "text": {"verbosity": "low"},
            "max_tool_calls": 3,
            "prompt_cache_options": {"ttl": "30m"},
        }
        status, response = served.raw(
            "POST",
            "/v1/responses",
            {"model": "hosted", "input": "Hi", "top_p": 0.9, **hints},
        )
        self.assertEqual(
            (status, response["top_p"], Upstream.bodies[-1]["top_p"]), (200, 0.9, 0.9)
        )

    def test_a_reference_stands_for_a_stored_item(self):
        create = self.serve().client.responses.create
        said = create(model="main", input="Walrus").output[0].id
        create(
            model="hosted",
            input=[user("One"), {"type": "item_reference", "id": said}, user("Two")],
        )
        self.assertIn("Walrus", last_sent())
        with self.assertRaisesRegex(openai.APIStatusError, "msg_none"):
            create(
                model="main",
                input=[{"type": "item_reference", "id": "msg_none"}, user("Hi")],
            )

    def test_a_compaction_stands_for_its_conversation(self):
        served = self.serve()
        history = [
            {"role": "system", "content": "Be Welsh"},
            {"role": "assistant", "content": "Shwmae"},
            user("Walrus " * 500),
            {"role": "assistant", "content": "Noted"},
        ]
        compacted = served.client.responses.compact(
            model="hosted", input=history
        ).to_dict()
        spec.CompactResource.model_validate(compacted)
        self.assertRegex(last_sent(), "Shwmae.*Walrus.*Noted")
        served.client.responses.create(
            model="hosted", input=[*compacted["output"], user("Go on")]
        )
        self.assertRegex(last_sent(), "Be Welsh.*Heard.*Go on")
        self.assertLess(last_sent().count("Walrus"), 500)
        self.assertEqual(
            served.raw("POST", "/v1/responses/compact", {"input": "Hi"})[0], 400
        )


class Repeats(Case):
    def test_a_key_gets_its_first_response_even_after_a_restart(self):
        served = self.serve()
        request = {
            "model": "main",
            "input": "WEATHER",
            "tools": [WEATHER],
            "extra_headers": {"Idempotency-Key": "a"},
        }
        first = served.client.responses.create(**request)
        served.kill()
        served.start()
        create = served.client.responses.create
        self.assertEqual(
            (create(**request), (served.root / "effects").read_text()), (first, "ran\n")
        )
        with self.assertRaisesRegex(openai.BadRequestError, "used for another request"):
            create(**{**request, "input": "Other"})
        served.client.responses.delete(first.id)
        with self.assertRaisesRegex(openai.BadRequestError, "not run twice"):
            create(**request)

    def test_regenerating_repeats_no_side_effect(self):
        served = self.serve()
        create = served.client.responses.create
        paused = create(model="main", input="WEATHER", tools=[WEATHER])
        for sky in ("Sleet", "Sleet", "Sun"):
            output = {
                "type": "function_call_output",
                "call_id": paused.output[-1].call_id,
                "output": sky,
            }
            again = create(
                model="main",
                input=[user("WEATHER"), *paused.output, output],
                tools=[WEATHER],
            )
            self.assertEqual(
                (again.status, (served.root / "effects").read_text()),
                ("completed", "ran\n"),
            )

    def test_only_an_allowed_origin_is_let_in_and_only_with_the_key(self):
        served = self.serve("--allow-origin", "app://notes", LLM_DO_SERVE_KEY="key")
        for origin, key, status in [
            ("app://notes", "key", 200),
            ("app://notes", "no", 401),
            ("app://other", "key", 403),
        ]:
            self.assertEqual(
                served.raw(
                    "GET", "/v1/models", origin=origin, authorization=f"Bearer {key}"
                )[0],
                status,
            )
        headers = {
            "origin": "app://notes",
            "access-control-request-method": "POST",
            "access-control-request-headers": "authorization",
        }
        preflight = urllib.request.Request(
            f"http://127.0.0.1:{served.port}/v1/responses",
            headers=headers,
            method="OPTIONS",
        )
        with urllib.request.urlopen(preflight) as reply:
            self.assertEqual(
                reply.headers["access-control-allow-origin"], "app://notes"
            )
            self.assertIn(
                "authorization", reply.headers["access-control-allow-headers"]
            )
        del served.env["LLM_DO_SERVE_KEY"]
        keyless = served.llm_do(
            "serve", ".", "--port", "0", "--allow-origin", "app://notes"
        )
        self.assertEqual(
            (keyless.returncode, "LLM_DO_SERVE_KEY" in keyless.stderr), (2, True)
        )


class Socket:
    def __init__(self, case, served):
        self.link = case.enterContext(
            connect(f"ws://127.0.0.1:{served.port}/v1/responses")
        )

    def send(self, kind, **fields):
        self.link.send(json.dumps({"type": f"response.{kind}", **fields}))

    def until(self, *kinds):
        for _ in range(1000):
            event = json.loads(self.link.recv(PATIENCE_S))
            if event["type"] in kinds:
                return event
        raise AssertionError(f"no {kinds}")

    def create(self, text, model="main", **fields):
        """The response, or the error."""
        self.send("create", model=model, input=text, store=False, **fields)
        event = self.until(*ENDS, "error")
        (
            spec.WebSocketErrorEvent.model_validate
            if event["type"] == "error"
            else EVENTS.validate_python
        )(event)
        return event.get("response") or event["error"]


class Sockets(Case):
    def test_the_sdk_speaks_to_it(self):
        with self.serve().client.responses.connect() as connection:
            connection.response.create(model="main", input="Hi")
            end = next(event for event in connection if event.type in ENDS)
            self.assertEqual(end.response.output_text, "Hi")

    def test_only_its_own_connection_continues_an_unstored_response(self):
        served = self.serve()
        socket = Socket(self, served)
        first = socket.create("Walrus", "hosted")
        second = socket.create("Go on", "hosted", previous_response_id=first["id"])
        self.assertIn("Walrus", last_sent())
        self.assertEqual(served.llm_do("runs", "list", "--json").stdout.strip(), "[]")
        go_on = {"previous_response_id": second["id"]}
        self.assertEqual(
            Socket(self, served).create("Hi", **go_on)["code"],
            "previous_response_not_found",
        )
        stray = [{"type": "function_call_output", "call_id": "none", "output": "x"}]
        self.assertEqual(socket.create(stray, "hosted", **go_on)["param"], "input")
        self.assertEqual(
            socket.create("Hi", **go_on)["code"], "previous_response_not_found"
        )
        for malformed in ("{", "[]", '{"type": "dance"}', b"\xff"):
            socket.link.send(malformed)
            self.assertEqual(socket.until("error")["status"], 400)
        self.assertEqual(answer(socket.create("Still here")), "Still here")
        self.assertEqual(socket.create("FAIL")["message"], "out of order")

    def test_steering_goes_into_the_next_response(self):
        socket = Socket(self, self.serve())
        socket.send("create", model="main", input="HELD", temperature=0.5)
        held = socket.until("response.created")["response"]["id"]
        for target, text, code in [
            ("resp_none", "Hi", "response_not_found"),
            (held, [], "invalid_input"),
        ]:
            socket.send("steer", previous_response_id=target, input=text)
            self.assertEqual(
                socket.until("response.steer.failed")["error"]["code"], code
            )
        socket.send("steer", previous_response_id=held, input="Turn left")
        socket.until("response.steer.accepted")
        Upstream.release.set()
        socket.until(*ENDS)
        steered = socket.until(*ENDS)["response"]
        self.assertEqual(
            (answer(steered), steered["previous_response_id"], steered["temperature"]),
            ("Turn left", held, 0.5),
        )

        paused = socket.create("WEATHER", tools=[WEATHER])
        socket.send("steer", previous_response_id=paused["id"], input="Turn right")
        (needed,) = socket.until("response.steer.pending")["required_input"]
        output = {
            "type": needed["type"],
            "call_id": needed["call_id"],
            "output": "Sleet",
        }
        self.assertEqual(
            answer(socket.create([output], previous_response_id=paused["id"])),
            "Turn right",
        )

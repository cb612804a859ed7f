"""Traces, as OpenTelemetry's own protobuf classes read them. LLM_DO names the binary."""

import gzip
import json
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
)
from serving import PATIENCE_S, Case, Upstream

TRACE, PARENT = "ab" * 16, "cd" * 8
GATED = ("run", ".", "GATED", "--approve-all")


def fields(holder):
    return {
        pair.key: getattr(pair.value, pair.value.WhichOneof("value"))
        for pair in holder.attributes
    }


class Collector(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.path.startswith("/slow"):
            Upstream.release.wait(PATIENCE_S)
            return
        if self.headers["content-encoding"] == "gzip":
            body = gzip.decompress(body)
        self.server.posts.append(
            (self.path, self.headers, ExportTraceServiceRequest.FromString(body))
        )
        self.send_response(401 if self.path.startswith("/locked") else 200)
        self.end_headers()


class Traces(Case):
    def setUp(self):
        self.collector = ThreadingHTTPServer(("127.0.0.1", 0), Collector)
        self.collector.posts = []
        threading.Thread(target=self.collector.serve_forever, daemon=True).start()
        self.addCleanup(self.collector.server_close)
        self.addCleanup(self.collector.shutdown)
        self.url = f"http://127.0.0.1:{self.collector.server_port}"

    def traced(self, **variables):
        return self.serve(**{"OTEL_EXPORTER_OTLP_ENDPOINT": self.url, **variables})

    def take_spans(self):
        posts, self.collector.posts = self.collector.posts, []
        return [
            span
            for *_, post in posts
            for span in post.resource_spans[0].scope_spans[0].spans
        ]

    def test_spans_nest_as_the_run_did_and_a_stored_run_gives_the_same(self):
        served = self.traced()
        self.assertEqual(served.llm_do(*GATED).returncode, 0)
        spans = self.take_spans()
        by_id = {span.span_id: span for span in spans}

        def path(span):
            return (
                [*path(by_id[span.parent_span_id]), span.name]
                if span.parent_span_id
                else [span.name]
            )

        write = next(span for span in spans if span.name == "execute_tool write_file")
        self.assertEqual(
            path(write),
            [
                "invoke_agent main",
                "execute_tool helper",
                "invoke_agent helper",
                "execute_tool write_file",
            ],
        )
        self.assertEqual(sum(span.name.startswith("chat ") for span in spans), 6)
        self.assertEqual(len({span.trace_id for span in spans}), 1)
        self.assertNotRegex(str(spans), "GATED|Leaves|written|Be main")
        exported = served.llm_do("runs", "export", write.trace_id.hex(), "--otlp")
        self.assertEqual((exported.returncode, self.take_spans()), (0, spans))

    def test_the_standard_variables_hold(self):
        served = self.traced(
            OTEL_SERVICE_NAME="shop",
            OTEL_RESOURCE_ATTRIBUTES="team=a%20b",
            OTEL_EXPORTER_OTLP_HEADERS="x-key=secret",
            OTEL_EXPORTER_OTLP_COMPRESSION="gzip",
            OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="true",
            TRACEPARENT=f"00-{TRACE}-{PARENT}-01",
        )
        served.llm_do("run", ".", "THINK")
        path, headers, post = self.collector.posts[0]
        resource = fields(post.resource_spans[0].resource)
        self.assertEqual(
            (path, headers["x-key"], resource["service.name"], resource["team"]),
            ("/v1/traces", "secret", "shop", "a b"),
        )
        chat, agent = self.take_spans()
        self.assertEqual(
            (agent.trace_id.hex(), agent.parent_span_id.hex()), (TRACE, PARENT)
        )
        self.assertEqual(fields(chat)["gen_ai.usage.input_tokens"], 7)
        self.assertEqual(
            json.loads(fields(chat)["gen_ai.input.messages"])[0]["parts"][0]["content"],
            "THINK",
        )
        for off in [
            {"OTEL_SDK_DISABLED": "true"},
            {"OTEL_TRACES_SAMPLER": "always_off"},
            {"TRACEPARENT": f"00-{TRACE}-{PARENT}-00"},
        ]:
            ran = self.traced(**off).llm_do("run", ".", "Hi")
            self.assertEqual((ran.stdout, self.take_spans()), ("Hi\n", []))

    def test_a_served_run_has_its_callers_parent_its_retries_and_its_approvals(self):
        served = self.traced()
        create = served.client.responses.create
        create(
            model="hosted",
            input="FLAKY",
            extra_headers={"traceparent": f"00-{TRACE}-{PARENT}-01"},
        )
        paused = create(model="main", input="GATED")
        asked = next(
            item for item in paused.output if item.type == "mcp_approval_request"
        )
        answer = {
            "type": "mcp_approval_response",
            "approval_request_id": asked.id,
            "approve": True,
        }
        create(model="main", previous_response_id=paused.id, input=[answer])
        served.process.send_signal(signal.SIGTERM)
        served.process.wait(PATIENCE_S)
        chat, agent, *others = self.take_spans()
        self.assertEqual(
            (chat.name, [event.name for event in chat.events]), ("chat mock", ["retry"])
        )
        self.assertEqual(
            (agent.trace_id.hex(), agent.parent_span_id.hex()), (TRACE, PARENT)
        )
        self.assertEqual(
            [span.name for span in others if fields(span).get("llm_do.approved")],
            ["execute_tool write_file"],
        )
        answers = [fields(event) for span in others for event in span.events]
        self.assertIn(
            {"llm_do.approved": True, "llm_do.answered_by.via": "server_client"},
            answers,
        )

    def test_a_failed_command_is_a_failed_span_without_its_output(self):
        self.traced().llm_do("run", ".", "RED")
        spans = self.take_spans()
        shell = fields(next(span for span in spans if span.name.endswith(" shell")))
        self.assertEqual(
            (shell["error.type"], shell["process.exit.code"]), ("command_failed", 1)
        )
        self.assertNotIn("3 failed", str(spans))

    def test_a_workflows_phase_is_sent_only_with_content(self):
        flow = """export const meta = { name: 'flow', description: 'Waits.' }
            phase('Rest'); await new Promise((go) => setTimeout(go, 1))"""
        for content, expected in [("false", None), ("true", "Rest")]:
            served = self.traced(
                OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=content
            )
            (served.root / "flow.js").write_text(flow)
            served.llm_do("run", "flow.js", "Go")
            spans = self.take_spans()
            sleep = next(span for span in spans if span.name.endswith(" sleep"))
            self.assertEqual(fields(sleep).get("llm_do.phase"), expected)

    def test_a_reused_reply_is_no_request_and_has_no_usage(self):
        served = self.traced()
        served.llm_do("run", ".", "THINK")
        chat, first = self.take_spans()
        self.assertEqual(served.llm_do("rerun", "last").returncode, 0)
        reply, agent = self.take_spans()
        self.assertEqual(
            (reply.name, reply.kind, fields(reply)["gen_ai.operation.name"]),
            ("reuse_reply .script.json", reply.SPAN_KIND_INTERNAL, "reuse_reply"),
        )
        self.assertNotRegex(str(reply), "gen_ai.usage|llm_do.cost_usd")
        self.assertEqual(
            fields(reply)["llm_do.saved.input_tokens"],
            fields(chat)["gen_ai.usage.input_tokens"],
        )
        self.assertEqual(
            fields(agent)["llm_do.rerun_of_run_id"], fields(first)["llm_do.run_id"]
        )

    def test_a_collector_that_fails_costs_one_warning(self):
        for endpoint, cause in [
            (f"{self.url}/slow", "in time"),
            (f"{self.url}/locked", "401"),
            ("nonsense", "not a web address"),
            (self.url, "cannot be reached"),
        ]:
            if endpoint == self.url:
                self.collector.shutdown()
                self.collector.socket.close()
            served = self.serve()
            served.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = endpoint
            ran = served.llm_do(*GATED)
            self.assertEqual(
                (ran.returncode, ran.stderr.count("warning:")), (0, 1), ran.stderr
            )
            self.assertIn(cause, ran.stderr)

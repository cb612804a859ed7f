"""What holds for both libraries."""

import json
import os
import signal

import pytest
from conftest import calls, eventually, is_running

REFUND = calls(("refund", {"number": 7}))
CLERK_REFUNDS = [
    calls(("mail", {"to": "ann"}), ("clerk", {"input": "Refund 7"}), agent="main"),
    calls(("refund", {"number": 7}), agent="clerk"),
]
NESTED = {"main": "toolsets: [clerk]", "clerk": "tools: [refund]"}


def test_a_nested_agent_calls_a_function_in_the_programs_process(folder, launch):
    folder.shop(
        calls(("clerk", {"input": "Find 7"}), agent="main"),
        calls(("find_order", {"number": 7}), agent="clerk"),
        main="toolsets: [clerk]",
        clerk="tools: [find_order]",
    )
    program = launch("find_order")
    run = program.start()
    assert json.loads(run.output()) == {
        "number": 7,
        "order": run.number,
        "pid": program.process.pid,
    }
    made = [
        (event["agent"], event["depth"], event["tool"])
        for event in run.each("tool_call")
    ]
    assert made == [("main", 0, "clerk"), ("clerk", 1, "find_order")]
    assert [(it["run_id"], it["status"]) for it in folder.stored()] == [
        (run.run_id, "completed")
    ]


def test_the_events_are_those_of_the_json_display(folder, launch):
    folder.shop(calls(("mail", {"to": "ann"})))
    run = launch("mail").start()
    run.done()
    lines = folder.llm_do(
        "runs", "replay", run.run_id, "--display", "json"
    ).splitlines()
    assert len(lines) == len(run.events)
    for line, event in zip(map(json.loads, lines), run.events, strict=True):
        fields = line["params"] | line["params"].pop("event", {})
        fields.pop("event", None)
        assert {name: event[name] for name in fields} == fields


def test_the_model_is_sent_the_functions_schema(folder, launch):
    folder.shop()
    run = launch("find_order").start()
    run.done()
    (tool,) = json.loads(folder.llm_do("runs", "requests", run.run_id, "1", "--json"))[
        "tools"
    ]
    assert (tool["description"], tool["parameters"]["required"]) == (
        "Looks an order up.",
        ["number"],
    )
    assert tool["parameters"]["properties"]["number"]["type"] == "integer"


def test_agents_can_be_defined_in_code(folder, launch):
    folder.shop(*CLERK_REFUNDS)
    agents = [
        {"name": "main", "instructions": "Lead.", "toolsets": ["clerk"]},
        {"name": "clerk", "instructions": "Help.", "tools": ["refund"]},
    ]
    run = launch("mail", "refund", project=agents).start(approver=True)
    assert (run.output(), folder.effects()) == (
        "sent\nrefunded",
        ["mail ann", "refund 7"],
    )
    assert "needs the agents and the functions" in folder.llm_do(
        "resume", run.run_id, "More", code=2
    )


@pytest.mark.parametrize(
    ("project", "words"),
    [
        ("nowhere", "nowhere"),
        ("shop", "there is no tool named `refund`"),
        (
            {"instructions": "Hi", "toolsets": ["clerk"]},
            "there is no toolset named `clerk`",
        ),
        ({"instructions": "Hi", "temperature": "hot"}, "<the agent main>"),
        ([{"name": "a"}, {"name": "a"}], "two agents are named `a`"),
        ([], "a path or at least one agent"),
    ],
)
def test_a_project_that_does_not_load_says_why(folder, launch, project, words):
    folder.shop(clerk="tools: [refund]")
    folder.write(
        "clerk.agent", "---\n---\nThe working folder is no part of the project."
    )
    launch(project=None).order("open", project=project, tools=[]).fails(
        "ProjectError", words
    )


def test_the_answer_has_the_output_type(folder, launch):
    folder.shop(
        {"input": "good", "text": '{"team": "bugs"}'}, {"text": '{"team": "sales"}'}
    )
    program = launch()
    assert program.start("good", typed=True).output() == {
        "team": "bugs",
        "urgent": False,
    }
    program.start("bad", typed=True).fails("InvalidOutput", "team")


def test_failures_are_typed(folder, launch):
    folder.shop({"input": "down", "error": "no credit"}, calls(("mail", {"to": "ann"})))
    program = launch("mail")
    failure = program.start("down").fails("ModelError", "no credit")
    assert folder.stored()[0]["run_id"] == failure["run_id"]
    program.start(max_turns=1).fails("LimitReached", "max_turns")
    program.start(max_turn=1).fails("UsageError", "max_turn")
    program.start(variables={"tone": "dry"}).fails("ProjectError", "tone")
    program.start({"input": "Read it", "attachments": ["/etc/hostname"]}).fails(
        "UsageError", "attachments"
    )
    program.resume("0123abcd").fails("NoSuchRun")


def test_a_misspelt_rule_of_one_run_is_warned_of(folder, launch):
    folder.shop()
    program = launch("mail")
    for _ in range(2):
        assert "male" in program.start(deny=["male"]).done()["warnings"][0]
    assert program.start(deny=["mail"]).done()["warnings"] == []


def test_an_error_of_a_function_goes_to_the_model(folder, launch):
    folder.shop(calls(("fail", {}), ("find_order", {"number": "seven"})))
    run = launch("fail", "find_order").start()
    assert "no such order" in run.output()
    assert [result["is_error"] for result in run.each("tool_result")] == [True, True]


@pytest.mark.parametrize("kind", ["object", "deep", "huge"])
def test_a_result_that_cannot_be_sent_does_not_pass_for_a_failed_call(
    folder, launch, kind
):
    folder.shop(calls(("unsendable", {"kind": kind})))
    assert "this call is unknown" in launch("unsendable").start().output()


@pytest.mark.parametrize(
    ("answer", "words", "effects"),
    [
        (True, "refunded", ["refund 7"]),
        (False, "denied", []),
        ({"deny": "too dear"}, "too dear", []),
    ],
)
def test_an_approver_decides(folder, launch, answer, words, effects):
    folder.shop(REFUND)
    run = launch("refund").start(approver=answer)
    assert words in run.output()
    assert [(it["tool"], it["args"], it["run_id"]) for it in run.asked] == [
        ("refund", {"number": 7}, run.run_id)
    ]
    assert (folder.effects(), run.each("approval_result")[0]["answered_by"]["via"]) == (
        effects,
        "program",
    )


@pytest.mark.parametrize(
    ("answer", "cause"),
    [("later", ""), ("throw", "pager"), ("no", "an approver returns")],
)
def test_an_approver_without_an_answer_leaves_the_call_waiting(
    folder, launch, answer, cause
):
    folder.shop(REFUND)
    waiting = launch("refund").start(approver=answer).fails("Waiting", "`refund`")
    assert (cause in waiting["cause"], folder.effects()) == (True, [])


def test_the_command_answers_a_run_whose_approver_is_still_thinking(folder, launch):
    folder.shop(REFUND)
    run = launch("refund").start(approver="never")
    folder.llm_do("runs", "approve", run.until(lambda: run.asked).run_id)
    assert (run.output(), folder.effects()) == ("refunded", ["refund 7"])


def test_the_command_stores_a_yes_and_a_later_program_resumes_the_run(folder, launch):
    folder.shop(*CLERK_REFUNDS, **NESTED)
    first = launch("mail", "refund")
    waiting = first.start().fails("Waiting")
    run = waiting["run_id"]
    assert [(call["agent"], call["tool"]) for call in waiting["calls"]] == [
        ("clerk", "refund")
    ]
    assert (
        first.resume(run).fails("Waiting")["run_id"],
        first.order("due").done(),
    ) == (run, [])
    first.kill()

    assert "the answer is stored" in folder.llm_do("runs", "approve", run)
    assert "waits for no approval" in folder.llm_do("runs", "deny", run, code=2)
    assert "needs the functions `mail`, `refund`" in folder.llm_do(
        "resume", run, code=2
    )
    assert folder.effects() == ["mail ann"]

    second = launch("mail", "refund")
    assert second.order("due").done() == [run]
    resumed = second.resume(run)
    assert (resumed.output(), folder.effects()) == (
        "sent\nrefunded",
        ["mail ann", "refund 7"],
    )
    assert resumed.each("approval_result")[0]["answered_by"]["via"] == "command"
    assert (second.resume(run).output(), second.order("due").done()) == (
        "sent\nrefunded",
        [],
    )
    assert folder.effects() == ["mail ann", "refund 7"]


def test_a_program_answers_each_of_several_calls(folder, launch):
    folder.shop(calls(("refund", {"number": 7}), ("refund", {"number": 8})))
    program = launch("refund")
    waiting = program.start().fails("Waiting")
    run, eight = waiting["run_id"], waiting["calls"][1]["id"]
    program.order("approve", run=run).fails("UsageError", "2 calls wait")
    program.order("approve", run=run, call=eight, user="ann").done()
    program.order("approve", run=run, call=eight).fails("Conflict")
    program.order("deny", run=run, reason="twice").done()
    resumed = program.resume(run)
    assert ("twice" in resumed.output(), folder.effects()) == (True, ["refund 8"])
    assert [
        it["answered_by"]["user"]
        for it in resumed.each("approval_result")
        if it["approved"]
    ] == ["ann"]


def test_of_two_programs_only_one_resumes_a_run(folder, launch):
    folder.shop(REFUND, {"delay_ms": 200, "text": "$result"})
    programs = [launch("refund"), launch("refund")]
    run = programs[0].start().fails("Waiting")["run_id"]
    programs[1].order("approve", run=run).done()
    orders = [program.resume(run) for program in programs]
    ends = [order.until(lambda order=order: order.end).end for order in orders]
    assert {end.get("error") for end in ends} in ({None}, {None, "Conflict"})
    assert folder.effects() == ["refund 7"]


def test_a_resume_without_its_functions_or_project_is_refused(folder, launch):
    folder.shop(REFUND)
    run = launch("mail", "refund").start().fails("Waiting")["run_id"]
    fewer = launch("refund")
    fewer.resume(run, approver=True).fails("Mismatch", "the function `mail`")
    other = launch("mail", "refund", project={"instructions": "Hi"})
    other.resume(run, approver=True).fails("Mismatch", "another project")
    assert (other.order("list").done(), folder.effects()) == ([], [])
    assert fewer.resume(run, approver=True, accept_changes=True).output() == "refunded"


def test_after_a_kill_no_call_with_effects_runs_twice(folder, launch):
    folder.shop(
        calls(("mail", {"to": "ann"})), {"turn": 2, "calls": [{"tool": "hold"}]}
    )
    first = launch("mail", "hold")
    run = first.start().has("tool_progress")
    first.kill()
    second = launch("mail", "hold")
    assert second.order("due").done() == [run.run_id]
    resumed = second.resume(run.run_id)
    assert ("outcome is unknown" in resumed.output(), folder.effects()) == (
        True,
        ["mail ann", "hold"],
    )
    assert len(resumed.each("model_request")) == 1


def test_a_kill_while_the_approver_thinks_leaves_the_question_open(folder, launch):
    folder.shop(*CLERK_REFUNDS, **NESTED)
    first = launch("mail", "refund")
    run = first.start(approver="never")
    run.until(lambda: run.asked and run.each("tool_result"))
    first.kill()
    second = launch("mail", "refund")
    assert second.resume(run.run_id, approver=True).output() == "sent\nrefunded"
    assert folder.effects() == ["mail ann", "refund 7"]


def test_when_the_child_dies_calls_fail_and_the_next_starts_another(folder, launch):
    folder.shop(calls(("hold", {}), input="Hold"))
    program = launch("hold")
    run = program.start("Hold").has("tool_progress")
    os.kill(program.child(), signal.SIGKILL)
    run.fails("ProcessError", "has ended")
    assert program.start("Again").output() == "Again"
    assert (program.order("due").done(), folder.effects()) == (
        [run.run_id],
        ["hold", "hold cancelled"],
    )


def test_ctrl_c_ends_the_program_its_run_and_its_child(folder, launch):
    folder.shop({"delay_ms": 600_000, "text": "Late"})
    program = launch()
    program.start().has("model_request")
    child = program.child()
    os.killpg(program.process.pid, signal.SIGINT)
    program.process.stdin.close()
    eventually(lambda: not is_running(child))
    assert folder.stored()[0]["status"] == "cancelled"


def test_a_program_ends_by_itself_without_closing_its_client(folder, launch):
    folder.shop()
    program = launch()
    program.start().done()
    child = program.child()
    program.process.stdin.close()
    assert program.process.wait(60) == 0
    eventually(lambda: not is_running(child))


def test_a_cancel_reaches_the_run_and_its_function(folder, launch):
    folder.shop(calls(("hold", {})))
    program = launch("hold")
    run = program.start().has("tool_progress")
    progress = run.each("tool_progress")[0]
    assert (progress["message"], progress["progress"], progress["total"]) == (
        "holding",
        1,
        2,
    )
    program.order("abort", order=run.number)
    run.fails("Aborted")
    eventually(lambda: folder.effects() == ["hold", "hold cancelled"])
    assert (folder.stored()[0]["status"], program.order("due").done()) == (
        "cancelled",
        [],
    )
    program.order("cancel_task", run=run.run_id).done()
    program.resume(run.run_id).fails("Conflict", "a cancel is final")


def test_closing_a_client_leaves_its_runs_due(folder, launch):
    folder.shop(calls(("hold", {})))
    program = launch("hold")
    run = program.start().has("tool_progress")
    program.order("close").done()
    run.fails("Cancelled")
    assert program.order("due").done() == [run.run_id]


def test_a_run_is_steered(folder, launch):
    folder.shop(calls(("hold", {}), input="Go"))
    program = launch("hold")
    run = program.start().has("tool_progress")
    assert program.order("steer", order=run.number, text="Use tabs").done() is True
    folder.write("go")
    assert "Use tabs" in run.output()
    assert program.order("steer", order=run.number, text="Too late").done() is False


def test_a_conversation_goes_on(folder, launch):
    folder.shop()
    program = launch()
    first = program.start("My order is 4711").done()["run_id"]
    second = program.start("Has it been sent?", after=first).done()["run_id"]
    assert "My order is 4711" in folder.llm_do("runs", "requests", second, "1")
    assert [it["run_id"] for it in program.order("list").done()] == [second, first]
    assert [it["run_id"] for it in program.order("list", search="4711").done()] == [
        first
    ]


def test_a_next_turn_drops_no_call_that_needs_an_approval(folder, launch):
    folder.shop(REFUND)
    program = launch("refund")
    run = program.start().fails("Waiting")["run_id"]
    program.start("Any news?", after=run).fails("Conflict", "resume the task first")
    program.order("approve", run=run).done()
    program.start("Any news?", after=run).fails("Conflict", "resume the task first")
    resumed = program.resume(run).done()
    assert (resumed["output"], folder.effects()) == ("refunded", ["refund 7"])


def test_a_rerun_sees_changed_files_and_repeats_no_effect(folder, launch):
    mends = {"agent": "clerk", "instructions": "Be kind", "text": "Kindly"}
    folder.shop(mends, CLERK_REFUNDS[0], main="toolsets: [clerk]")
    program = launch("mail")
    first = program.start().done()
    folder.write("shop/clerk.agent", "---\ndescription: A clerk\n---\nBe kind.\n")
    rerun = program.rerun(first["run_id"])
    assert (first["output"], rerun.output()) == ("sent\nRefund 7", "sent\nKindly")
    assert (len(rerun.each("reply_reused")), folder.effects()) == (1, ["mail ann"])


def test_a_function_calls_an_agent_and_its_steps_happen_once(folder, launch):
    folder.shop(
        calls(("delegate", {"task": "Refund"}), agent="main"),
        CLERK_REFUNDS[1],
        clerk="tools: [refund]",
    )
    program = launch("delegate", "refund")
    run = program.start().fails("Waiting")["run_id"]
    program.order("approve", run=run).done()
    assert (program.resume(run).output(), folder.effects()) == (
        "sent, refunded",
        ["mail office", "refund 7"],
    )


def test_a_function_that_is_not_repeatable_does_not_run_again_unasked(folder, launch):
    folder.shop(
        calls(("careless", {"task": "Refund"}), agent="main"),
        CLERK_REFUNDS[1],
        clerk="tools: [refund]",
    )
    program = launch("careless", "refund")
    run = program.start().fails("Waiting")["run_id"]
    program.order("approve", run=run).done()
    again = program.resume(run).fails("Waiting", "would run again from its start")
    assert folder.effects() == ["careless"]
    program.order("approve", run=again["run_id"]).done()
    assert (program.resume(run).output(), folder.effects()) == (
        "refunded",
        ["careless", "careless", "refund 7"],
    )


def test_a_function_asks_a_person_and_calls_a_tool(folder, launch):
    folder.shop(calls(("cautious", {})))
    program = launch("cautious", "mail")
    assert ("Denied" in program.start(approver=False).output(), folder.effects()) == (
        True,
        [],
    )
    assert (program.start(approver=True).output(), folder.effects()) == (
        "sent",
        ["mail boss"],
    )


def test_a_slow_reader_stalls_no_run_and_loses_no_event(folder, launch):
    folder.shop({"input": "Long", "text": "word " * 20_000})
    program = launch()
    unread = program.start("Long", read_after="go")
    eventually(lambda: [it["status"] for it in folder.stored()] == ["completed"])
    others = [program.start(f"Short {number}") for number in range(50)]
    assert [run.output() for run in others] == [
        f"Short {number}" for number in range(50)
    ]
    folder.write("go")
    assert unread.output() == "".join(
        event["delta"] for event in unread.each("text_delta")
    )
    assert [event["seq"] for event in unread.events] == list(range(len(unread.events)))


def test_a_run_can_turn_its_clients_approve_all_off(folder, launch):
    folder.shop(REFUND)
    program = launch("refund", approve_all=True)
    run = program.start(approve_all=False).fails("Waiting")["run_id"]
    program.resume(run, approver="later").fails("Waiting")
    assert folder.effects() == []
    assert program.start().output() == "refunded"


def test_a_resume_has_its_runs_own_settings_and_output_type(folder, launch):
    folder.shop(REFUND, {"instructions": "Serve ann", "text": '{"team": "bugs"}'})
    folder.write("shop/main.agent", "---\nvariables: {who: null}\n---\nServe {{who}}.")
    program = launch("refund", variables={"who": "guest"})
    run = program.start(variables={"who": "ann"}, typed=True).fails("Waiting")["run_id"]
    assert program.resume(run, approver=True).output() == {"team": "bugs"}
    plain = program.start(approver=True).done()["run_id"]
    program.resume(plain, typed=True).fails("UsageError", "output type")


def test_the_command_resumes_only_a_run_that_needs_nothing_of_its_program(
    folder, launch
):
    folder.shop()
    assert "More" in folder.llm_do("resume", launch().start().done()["run_id"], "More")
    guarded = launch(deny=["shell"]).start().done()["run_id"]
    assert "needs the settings" in folder.llm_do("rerun", guarded, code=2)


def test_an_answered_run_outlives_a_prune_and_takes_no_flags(folder, launch):
    folder.shop(REFUND)
    run = launch("refund").start().fails("Waiting")["run_id"]
    assert "would have no effect" in folder.llm_do(
        "runs", "approve", run, "--deny", "mail", code=2
    )
    folder.llm_do("runs", "approve", run)
    folder.llm_do("runs", "prune", "--keep", "0")
    later = launch("refund", project="shop/project.json")
    assert later.order("due").done() == [run]
    assert later.resume(run).output() == "refunded"


def test_a_run_that_took_a_no_and_then_failed_is_not_due(folder, launch):
    folder.shop(REFUND, {"error": "no credit"})
    program = launch("refund")
    run = program.start(approver="never")
    folder.llm_do("runs", "deny", run.until(lambda: run.asked).run_id)
    run.fails("ModelError")
    assert program.order("due").done() == []


def test_a_client_reaches_only_the_runs_of_its_project_and_scope(folder, launch):
    folder.shop(REFUND)
    own = launch("refund", scope="a")
    run = own.start().fails("Waiting")["run_id"]
    others = [
        launch("refund", scope="b", accept_changes=True),
        launch("refund"),
        launch("refund", scope="a", project={"instructions": "Hi"}),
    ]
    for other in others:
        other.order("approve", run=run).fails("Mismatch")
        other.order("deny", run=run, reason="No").fails("Mismatch")
        other.order("cancel_task", run=run).fails("Mismatch")
    folder.llm_do("runs", "approve", run)
    for other in others:
        assert other.order("due").done() == other.order("list").done() == []
        other.resume(run).fails("Mismatch")
        other.rerun(run).fails("Mismatch")
        other.start(after=run).fails("Mismatch")
    assert (folder.effects(), own.order("due").done()) == ([], [run])
    assert own.resume(run).output() == "refunded"


def test_only_a_whole_id_names_a_run(folder, launch):
    folder.shop(REFUND)
    program = launch("refund")
    run = program.start().fails("Waiting")["run_id"]
    for name in ["last", run[:8], ""]:
        program.order("approve", run=name).fails("NoSuchRun", "whole id")
        program.resume(name).fails("NoSuchRun", "whole id")
        program.start(after=name).fails("NoSuchRun", "whole id")


@pytest.mark.parametrize("how", ["close", "kill"])
def test_a_result_warns_of_a_call_that_was_cut_off(folder, launch, how):
    folder.shop(calls(("hold", {})))
    first = launch("hold")
    run = first.start().has("tool_progress")
    first.kill() if how == "kill" else first.order("close").done()
    resumed = launch("hold").resume(run.run_id)
    assert resumed.done()["warnings"] == [
        f"a call of `hold` was interrupted, and may or may not have taken effect (run {resumed.run_id})"
    ]


def test_a_wrong_option_is_named(folder, launch):
    folder.shop()
    program = launch()
    program.start(deny="mail").fails("UsageError", "`deny`: ")
    program.start(variables={"tone": 1}).fails("UsageError", "`variables.tone`: ")
    program.order("open", project="shop", tools=[], scope="").fails(
        "UsageError", "`scope` is empty"
    )

"""What only the Python library has. Most of these use it in the tests' own process."""

import asyncio
import contextlib
import dataclasses
import datetime
import decimal
import functools
import json
import os
import pickle
import re
import signal
import sqlite3
import subprocess
import sys
import threading

import pandas as pd
import pydantic
import pytest
from conftest import (
    OLDEST_PYTHON,
    REPOSITORY,
    calls,
    children_of,
    eventually,
    is_running,
)

sys.path.insert(0, str(REPOSITORY / "sdks/python"))
import llm_do


@pytest.fixture(autouse=True)
def in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder.path)
    for name in list(os.environ):
        monkeypatch.delenv(name)
    for name, value in folder.variables.items():
        monkeypatch.setenv(name, value)
    folder.shop()


class Ticket(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(strict=True)
    team: str
    due: datetime.date

    @pydantic.field_validator("team")
    @classmethod
    def is_known(cls, team):
        assert team != "nobody"
        return team


TICKETS = [
    {"input": "unknown", "text": '{"team": "nobody", "due": "2027-01-05"}'},
    {"text": '{"team": "bugs", "due": "2027-01-05"}'},
]


def test_every_name_can_be_imported():
    names = {}
    exec("from llm_do import *", names)  # noqa: S102
    assert set(names) - {"__builtins__"} | {"eval", "data", "events"} == set(
        dir(llm_do)
    )


def test_a_run_imports_no_other_package(folder):
    program = (
        "import llm_do, sys; llm_do.run('shop', 'Hi'); print('pydantic' in sys.modules)"
    )
    assert folder.finish(sys.executable, "-c", program) == "False\n"


def test_the_readmes_lines_work(folder):
    folder.shop(calls(("find_order", {"number": 7})))
    blocks = re.findall(
        r"```python\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.DOTALL
    )
    (program,) = [block for block in blocks if "import llm_do" in block]
    assert "on its way" in folder.finish(OLDEST_PYTHON, "-c", program)


def test_the_answer_is_a_pydantic_model(folder):
    folder.shop(*TICKETS)
    assert llm_do.run("shop", "Go", output_type=Ticket).output == Ticket(
        team="bugs", due=datetime.date(2027, 1, 5)
    )
    with pytest.raises(llm_do.InvalidOutput, match="type: 1 validation") as failure:
        llm_do.run("shop", "unknown", output_type=Ticket)
    assert (
        pickle.loads(pickle.dumps(failure.value)).run_id == folder.stored()[0]["run_id"]
    )


def test_a_method_is_a_tool_with_its_object_and_typed_arguments(folder):
    @dataclasses.dataclass
    class Parcel:
        due: datetime.date

    class Post:
        def __init__(self):
            self.sent = []

        def send(self, parcel: Parcel) -> None:
            self.sent.append(parcel)

    folder.shop(calls(("send", {"parcel": {"due": "2027-01-05"}})))
    post = Post()
    agent = llm_do.Agent(
        instructions="Send it.", tools=[llm_do.needs_approval(post.send)]
    )
    with pytest.raises(llm_do.Waiting) as waiting:
        llm_do.run(agent, "Go")
    llm_do.approve(waiting.value.run_id)
    llm_do.resume(agent, waiting.value.run_id)
    assert post.sent == [Parcel(datetime.date(2027, 1, 5))]


@pytest.mark.parametrize("is_named", [False, True])
def test_a_model_cannot_choose_what_a_partial_has_fixed(folder, is_named):
    def orders(limit: int, user: str) -> str:
        return f"{limit} of {user}"

    tool = functools.partial(orders, user="ann")
    tool = functools.update_wrapper(tool, orders) if is_named else tool
    folder.shop(
        calls(("orders", {"limit": 1}), ("orders", {"limit": 2, "user": "bob"}))
    )
    own, others = llm_do.run("shop", "Go", tools=[tool]).output.split("\n", 1)
    assert (own, "of bob" in others) == ("1 of ann", False)


def test_sync_functions_run_at_the_same_time(folder):
    both = threading.Barrier(2, timeout=30)

    def meet(name: str) -> str:
        both.wait()
        return name

    folder.shop(calls(("meet", {"name": "a"}), ("meet", {"name": "b"})))
    assert llm_do.run("shop", "Go", tools=[meet]).output == "a\nb"


def test_a_sync_call_works_inside_a_loop_and_inside_a_tool(folder):
    def ask() -> str:
        return llm_do.run("shop", "Inner").output

    async def main():
        return llm_do.run("shop", "Outer", tools=[ask]).output

    folder.shop(calls(("ask", {}), input="Outer"))
    assert asyncio.run(main()) == "Inner"


def test_events_reach_the_calling_thread_and_an_error_there_cancels_the_run(folder):
    folder.shop({"delay_ms": 600_000, "text": "Late"})

    def on_event(event):
        assert threading.current_thread() is threading.main_thread()
        if isinstance(event, llm_do.events.ModelRequestEvent):
            raise OSError("the socket has closed")

    with pytest.raises(OSError, match="socket"):
        llm_do.run("shop", "Go", on_event=on_event)
    assert [run.status for run in llm_do.runs()] == ["cancelled"]


def test_ctrl_c_stops_a_sync_run_and_the_program_goes_on(folder):
    folder.shop({"input": "Slow", "delay_ms": 600_000, "text": "Late"})
    program = """
import llm_do
try:
    llm_do.run("shop", "Slow", on_event=lambda event: event.type == "model_request" and print("asked", flush=True))
except KeyboardInterrupt:
    print(llm_do.runs()[0].status, llm_do.run("shop", "Next").output)
"""
    process = folder.start(
        OLDEST_PYTHON, "-c", program, stdout=subprocess.PIPE, start_new_session=True
    )
    assert process.stdout.readline() == "asked\n"
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate(timeout=60)[0] == "cancelled Next\n"


def test_a_changed_environment_is_seen_and_an_unchanged_one_keeps_its_process(
    folder, monkeypatch
):
    llm_do.run("shop", "Go")
    first = eventually(lambda: len(found := children_of(os.getpid())) == 1 and found)
    llm_do.run("shop", "Go")
    assert children_of(os.getpid()) == first
    folder.write("other.json", '{"replies": [{"text": "Other"}]}')
    monkeypatch.setenv("LLM_DO_MODEL", "script:other.json")
    assert llm_do.run("shop", "Go").output == "Other"
    eventually(lambda: not is_running(first[0]))


def test_a_fork_has_a_process_of_its_own(folder):
    folder.shop(calls(("where", {})))
    program = """
import llm_do, multiprocessing, os
def where() -> int:
    return os.getpid()
def work(_):
    return llm_do.run("shop", "Go", tools=[where]).output == str(os.getpid())
before = work(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(before, pool.map(work, range(4)), work(0))
"""
    assert (
        folder.finish(OLDEST_PYTHON, "-c", program)
        == "True [True, True, True, True] True\n"
    )


def test_the_child_ends_with_its_parent_although_another_process_holds_its_pipes(
    folder,
):
    program = """
import llm_do, os, subprocess, time
llm_do.run("shop", "Go")
pipes = [int(fd) for fd in os.listdir("/proc/self/fd") if int(fd) > 2 and os.path.exists(f"/proc/self/fd/{fd}")]
print(subprocess.Popen(["sleep", "600"], pass_fds=pipes).pid, flush=True)
time.sleep(600)
"""
    process = folder.start(OLDEST_PYTHON, "-c", program, stdout=subprocess.PIPE)
    holder = int(process.stdout.readline())
    try:
        (child,) = set(children_of(process.pid)) - {holder}
        process.kill()
        eventually(lambda: not is_running(child))
    finally:
        os.kill(holder, signal.SIGKILL)


@pytest.mark.parametrize(
    ("binary", "words"), [("/nowhere", "cannot start"), ("/bin/false", "has ended")]
)
def test_a_binary_that_does_not_work_is_an_error(binary, words):
    with pytest.raises(llm_do.ProcessError, match=words):
        llm_do.run("shop", "Go", env={"LLM_DO_BINARY": binary})


def test_a_projects_own_files_have_the_marks_and_progress(folder):
    folder.shop(calls(("pay", {})), main="tools: [pay]")
    folder.write(
        "shop/project.json",
        '{"agent_files": ["main.agent"], "python_files": ["own.py"]}',
    )
    source = """
import llm_do
@llm_do.needs_approval
def pay(ctx: llm_do.CallContext) -> str:
    ctx.progress("paying", 1, 4)
    return llm_do.Client.__name__
TOOLS = [pay]
"""
    folder.write("shop/own.py", source)
    asked, events = [], []
    result = llm_do.run(
        "shop",
        "Go",
        approver=lambda it: not asked.append(it.tool),
        on_event=events.append,
    )
    assert (result.output, asked) == ("Client", ["pay"])
    assert [(it.message, it.total) for it in events if it.type == "tool_progress"] == [
        ("paying", 4)
    ]


def test_rows_come_back_as_rows(folder, caplog):
    folder.shop({"input": "bad", "error": "it is down"})
    rows = llm_do.batch(
        "shop", [{"input": "one", "status": "new"}, "bad", {"input": "three"}]
    )
    assert [(row["output"], row["run.status"]) for row in rows] == [
        ("one", "completed"),
        (None, "error"),
        ("three", "completed"),
    ]
    assert (rows[0]["status"], "it is down" in rows[1]["error"]) == ("new", True)
    assert "1 of 3 rows have no answer" in caplog.text


def test_a_data_frame_keeps_its_index_and_types_and_gains_the_answers_fields(folder):
    folder.shop(*TICKETS)
    columns = {
        "text": ["a", "unknown", "c"],
        "team": [1, 2, None],
        "at": pd.to_datetime(["2027-01-01", None, None]),
    }
    given = pd.DataFrame(columns, index=[9, 9, 3])
    seen = []
    frame = llm_do.batch(
        "shop", given, template="{{text}}", output_type=Ticket, progress=seen.append
    )
    pd.testing.assert_frame_equal(frame[list(columns)], given)
    assert list(frame["status"]) == ["completed", "error", "completed"]
    assert (frame["output.team"].iloc[2], frame["due"].iloc[0]) == (
        "bugs",
        datetime.date(2027, 1, 5),
    )
    assert (seen[-1].ended, seen[-1].total) == (3, 3)


@pytest.mark.parametrize("empty", [{}, {"input": None}, ""])
def test_an_empty_row_never_shifts_the_answers(empty):
    with pytest.raises(llm_do.UsageError, match="row 2"):
        llm_do.batch("shop", ["one", empty, "three"])
    rows = llm_do.batch("shop", ["one", empty, "three"], skip_bad_rows=True)
    assert [row["output"] or row["status"] for row in rows] == [
        "one",
        "skipped",
        "three",
    ]


def test_a_batch_with_out_resumes_and_follows_changes_of_a_function(folder):
    folder.shop(calls(("look", {"name": "$input"})))
    looked = []

    def look(name: str) -> str:
        looked.append(name)
        return name

    def batch(rows, tool):
        rows = llm_do.batch(
            "shop", rows, tools={"look": llm_do.read_only(tool)}, out="out.jsonl"
        )
        return [row["output"] for row in rows]

    assert batch(["a", "b"], look) == ["a", "b"]
    assert (batch(["c", "b", "a"], look), sorted(looked)) == (
        ["c", "b", "a"],
        ["a", "b", "c"],
    )
    assert batch(["a", "b"], lambda name: name.upper()) == ["A", "B"]


def test_a_row_that_waits_goes_on_once_it_is_answered(folder):
    folder.shop(calls(("pay", {"name": "$input"})))
    paid = []

    @llm_do.needs_approval
    def pay(name: str) -> None:
        paid.append(name)

    def batch(**more):
        return llm_do.batch("shop", ["a", "b"], tools=[pay], out="out.jsonl", **more)

    folder.llm_do("runs", "approve", batch()[1]["run_id"])
    assert ([row["status"] for row in batch()], paid) == (
        ["waiting", "completed"],
        ["b"],
    )
    assert ([row["status"] for row in batch(approver=lambda _: True)], paid) == (
        ["completed"] * 2,
        ["b", "a"],
    )


def test_a_batch_that_stops_keeps_what_it_has_paid_for(folder, caplog):
    folder.shop({"text": "$input", "usage": {"input_tokens": 100}})
    rows = [str(number) for number in range(10)]
    with pytest.raises(llm_do.Stopped, match="budget") as stop:
        llm_do.batch("shop", rows, jobs=1, max_tokens=250)
    assert [row["output"] for row in stop.value.results][:4] == ["0", "1", "2", None]
    finished = llm_do.batch("shop", rows, out=re.search("out='(.*)'", caplog.text)[1])
    assert [row["output"] for row in finished] == rows
    assert sum(run["input_tokens"] for run in folder.stored()) == 1000


def test_an_eval_suits_pytest(folder):
    def find(name: str) -> str:
        return name

    folder.shop(calls(("find", {"name": "$input"}), agent="main"))
    good = {"input": "kettle", "expect": [{"calls": "find"}, {"equals": "kettle"}]}
    folder.write("shop/evals/own.yaml", json.dumps({"cases": [good]}))
    llm_do.eval("shop", tools=[find]).assert_passed()

    cases = [
        good,
        {"name": "polite", "input": "lamp", "expect": [{"contains": "please"}]},
    ]
    report = llm_do.eval("shop", cases=cases, tools=[find])
    assert (bool(report), report.passed, report.failed) == (False, 1, 1)
    with pytest.raises(
        AssertionError, match="(?s)'polite'.*please.*answer: 'lamp'.*runs show"
    ):
        report.assert_passed()
    assert llm_do.eval("shop", cases=cases, tools=[find], threshold=0.5)
    assert llm_do.eval(
        "shop", cases=cases, tools=[find], baseline="last", fail_if_worse=True
    )
    with pytest.raises(llm_do.UsageError, match="contians"):
        llm_do.eval("shop", cases=[{"input": "a", "expect": [{"contians": "a"}]}])


def test_a_judge_does_not_get_the_programs_functions(folder):
    def refund() -> None:
        pass

    folder.shop({"agent": "judge", "text": '{"reason": "fine", "pass": true}'})
    report = llm_do.eval(
        {"instructions": "Hi"},
        cases=[{"input": "a", "expect": [{"judge": "Is kind"}]}],
        tools=[refund],
    )
    (judge,) = report.json["cases"][0]["trials"][0]["judge_run_ids"]
    assert (
        json.loads(folder.llm_do("runs", "requests", judge, "1", "--json"))["tools"]
        == []
    )


def test_needs_approval_holds_however_a_function_is_wrapped(folder):
    class Till:
        @llm_do.needs_approval
        def __call__(self) -> None: ...

        @llm_do.needs_approval
        @staticmethod
        def static() -> None: ...

        def method(self) -> None: ...

    @llm_do.needs_approval
    def pay(user: str) -> None: ...

    bound = functools.partial(pay, "ann")
    llm_do.needs_approval(Till().method)
    folder.shop(calls(("pay", {})))
    for tool in [
        Till(),
        Till.static,
        Till().method,
        functools.wraps(bound)(lambda: bound()),
    ]:
        with pytest.raises(llm_do.Waiting):
            llm_do.run("shop", "Go", tools={"pay": tool})


def test_a_wrappers_own_docstring_and_hints_count(folder):
    def generic(number):
        """Generic."""

    specific = functools.wraps(generic)(lambda number: None)
    specific.__doc__, specific.__annotations__ = "Specific.", {"number": int}
    run = llm_do.run("shop", "Go", tools=[specific]).run_id
    (tool,) = json.loads(folder.llm_do("runs", "requests", run, "1", "--json"))["tools"]
    assert (tool["description"], tool["parameters"]["properties"]) == (
        "Specific.",
        {"number": {"type": "integer"}},
    )


def test_values_of_pandas_keep_their_labels_and_dates(folder):
    def count():
        return [
            pd.Series({"apples": 3}),
            pd.to_datetime(["2027-01-05"]).to_numpy()[0],
            pd.Series([7]).sum(),
        ]

    folder.shop(calls(("count", {})))
    apples, day, total = json.loads(llm_do.run("shop", "Go", tools=[count]).output)
    assert (apples, day[:10], total) == ({"apples": 3}, "2027-01-05", 7)


@pytest.mark.parametrize("leaving", [SystemExit, KeyboardInterrupt])
@pytest.mark.parametrize("is_async", [False, True])
def test_an_approver_can_end_the_program(folder, leaving, is_async):
    def leave(_):
        assert is_async or threading.current_thread() is threading.main_thread()
        raise leaving

    async def leave_later(approval):
        leave(approval)

    folder.shop(calls(("pay", {}), input="Pay"))
    tools = {"pay": llm_do.needs_approval(lambda: None)}
    with pytest.raises(leaving):
        llm_do.run(
            "shop", "Pay", tools=tools, approver=leave_later if is_async else leave
        )
    assert (llm_do.runs()[0].status, llm_do.run("shop", "Next").output) == (
        "cancelled",
        "Next",
    )


def test_a_loop_that_ends_leaves_its_run_due_with_no_false_result(folder):
    folder.shop(calls(("look", {})))
    times = []

    @llm_do.read_only
    async def look() -> str:
        times.append(1)
        await asyncio.sleep(600 if len(times) == 1 else 0)
        return "seen"

    shop = llm_do.Client("shop", tools=[look])

    async def begin():
        shop.start("Go")
        while not times:
            await asyncio.sleep(0.01)

    async def go_on():
        async with shop:
            (due,) = await shop.due()
            return (await shop.resume(due.run_id)).output

    asyncio.run(begin())
    eventually(lambda: folder.stored()[0]["status"] == "cancelled")
    assert asyncio.run(go_on()) == "seen"


def test_a_function_that_raises_cancelled_error_does_not_stall_its_run(folder):
    async def look() -> None:
        raise asyncio.CancelledError

    folder.shop(calls(("look", {})))
    assert "cancelled" in llm_do.run("shop", "Go", tools=[look]).output


def test_a_watcher_that_is_cancelled_leaves_the_run_going(folder):
    folder.shop({"delay_ms": 300, "text": "Late"})

    async def read(run):
        return [event async for event in run.watch()]

    async def main():
        async with llm_do.Client("shop") as shop:
            run = shop.start("Go")
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(read(run), 0.01)
            return (await read(run))[-1].status

    assert asyncio.run(main()) == "completed"


def test_a_batch_follows_what_a_partial_has_fixed_and_is_not_the_commands(folder):
    folder.shop(calls(("who", {})))

    @llm_do.read_only
    def who(user: str) -> str:
        return user

    for user in ["ann", "bob"]:
        (row,) = llm_do.batch(
            "shop", ["Go"], tools=[functools.partial(who, user)], out="out.jsonl"
        )
        assert row["output"] == user
    folder.write("rows.jsonl", '"Go"')
    assert "is from a program" in folder.llm_do(
        "batch", "shop", "rows.jsonl", "-o", "out.jsonl", code=2
    )


def test_a_row_attaches_files_only_if_the_program_means_that(folder):
    folder.write("private.txt", "the password")
    rows = [{"input": "Read it", "attachments": [str(folder.path / "private.txt")]}]
    assert "read_attachments" in llm_do.batch("shop", rows)[0]["error"]
    assert (
        "the password" in llm_do.batch("shop", rows, read_attachments=True)[0]["output"]
    )


def test_a_failed_row_does_not_round_the_others_integers(folder):
    @dataclasses.dataclass
    class Found:
        number: int

    folder.shop(
        {"input": "bad", "error": "it is down"},
        {"text": '{"number": 9007199254740993}'},
    )
    frame = llm_do.batch(
        "shop", pd.DataFrame({"input": ["good", "bad"]}), output_type=Found
    )
    assert list(frame["number"]) == [9007199254740993, None]


def test_a_field_of_pydantic_gives_a_parameter_its_default_and_bounds(folder):
    def order(
        count: int = pydantic.Field(ge=1, description="How many"),
        size: str = pydantic.Field("M"),
        notes: list[str] = pydantic.Field(default_factory=list),  # noqa: B008
    ):
        return [count, size, notes]

    folder.shop(
        calls(("order", {"count": 0}), input="none"), calls(("order", {"count": 2}))
    )
    result = llm_do.run("shop", "Go", tools=[order])
    assert json.loads(result.output) == [2, "M", []]
    assert "count" in llm_do.run("shop", "none", tools=[order]).output
    sent = folder.llm_do("runs", "requests", result.run_id, "1", "--json")
    schema = json.loads(sent)["tools"][0]["parameters"]
    assert (schema["required"], schema["properties"]["count"]) == (
        ["count"],
        {"type": "integer", "minimum": 1, "description": "How many"},
    )


def test_a_field_of_pydantic_does_the_same_in_a_plain_dataclass(folder):
    @dataclasses.dataclass
    class Line:
        count: int = pydantic.Field(default=1, gt=0)

    def order(line: Line):
        return line.count

    folder.shop(
        calls(("order", {"line": {"count": -5}}), input="less"),
        calls(("order", {"line": {}})),
    )
    assert llm_do.run("shop", "Go", tools=[order]).output == "1"
    assert "count" in llm_do.run("shop", "less", tools=[order]).output


def test_a_model_is_told_the_bounds_of_a_decimal(folder):
    bounded = pydantic.Field(le=100, description="The refund")

    class Refund(pydantic.BaseModel):
        sum: decimal.Decimal = bounded

    def refund(whole: Refund, sum: decimal.Decimal = bounded): ...

    run = llm_do.run("shop", "Go", tools=[refund]).run_id
    sent = json.loads(folder.llm_do("runs", "requests", run, "1", "--json"))
    schema = json.dumps(sent["tools"][0]["parameters"])
    assert schema.count('"The refund (a number, maximum 100') == 2


def test_a_decimal_is_never_rounded(folder):
    class Bill(pydantic.BaseModel):
        total: decimal.Decimal

    digits = "1.000000000000000001"
    folder.shop(
        {"input": "text", "text": f'{{"total": "{digits}"}}'},
        {"text": f'{{"total": {digits}}}'},
    )
    assert str(llm_do.run("shop", "text", output_type=Bill).output.total) == digits
    with pytest.raises(llm_do.InvalidOutput):
        llm_do.run("shop", "number", output_type=Bill)


def test_tables_are_sent_as_their_rows(folder):
    def tables():
        with contextlib.closing(sqlite3.connect(":memory:")) as database:
            database.row_factory = sqlite3.Row
            rows = database.execute("select 1 as id").fetchall()
        frame = pd.DataFrame({"kind": ["a", "b"], "sum": [1.5, None]})
        years = pd.DataFrame({"day": [pd.NaT]}, index=[2026])
        counts = frame.groupby("kind").agg({"kind": "count"})[:1]
        return [
            rows,
            frame,
            frame.set_index("kind"),
            years,
            counts,
            frame.kind.unique(),
            pd.DataFrame({"sum": [1]}, index=pd.array([None], dtype="Int64")),
        ]

    folder.shop(calls(("tables", {})))
    rows = [{"kind": "a", "sum": 1.5}, {"kind": "b", "sum": None}]
    output = llm_do.run("shop", "Go", tools=[tables]).output
    assert json.loads(output) == [
        [{"id": 1}],
        rows,
        rows,
        [{"index": 2026, "day": None}],
        [{"kind_": "a", "kind": 1}],
        ["a", "b"],
        [{"index": None, "sum": 1}],
    ]


@pytest.mark.parametrize("tool", ["pay", "in_step"])
@pytest.mark.parametrize("is_closed", [True, False])
def test_an_exit_lets_a_sync_function_finish_its_effect(folder, is_closed, tool):
    folder.shop(calls(("pay", {})))
    program = f"""
import asyncio, llm_do, threading, time
has_begun = threading.Event()
def pay():
    has_begun.set()
    time.sleep(0.5)
    print("paid")
@llm_do.read_only
async def in_step(ctx: llm_do.CallContext):
    await ctx.step("pay", pay)
async def main():
    shop = llm_do.Client("shop", tools=dict(pay={tool}))
    shop.start("Go")
    await asyncio.to_thread(has_begun.wait)
    if {is_closed}:
        await shop.close()
        print("closed")
asyncio.run(main())
"""
    output = folder.finish(OLDEST_PYTHON, "-c", program)
    assert output.split() == ["paid"] + ["closed"] * is_closed


def test_a_second_reader_takes_over_and_the_first_is_told(folder):
    async def main():
        async with llm_do.Client("shop") as shop:
            run = shop.start("Go")
            first = run.watch()
            events = [await anext(first)] + [event async for event in run]
            with pytest.raises(llm_do.UsageError, match="taken over"):
                await anext(first)
            return [event.seq for event in events]

    numbers = asyncio.run(main())
    assert numbers == [*range(len(numbers))]


def test_a_batch_follows_what_its_functions_read(folder):
    folder.shop(calls(("price", {})))
    module = {"__name__": "prices"}
    exec(  # noqa: S102
        """
rate, FEES, calls, stock = 1, {"post": 10}, 0, [0]
def tax(): return 100
FEES["all"] = FEES
class Till:
    __slots__ = ["tip", "rate"]
    def __init__(self): self.tip = 1000
    def price(self):
        global calls
        calls += 1
        self.rate = rate
        return rate + FEES["post"] + tax() + self.tip + stock[0]
till = Till()
""",
        module,
    )

    def price(change, **options):
        exec(change, module)  # noqa: S102
        tools = [llm_do.read_only(module["till"].price)]
        (row,) = llm_do.batch("shop", ["Go"], tools=tools, out="out.jsonl", **options)
        return int(row["output"])

    assert (price(""), price(""), module["calls"]) == (1111, 1111, 1)
    assert price("rate = 2") == 1112
    assert price("FEES['post'] = 20") == 1122
    assert price("def tax(): return 200") == 1222
    assert price("till.tip = 2000") == 2222
    assert price("stock[0] = 5", version="restocked") == 2227
    with pytest.raises(llm_do.UsageError, match="another `scope`"):
        price("", scope="other")


def test_the_old_result_of_a_changed_function_is_marked(folder, caplog):
    folder.shop(calls(("look", {})))
    old, new = {"look": lambda: "old"}, {"look": lambda: "new"}
    words = "`look` has changed, but a call that was made before keeps its old result"

    run = llm_do.run("shop", "Go", tools=old).run_id
    assert llm_do.rerun("shop", run, tools=old).warnings == []
    rerun = llm_do.rerun("shop", run, tools=new)
    assert rerun.output == "old" and words in rerun.warnings[0]
    assert words in llm_do.rerun("shop", rerun.run_id, tools=new).warnings[0]

    llm_do.batch("shop", ["Go"], tools=old, out="out.jsonl")
    for options in [{"repeat_effects": True}, {}]:
        caplog.clear()
        (row,) = llm_do.batch(
            "shop", ["Go"], tools=old, out="out.jsonl", version="2", **options
        )
        assert words in row["warnings"][0] and words in caplog.text

    cases = [{"input": "Go", "expect": [{"equals": "old"}]}]
    llm_do.eval("shop", cases=cases, tools=old)
    with pytest.warns(UserWarning, match=words):
        llm_do.eval("shop", cases=cases, tools=new, reuse="last")


def test_a_narrow_float_reaches_the_model_as_it_was_written():
    frame = pd.DataFrame({"price": [19.99, None], "name": "pen"})
    frame = frame.astype({"price": "float32"})
    done = llm_do.batch("shop", frame, template="{{name}} {{price}}")
    assert (done["output"][0], done["price"].dtype) == ("pen 19.99", "float32")


def test_arguments_as_people_write_them(folder):
    folder.shop(calls(("pay", {})))
    tools = {"pay": llm_do.needs_approval(lambda: "paid")}
    with pytest.raises(llm_do.UsageError, match="`approver` is a function"):
        llm_do.run("shop", "Go", approver=True)
    with pytest.raises(llm_do.UsageError, match="`cases` takes plain values"):
        llm_do.eval("shop", cases=[{"input": "Go", "expect": [len]}])
    with pytest.raises(llm_do.Waiting) as waiting:
        llm_do.run("shop", "Go", tools=tools, timeout=datetime.timedelta(minutes=1))
    llm_do.approve(waiting.value.run_id, waiting.value.calls[0])
    assert llm_do.resume("shop", waiting.value.run_id, tools=tools).output == "paid"


def test_an_eval_takes_nothing_from_one_with_another_scope_or_other_values(folder):
    folder.shop({"input": "down", "error": "no credit"}, calls(("owner", {})))

    def owner(name: str) -> str:
        return name

    def evaluate(name, **options):
        cases = [
            {"input": "Go", "expect": [{"equals": "never"}]},
            {"input": "down", "expect": [{"equals": "never"}]},
        ]
        tools = [functools.partial(owner, name)]
        report = llm_do.eval("shop", cases=cases, tools=tools, **options)
        return report.failures[0].output

    assert evaluate("first", scope=1) == "first"
    with pytest.raises(llm_do.UsageError, match="no eval of this project"):
        evaluate("first", scope=2, resume=True)
    with pytest.raises(llm_do.UsageError, match="`owner` uses; pass `accept_changes`"):
        evaluate("second", scope=1, resume=True)
    assert evaluate("first", scope=1, resume=True) == "first"
    assert evaluate("second", scope=1, resume=True, accept_changes=True) == "first"


def test_an_eval_reuses_the_last_one_of_its_own_scope(folder):
    folder.shop(calls(("mail", {})))
    sent = []

    def evaluate(scope, **options):
        cases = [{"input": "Go", "expect": [{"calls": "mail"}]}]
        tools = {"mail": lambda: sent.append(scope)}
        return llm_do.eval(
            "shop", cases=cases, tools=tools, scope=scope, **options
        ).json

    first, other = evaluate("a"), evaluate("b")
    again = evaluate("a", reuse="last", baseline="last")
    assert (again["reuse"]["source"], again["baseline"]["id"]) == (first["id"],) * 2
    with pytest.raises(llm_do.UsageError, match="another `scope`"):
        evaluate("a", reuse=other["id"])
    assert sent == ["a", "b"]


def test_a_client_cannot_steer_the_live_run_of_another_scope(folder):
    folder.shop({"delay_ms": 600_000, "text": "Late"})

    async def main():
        own, other = (llm_do.Client("shop", scope=it) for it in "ab")
        async with own, other:
            run = own.start("Go")
            await anext(run.watch())
            with pytest.raises(llm_do.Mismatch):
                await other.steer(run.id, "Stop")
            assert await own.steer(run.id, "Go on")

    asyncio.run(main())

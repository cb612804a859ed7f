//! Python code that calls tools, asks for approvals and has steps, and what keeps its own effects from
//! happening twice.

use llm_do_tests::{
    fleet::{Services, worker},
    process::{Finished, Running, Signal, eventually},
    protocol::JsonRun,
    sandbox::Sandbox,
    served::{Served, output_text},
};
use serde_json::{Value, json};

use crate::stored_data::with_new_sums;

const PRELUDE: &str = r#"import asyncio, os, time
from llm_do import read_only, repeatable
from llm_do.runtime import CallContext, Denied, ToolError, UnknownOutcome, UnrecordedResult
def mail(text="mail"):
    with open("effects", "a") as log:
        log.write(text + "\n")
    return text
"#;
/// Where `mail` has its effect.
const SEEN: &str = "it wrote to `effects` (flow.py, line 5)";

/// A project whose entry is `main` in `source`. Its agent `clerk` repeats its input, after a call of
/// `book`, which needs an approval, if that input is "book". An input of "down" fails it.
fn flow(source: &str) -> Sandbox {
    flow_with(source, json!({ "entry": { "function": "flow.py:main" } }))
}

fn flow_with(source: &str, mut manifest: Value) -> Sandbox {
    let book = json!({ "description": "Books.", "run": ["sh", "-c", "echo booked >>effects"] });
    manifest["commands"] = json!({ "book": book });
    manifest["python_files"] = json!(["flow.py"]);
    manifest["agent_files"] = json!(["clerk.agent", "boss.agent"]);
    let replies = json!([
        { "agent": "boss", "turn": 1, "calls": [{ "tool": "errand" }] },
        { "agent": "boss", "text": "$result" },
        { "input": "book", "turn": 1, "calls": [{ "tool": "book" }] },
        { "input": "down", "error": "down" },
        { "text": "$input" },
    ]);
    let boss = if source.contains("def errand") { "tools: [errand]" } else { "" };
    let sandbox = Sandbox::default().agent("clerk", "tools: [book]").agent("boss", boss);
    sandbox.script(replies).project(manifest).file("flow.py", format!("{PRELUDE}{source}"))
}

/// The same, with the entry agent `boss`, which calls the tool `errand` in `source`.
fn errand(source: &str) -> Sandbox {
    flow_with(&format!("{source}\nTOOLS = [errand]"), json!({ "entry": { "agent": "boss" } }))
}

fn run(sandbox: &Sandbox, more: &[&str]) -> JsonRun {
    JsonRun::checked(sandbox.llm_do(&[&["run", ".", "Go", "--display", "json"], more].concat()))
}

fn answer(sandbox: &Sandbox, verb: &str, more: &[&str]) -> Finished {
    sandbox.llm_do(&[&["runs", verb, "last"], more].concat())
}

fn kill_once(sandbox: &Sandbox, is_time: impl Fn() -> bool) {
    let running = Running::start(&mut sandbox.command(&["run", ".", "Go"]));
    eventually(|| is_time().then_some(())).unwrap();
    running.signal(Signal::KILL);
    running.finish();
}

fn batch(sandbox: &Sandbox, more: &[&str]) -> Finished {
    sandbox.llm_do(&[&["batch", ".", "rows.csv", "-o", "out.jsonl"], more].concat())
}

const MAILS_AND_BOOKS: &str = r#"
async def main(given, ctx):
    mail()
    return await ctx.call_agent("clerk", "book")
"#;

const STEPS_AND_BOOKS: &str = r#"
async def main(given, ctx):
    return await ctx.step("mail", mail) + " " + await ctx.call_agent("clerk", "book")
"#;

#[test]
fn a_mail_ahead_of_an_agent_that_needs_an_approval_goes_once() {
    let sandbox = flow(MAILS_AND_BOOKS);
    run(&sandbox, &[]).exits(4);
    let ways_on = [SEEN, "`ctx.step`", "`@repeatable`", "--repeat-effects", "runs approve"];
    sandbox.resume("last", &["--approve-all", "--allow", "main"]).fails(4, &ways_on);
    sandbox.resume("last", &[]).fails(4, &[SEEN]);
    assert!(sandbox.llm_do(&["runs", "list"]).stdout.contains("the resume asks: its code would"));
    assert_eq!(sandbox.effects(), ["mail"]);
}

#[test]
fn a_mail_ahead_of_an_agent_that_fails_goes_once() {
    let sandbox = flow(&MAILS_AND_BOOKS.replace("book", "down"));
    run(&sandbox, &[]).fails(1, &["down"]);
    sandbox.resume("last", &[]).fails(4, &[SEEN]);
    assert_eq!(sandbox.effects(), ["mail"]);
}

#[test]
fn a_mail_in_a_step_goes_once_and_nobody_is_asked_about_it() {
    let sandbox = flow(STEPS_AND_BOOKS);
    run(&sandbox, &[]).exits(4);
    assert_eq!(answer(&sandbox, "approve", &[]).exits(0).stdout.trim(), "mail book");
    assert_eq!(sandbox.effects(), ["booked", "mail"]);
}

#[test]
fn a_yes_for_a_call_outlasts_the_question_about_its_code() {
    let sandbox = flow(MAILS_AND_BOOKS);
    run(&sandbox, &[]).exits(4);
    answer(&sandbox, "approve", &[]).exits(4).says(SEEN);
    sandbox.resume("last", &[]).exits(4);
    assert_eq!(sandbox.effects(), ["mail"]);
    answer(&sandbox, "approve", &[]).exits(0).says(SEEN);
    assert_eq!(sandbox.effects(), ["booked", "mail", "mail"]);
}

#[test]
fn the_flag_accepts_one_repeat_and_no_later_one() {
    let sandbox = flow(MAILS_AND_BOOKS);
    run(&sandbox, &[]).exits(4);
    sandbox.resume("last", &["--repeat-effects"]).fails(4, &["`book` needs"]);
    sandbox.resume("last", &[]).fails(4, &[SEEN]);
    assert_eq!(sandbox.effects(), ["mail", "mail"]);
    sandbox.resume("last", &["--repeat-effects"]).exits(4);
    answer(&sandbox, "approve", &["--repeat-effects"]).exits(0);
}

#[test]
fn code_can_be_declared_safe_after_it_has_stopped() {
    for mark in ["@repeatable", "@read_only"] {
        let sandbox = flow(MAILS_AND_BOOKS);
        run(&sandbox, &[]).exits(4);
        sandbox.write("flow.py", format!("{PRELUDE}{mark}{MAILS_AND_BOOKS}"));
        answer(&sandbox, "approve", &[]).exits(0);
    }
}

#[test]
fn a_no_to_a_repeat_holds() {
    let sandbox = flow(MAILS_AND_BOOKS);
    run(&sandbox, &[]).exits(4);
    sandbox.resume("last", &[]).exits(4);
    answer(&sandbox, "deny", &[]).exits(1).says("denied");
    sandbox.resume("last", &["--repeat-effects", "--approve-all"]).fails(1, &["denied"]);
    assert_eq!(sandbox.effects(), ["mail"]);
}

#[test]
fn a_tool_is_entered_again_only_with_a_yes() {
    let before = "mail()\n    await ctx.call_agent('clerk', 'hello')";
    let between = "await ctx.call_agent('clerk', 'hello')\n    mail()";
    for (start, verb) in [(before, "deny"), (between, "approve")] {
        let sandbox = errand(&format!(
            "async def errand(ctx: CallContext):\n    {start}\n    return await ctx.call_agent('clerk', 'book')"
        ));
        run(&sandbox, &[]).exits(4);
        answer(&sandbox, "approve", &[]).exits(4).says("`errand` needs").says(SEEN);
        let told = answer(&sandbox, verb, &[]).exits(0).stdout;
        if verb == "deny" {
            assert!(told.contains("what it did there has taken effect"), "{told}");
            assert_eq!(sandbox.effects(), ["mail"]);
        } else {
            assert_eq!(sandbox.effects(), ["booked", "mail", "mail"]);
        }
    }
}

#[test]
fn a_tool_that_is_entered_again_reports_an_effect_ahead_of_its_first_call() {
    let sandbox = errand(
        r#"
async def errand(ctx: CallContext):
    if os.path.exists("again"):
        mail()
        time.sleep(100)
    return await ctx.call_agent("clerk", "book")"#,
    );
    run(&sandbox, &[]).exits(4);
    sandbox.write("again", "");
    let running = Running::start(&mut sandbox.command(&["resume", "last"]));
    eventually(|| sandbox.effects().pop()).unwrap();
    running.signal(Signal::KILL);
    running.finish();
    sandbox.resume("last", &[]).fails(4, &[SEEN]);
}

#[test]
fn an_effect_is_on_record_before_it_happens() {
    // The effect is itself the kill, so nothing can be stored after it.
    let sandbox = flow(
        r#"
async def main(given, ctx):
    os.system(f"kill -9 {os.getppid()}")
"#,
    );
    assert_eq!(sandbox.llm_do(&["run", ".", "Go"]).code, None);
    sandbox.resume("last", &[]).fails(4, &["it started a process (flow.py, line 10)"]);
}

#[test]
fn an_effect_that_cannot_go_on_record_does_not_happen() {
    let sandbox = flow(
        r#"
import sqlite3
ledger = sqlite3.connect("ledger", isolation_level=None)
ledger.execute("create table if not exists rows (text)")
async def main(given, ctx):
    try:
        await ctx.approve("Go on?")
        return ledger.execute("select count(*) from rows").fetchone()[0]
    except asyncio.CancelledError:
        try:
            ledger.execute("insert into rows values ('given up')")
        finally:
            mail()
"#,
    );
    run(&sandbox, &[]).exits(4);
    assert_eq!(answer(&sandbox, "approve", &[]).exits(0).stdout.trim(), "0");
    assert!(sandbox.effects().is_empty());
}

#[test]
fn a_step_that_a_kill_has_cut_off_has_an_unknown_outcome() {
    let sandbox = flow(
        r#"
async def main(given, ctx):
    first = await ctx.step("first", lambda: mail("first"))
    try:
        await ctx.step("second", lambda: (mail("second"), time.sleep(100)))
    except UnknownOutcome:
        return first + " unknown"
"#,
    );
    kill_once(&sandbox, || sandbox.effects().len() == 2);
    assert_eq!(sandbox.resume("last", &[]).exits(0).answer(), "first unknown");
    assert_eq!(sandbox.effects(), ["first", "second"]);
}

#[test]
fn no_effect_is_repeated_wherever_the_journal_is_cut() {
    let sandbox = flow(
        r#"
async def main(given, ctx):
    await ctx.step("one", lambda: mail("step"))
    await ctx.call_tool("book")
    mail("own")
    return await ctx.call_agent("clerk", "hello")
"#,
    );
    let whole = run(&sandbox, &["--allow", "book"]).exits(0);
    let journal = sandbox.journal(whole.id());
    let lines: Vec<_> = journal.split_inclusive('\n').collect();
    let entered = lines.iter().position(|line| line.contains("tool_executing")).unwrap();
    let announced =
        [("step", r#""tool":"step""#), ("booked", r#""tool":"book""#), ("own", "own_effect")];
    for count in entered..lines.len() {
        let kept = lines[..count].concat();
        sandbox.restore_journal(whole.id(), &kept);
        sandbox.write("effects", "");
        let resumed = sandbox.resume(whole.id(), &[]);
        let effects = sandbox.effects();
        for (effect, announcement) in announced {
            let is_new = !kept.contains(announcement);
            let expected = usize::from(is_new && resumed.process.code == Some(0));
            let found = effects.iter().filter(|line| *line == effect).count();
            assert_eq!(found, expected, "{effect}, after {count} lines: {resumed:?}");
        }
    }
}

#[test]
fn a_steps_result_and_error_are_the_same_on_a_resume() {
    let sandbox = flow(
        r#"
import datetime, random
async def draw():
    await asyncio.sleep(0)
    return {1: (random.random(), 1.0, 2**63), "on": datetime.date(2030, 1, 2), "none": None}
def fail():
    raise KeyError(mail())
async def main(given, ctx):
    seen = [await ctx.step("draw", draw), await ctx.step("draw", lambda: draw())]
    for function in [fail, object]:
        try:
            await ctx.step("fail", function)
        except (ToolError, UnrecordedResult) as error:
            seen.append(error)
    await ctx.approve(repr(seen))
    return repr(seen)
"#,
    );
    run(&sandbox, &[]).exits(4);
    let first = sandbox.stored_runs()[0]["waiting_for"][0]["args"]["reason"].clone();
    let second = answer(&sandbox, "approve", &[]).exits(0).stdout;
    assert_eq!(first, second.trim());
    let parts = ["{'1': [0.", ", 1.0, 9223372036854775808], 'on': '2030-01-02', 'none': None}"];
    for part in parts.into_iter().chain(["KeyError: 'mail'", "cannot be recorded"]) {
        assert!(second.contains(part), "{second}");
    }
    assert_eq!(sandbox.effects(), ["mail"]);
}

#[test]
fn a_step_that_the_code_gives_up_does_not_hold_up_the_run() {
    let sandbox = flow(
        r#"
async def main(given, ctx):
    began = asyncio.Event()
    async def slow():
        began.set()
        await asyncio.sleep(100)
    step = asyncio.create_task(ctx.step("slow", slow))
    await began.wait()
    step.cancel()
    await ctx.approve("Go on?")
"#,
    );
    run(&sandbox, &[]).fails(4, &["asks for an approval"]);
}

#[test]
fn a_step_that_has_timed_out_times_out_again_on_a_resume() {
    let sandbox = flow(
        r#"
async def slow():
    mail()
    await asyncio.sleep(100)
async def main(given, ctx):
    try:
        await asyncio.wait_for(ctx.step("slow", slow), 2)
    except asyncio.TimeoutError:
        await ctx.approve("Go on?")
        return "timed out"
"#,
    );
    run(&sandbox, &[]).exits(4);
    assert_eq!(answer(&sandbox, "approve", &[]).exits(0).stdout.trim(), "timed out");
    assert_eq!(sandbox.effects(), ["mail"]);
}

#[test]
fn a_steps_result_keeps_what_json_would_change() {
    let sandbox = flow(
        r#"
VALUE = [b"%PDF\xff", float("inf"), 2**70, "\udcff", {b"\xfe": 1}, {"$python": ["bytes", ""]}]
async def main(given, ctx):
    assert await ctx.step("get", lambda: VALUE) == VALUE
    await ctx.approve("Go on?")
"#,
    );
    run(&sandbox, &[]).exits(4);
    answer(&sandbox, "approve", &[]).exits(0);
}

#[test]
fn a_step_whose_result_cannot_be_recorded_is_done() {
    let sandbox = flow(
        r#"
async def main(given, ctx):
    try:
        await ctx.step("mail", lambda: mail() and object())
    except ToolError:
        return "caught"
"#,
    );
    let advice = ["`mail` is done", "catch `UnrecordedResult`"];
    run(&sandbox, &[]).fails(1, &advice);
    sandbox.resume("last", &["--repeat-effects"]).fails(1, &advice);
    let mended = r#"
async def main(given, ctx):
    try:
        await ctx.step("mail", mail)
    except UnrecordedResult:
        return "caught"
"#;
    sandbox.write("flow.py", format!("{PRELUDE}{mended}"));
    assert_eq!(sandbox.resume("last", &[]).exits(0).answer(), "caught");
    assert_eq!(sandbox.effects(), ["mail"]);
}

#[test]
fn a_call_inside_a_step_is_an_error() {
    let sandbox = flow(
        r#"
import concurrent.futures
async def main(given, ctx):
    def on_a_thread():
        with concurrent.futures.ThreadPoolExecutor() as pool:
            pool.submit(asyncio.run, ctx.call_tool("book")).result()
    errors = []
    for function in [lambda: ctx.call_agent("clerk", "Hi"), lambda: ctx.approve("?"), lambda: ctx.step("inner", mail), on_a_thread]:
        try:
            await ctx.step("outer", function)
        except ToolError as error:
            errors.append("make that call before or after the step" in str(error))
    return errors
"#,
    );
    assert_eq!(run(&sandbox, &["--approve-all"]).exits(0).answer(), "[true,true,true,true]");
    assert!(sandbox.effects().is_empty());
}

#[test]
fn a_tool_is_called_under_the_rules_and_each_failure_has_its_type() {
    let sandbox = flow(
        r#"
def add(a: int, b: int):
    return {"sum": a + b}
TOOLS = [add]
async def main(given, ctx):
    results = [await ctx.call_tool("add", {"a": 1, "b": 2})]
    for name, args in [("add", {"a": 1}), ("ad", {}), ("add", [1]), ("book", None)]:
        try:
            await ctx.call_tool(name, args)
        except ToolError as error:
            results.append(type(error).__name__)
    return results
"#,
    );
    let expected = r#"[{"sum":3},"ToolError","ToolError","ToolError","Denied"]"#;
    assert_eq!(run(&sandbox, &["--deny", "book"]).exits(0).answer(), expected);
    run(&sandbox, &[]).fails(4, &["--allow book"]);
    assert!(sandbox.effects().is_empty());
    answer(&sandbox, "approve", &[]).exits(0);
    assert_eq!(sandbox.effects(), ["booked"]);
}

#[test]
fn a_no_stops_code_that_does_not_look_at_the_answer() {
    let sandbox = flow(
        r#"
async def main(given, ctx):
    said = await ctx.approve("Pay 900?")
    mail()
    return said
"#,
    );
    run(&sandbox, &[]).exits(4);
    answer(&sandbox, "deny", &[]).exits(1).says("Pay 900?").says("Denied: the user denied");
    assert!(sandbox.effects().is_empty());
    run(&sandbox, &[]).exits(4);
    assert_eq!(answer(&sandbox, "approve", &[]).exits(0).stdout.trim(), "true");
}

/// Each row of a batch does what its input says, and then fails, so that a retry resumes it.
const DOES_ITS_INPUT: &str = r#"
import concurrent.futures, csv, logging, multiprocessing, pathlib, platform, queue, shelve, shutil, socket, sqlite3, subprocess, tempfile, threading
logging.basicConfig(filename="log", level="INFO")
server = socket.create_server(("127.0.0.1", 0))
early_socket = socket.create_connection(server.getsockname())
early_file = open("early", "a", newline="")
early_writer = csv.writer(early_file)
early_database = sqlite3.connect("early.db", isolation_level=None)
early_database.execute("create table if not exists rows (text)")
pool = concurrent.futures.ThreadPoolExecutor(1)
pool.submit(int).result()

def on_a_thread():
    thread = threading.Thread(target=mail)
    thread.start()
    thread.join()

def temporary():
    with tempfile.TemporaryDirectory() as folder, tempfile.NamedTemporaryFile() as file, tempfile.TemporaryFile():
        pathlib.Path(folder, "a").write_text("a")
        os.rename(f"{folder}/a", f"{folder}/b")
        pathlib.Path(file.name).write_text("a")
    folder = tempfile.mkdtemp()
    pathlib.Path(folder, "a").touch()
    shutil.rmtree(folder)

async def main(given, ctx):
    done = eval(given.input)
    if asyncio.iscoroutine(done) or asyncio.isfuture(done):
        await done
    await ctx.approve("Go on?")
"#;

/// What each row's resume says that it has seen, with all of the rows in one process.
fn seen_in_rows(source: &str, rows: &[&str]) -> Vec<Option<String>> {
    let manifest = json!({ "entry": { "function": "flow.py:main" }, "python_shared": true });
    let lines: String = rows.iter().map(|row| format!("{}\n", json!({ "input": row }))).collect();
    let sandbox = flow_with(source, manifest).file("rows.jsonl", lines);
    let sandbox = sandbox.file("old", "").file("older", "").file("late.py", "open('x', 'w')");
    let batch = ["batch", ".", "rows.jsonl", "-o", "out.jsonl", "-j", "50"];
    sandbox.llm_do(&batch).exits(4);
    sandbox.llm_do(&[&batch[..], &["--approve-all"]].concat());
    let seen = |row: &Value| {
        let error = row["error"].as_str()?;
        let (_, rest) = error.split_once("outside a step: ").unwrap_or_else(|| panic!("{row}"));
        Some(rest.split_once(". Resume")?.0.to_owned())
    };
    let results = sandbox.json_lines("out.jsonl");
    assert_eq!(results.len(), rows.len());
    results.iter().map(seen).collect()
}

#[test]
fn each_effect_is_seen_and_put_down_to_its_own_row() {
    let effects = [
        ("mail()", SEEN),
        ("os.remove('old')", "it removed `old` (flow.py, line "),
        ("os.rename('older', 'new')", "it renamed `older` to `new`"),
        ("subprocess.run(['true'])", "it started `true`"),
        ("asyncio.create_subprocess_exec('true')", "it started `true`"),
        ("socket.create_connection(server.getsockname())", "it connected to 127.0.0.1:"),
        ("asyncio.open_connection(*server.getsockname())", "it connected to 127.0.0.1:"),
        ("asyncio.gather(asyncio.create_subprocess_exec('true'))", "`true` (flow.py, line "),
        ("sqlite3.connect('a.db').execute('create table t (a)')", "changed the database `a.db`"),
        (
            "sqlite3.connect(':memory:').executescript('attach \"b.db\" as b; create table b.t (a)')",
            "it changed the database",
        ),
        ("shelve.open('shelf').close()", "shelf"),
        ("multiprocessing.get_context('spawn').Process(target=int).start()", "started a process"),
        ("pool.submit(mail).result()", SEEN),
        ("asyncio.get_running_loop().run_in_executor(None, mail)", SEEN),
        ("asyncio.to_thread(pathlib.Path('b').touch)", "it wrote to `b` (flow.py, line "),
        ("early_socket.sendall(b'x')", "it sent to 127.0.0.1:"),
        ("print('x', file=early_file, flush=True)", "it wrote to `early`"),
        ("early_writer.writerow('x'), early_file.flush()", "it wrote to `early`"),
        ("early_database.execute('insert into rows values (1)')", "the database `early.db`"),
    ];
    let harmless = [
        "asyncio.sleep(0.3)",
        "print('x'), logging.info('x'), open(os.devnull, 'w')",
        "__import__('late')",
        "open('flow.py').read(), pathlib.Path('gone').unlink(missing_ok=True)",
        "temporary()",
        "asyncio.to_thread(asyncio.run, asyncio.to_thread(int))",
        "early_database.execute('select * from rows')",
        "sqlite3.connect(':memory:').execute('create table t (a)')",
        "early_database.execute('/* names */ select replace(text, 1, 2) from rows')",
        "early_database.execute('with a as (select ?) select * from a', ['please update me'])",
        "early_database.execute('create temp table scratch (a)')",
        "platform.platform()",
        "ctx.step('a', lambda: asyncio.to_thread(mail))",
        "ctx.step('a', lambda: pool.submit(mail).result())",
        "ctx.step('a', lambda: early_socket.sendall(b'x'))",
        "ctx.call_tool('posting')",
    ];
    let rows: Vec<_> = harmless.into_iter().chain(effects.map(|(row, _)| row)).collect();
    let source = format!("{DOES_ITS_INPUT}def posting():\n    mail()\nTOOLS = [posting]");
    let seen = seen_in_rows(&source, &rows);
    for (row, seen) in harmless.iter().zip(&seen) {
        assert_eq!(*seen, None, "{row}");
    }
    for ((row, expected), seen) in effects.iter().zip(&seen[harmless.len()..]) {
        assert!(seen.as_ref().is_some_and(|seen| seen.contains(expected)), "{row}: {seen:?}");
    }
}

#[test]
fn a_worker_that_was_started_at_import_counts_for_the_code_that_is_running() {
    let source = format!(
        r#"{DOES_ITS_INPUT}
outbox = queue.Queue()
def work():
    while True:
        mail(outbox.get())
        outbox.task_done()
threading.Thread(target=work, daemon=True).start()
def post():
    outbox.put("mail")
    outbox.join()
"#
    );
    let seen = "a background thread or task wrote to `effects` (flow.py, line 5)";
    assert_eq!(seen_in_rows(&source, &["post()"]), [Some(seen.into())]);
    // Nothing shows whether the work was handed over in the step or beside it.
    assert_eq!(seen_in_rows(&source, &["ctx.step('post', post)"]), [Some(seen.into())]);
}

#[test]
fn a_thread_counts_for_its_call_unless_a_step_has_started_it() {
    assert_eq!(seen_in_rows(DOES_ITS_INPUT, &["on_a_thread()"]), [Some(SEEN.into())]);
    assert_eq!(seen_in_rows(DOES_ITS_INPUT, &["ctx.step('a', on_a_thread)"]), [None]);
}

#[test]
fn a_worker_that_one_row_has_started_counts_for_a_row_that_hands_it_work() {
    let source = format!(
        r#"{DOES_ITS_INPUT}
outbox, letters, sent = queue.Queue(), asyncio.Queue(), asyncio.Event()
async def start_thread():
    threading.Thread(target=lambda: mail(outbox.get()), daemon=True).start()
    await sent.wait()
async def start_task():
    async def work():
        mail(await letters.get())
    await asyncio.create_task(work())
async def post(box):
    box.put_nowait("mail")
    while not os.path.exists("effects"):
        await asyncio.sleep(0.01)
    sent.set()
"#
    );
    let seen = "a background thread or task wrote to `effects` (flow.py, line 5)";
    for rows in [["start_thread()", "post(outbox)"], ["start_task()", "post(letters)"]] {
        assert_eq!(seen_in_rows(&source, &rows), [Some(SEEN.into()), Some(seen.into())]);
    }
}

#[test]
fn a_retry_of_a_row_repeats_its_mail_only_with_the_flag() {
    let sandbox = flow(&MAILS_AND_BOOKS.replace("book", "down")).file("rows.csv", "input\na\n");
    batch(&sandbox, &[]).exits(1);
    batch(&sandbox, &["--retry-failed"]).exits(4);
    assert_eq!(sandbox.effects(), ["mail"]);
    batch(&sandbox, &["--repeat-effects"]).exits(1);
    assert_eq!(sandbox.effects(), ["mail", "mail"]);
}

const ONLY_CALLS: &str = r#"
async def main(given, ctx):
    return await ctx.call_agent("clerk", given.input)
"#;

#[test]
fn a_batch_updates_the_rows_whose_code_had_no_effect() {
    let source = ONLY_CALLS.replace("    return", "    if given.input == 'b': mail()\n    return");
    let sandbox = flow(&source).file("rows.csv", "input\na\nb\n");
    batch(&sandbox, &[]).exits(0);
    sandbox.write("flow.py", format!("{PRELUDE}{}", source.replace("return", "return '!' +")));
    batch(&sandbox, &[]).exits(4).says("row 2. Add --repeat-effects");
    let rows = sandbox.json_lines("out.jsonl");
    assert_eq!([&rows[0]["output"], &rows[1]["output"]], ["!a", "b"]);
    assert_eq!(sandbox.effects(), ["mail"]);
}

#[test]
fn a_rerun_enters_code_until_any_task_of_that_input_has_had_an_effect() {
    let sandbox = flow(ONLY_CALLS);
    let first = run(&sandbox, &[]).exits(0);
    sandbox.rerun("last", &[]).exits(0);
    sandbox.write("flow.py", format!("{PRELUDE}{}", MAILS_AND_BOOKS.replace("book", "Go")));
    let mailed = sandbox.rerun("last", &[]).exits(0);
    sandbox.rerun(first.id(), &[]).fails(4, &["may repeat effects of its own"]);
    // The rerun that waits has not run the code, and has only its record to go by.
    sandbox.llm_do(&["runs", "rm", mailed.id()]).exits(0);
    sandbox.rerun("last", &[]).fails(4, &["may repeat effects of its own"]);
    assert_eq!(sandbox.effects(), ["mail"]);
    sandbox.resume("last", &["--repeat-effects"]).exits(0);
}

#[test]
fn a_rerun_asks_about_code_that_was_not_watched() {
    let sandbox = flow(&format!("@repeatable{ONLY_CALLS}"));
    run(&sandbox, &[]).exits(0);
    sandbox.rerun("last", &[]).exits(0);
    sandbox.write("flow.py", format!("{PRELUDE}{ONLY_CALLS}"));
    sandbox.rerun("last", &[]).fails(4, &["may repeat effects of its own"]);
}

#[test]
fn a_rerun_enters_a_tool_whose_only_effects_were_steps() {
    let sandbox = errand(&STEPS_AND_BOOKS.replace("main(given, ctx)", "errand(ctx: CallContext)"));
    run(&sandbox, &["--allow", "book"]).exits(0);
    assert_eq!(sandbox.rerun("last", &[]).exits(0).answer(), "mail book");
    assert_eq!(sandbox.effects(), ["booked", "mail"]);
}

#[test]
fn a_dry_run_goes_through_the_tools_and_steps_of_code() {
    let sandbox = flow(
        r#"
async def main(given, ctx):
    await ctx.step("mail", mail)
    await ctx.approve("Book it?")
    await ctx.call_tool("book")
    await ctx.call_tool("read_file", {"path": "note"})
    return await ctx.call_agent("clerk", "hello")
"#,
    );
    let sandbox = sandbox.file("note", "old");
    run(&sandbox, &["--approve-all"]).exits(0);
    let dry_run = || -> Value {
        let printed = sandbox.llm_do(&["rerun", "last", "--dry-run", "--display", "json"]);
        serde_json::from_str(&printed.exits(0).stdout).unwrap()
    };
    let same = dry_run();
    assert_eq!(same["answer"], "hello");
    assert_eq!(same["reused_calls"], json!(["step", "book"]));
    sandbox.write("note", "new");
    let changed = dry_run();
    assert!(changed["calls"].to_string().contains("from `read_file` changed"), "{changed}");
    assert_eq!(changed["answer"], Value::Null);
    assert_eq!(sandbox.effects(), ["booked", "mail"]);
}

#[test]
fn a_servers_client_is_asked_about_a_repeat() {
    let sandbox = flow(MAILS_AND_BOOKS);
    let server = Served::start(&sandbox, &["."]);
    let approve = |paused: &Value| {
        let id = &paused["output"].as_array().unwrap().last().unwrap()["id"];
        let yes =
            json!({ "type": "mcp_approval_response", "approval_request_id": id, "approve": true });
        server.respond(json!({ "previous_response_id": paused["id"], "input": [yes] }))
    };
    let asked = approve(&server.respond(json!({ "input": "Go" })));
    assert_eq!(asked["output"][0]["name"], "main", "{asked}");
    assert_eq!(sandbox.effects(), ["mail"]);
    assert_eq!(output_text(&approve(&asked)), "book");
}

#[test]
fn on_the_fleet_a_mail_is_repeated_only_with_the_flag() {
    let services = Services::start();
    let sandbox = services.join(flow(MAILS_AND_BOOKS), "own-effects");
    let _worker = worker(&sandbox, &[]);
    let stops = |more: &[&str]| sandbox.llm_do(&[&["resume", "last"], more].concat());
    sandbox.llm_do(&["run", ".", "Go", "--fleet"]).exits(4);
    answer(&sandbox, "approve", &[]).exits(0);
    stops(&[]).exits(4).says(SEEN);
    assert_eq!(sandbox.effects(), ["mail"]);
    stops(&["--repeat-effects"]).exits(0);
    assert_eq!(sandbox.effects(), ["booked", "mail", "mail"]);
}

#[test]
fn a_rerun_does_not_take_the_step_of_one_input_for_that_of_another() {
    let sandbox = flow(
        r#"
async def main(given, ctx):
    return await ctx.step("mail", lambda: mail(given.input))
"#,
    );
    sandbox.write("rows.csv", "id,input\n1,sales\n");
    let batch = ["batch", ".", "rows.csv", "-o", "out.csv", "--key", "id", "--repeat-effects"];
    sandbox.llm_do(&batch).exits(0);
    sandbox.write("rows.csv", "id,input\n1,support\n");
    sandbox.llm_do(&batch).exits(0);
    assert_eq!(sandbox.effects(), ["sales", "support"]);
}

#[test]
fn code_that_an_earlier_release_ran_unwatched_is_not_entered_unasked() {
    let sandbox = flow("async def main(given, ctx):\n    await ctx.approve('Go on?')");
    let first = run(&sandbox, &[]).exits(4);
    let journal = sandbox.journal(first.id());
    let unwatched = journal.split_inclusive('\n').filter(|line| !line.contains(r#"{"watched":"#));
    sandbox.restore_journal(first.id(), with_new_sums(&unwatched.collect::<String>()));
    sandbox.llm_do(&["resume", "last"]).exits(4).says("may repeat effects of its own");
    answer(&sandbox, "approve", &[]).exits(4).says("Go on?");
}

#[test]
fn cleanup_runs_when_the_run_is_stopped() {
    let sandbox = flow(
        r#"
async def main(given, ctx):
    try:
        await asyncio.sleep(60)
    finally:
        mail("cleaned")
"#,
    );
    run(&sandbox, &["--timeout", "3"]).exits(3);
    assert_eq!(sandbox.effects(), ["cleaned"]);
}

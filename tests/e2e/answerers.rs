//! Who has answered an approval, and what a user is told when nobody could.

use std::sync::Arc;

use llm_do_host::{
    Approvals, Host, MemoryLog, RunSpec,
    project::{
        Outcome, Project, RuntimeEvent,
        events::{
            AgentEvent, AnswerChannel, Answerer, ApprovalMode, ApprovalRequest, Rule, RunError,
        },
        runtime::{
            Approver, Decision, Review, Subject, Tool, ToolContext, ToolError, ToolOutput,
            ToolSpec, async_trait,
        },
    },
};
use llm_do_tests::{
    journal::agent_events, process::Running, protocol::JsonRun, sandbox::Sandbox, served::Served,
    terminal::Terminal,
};
use serde_json::{Value, json};

use crate::{calling, respond};

fn writing() -> Sandbox {
    let write = ("write_file", json!({ "path": "out", "content": "Hello\n" }));
    Sandbox::scripted("tools: [write_file]", calling(&[write]))
}

/// The account and the machine that the tests run under, as the system's own programs name them.
fn local(sandbox: &Sandbox, via: &str) -> Value {
    let [user, host] = [("id", "-un"), ("uname", "-n")].map(|(program, flag)| {
        Running::start(&mut sandbox.program(program, &[flag])).finish().stdout.trim().to_owned()
    });
    json!({ "via": via, "user": user, "host": host })
}

/// Who has answered the one approval of the newest run, by its journal.
fn recorded(sandbox: &Sandbox) -> Value {
    let run = sandbox.stored_runs().remove(0);
    let journal = sandbox.journal(run["run_id"].as_str().unwrap());
    agent_events(&journal, "approval_resolved")[0]["answered_by"].clone()
}

#[test]
fn an_answer_at_the_terminal() {
    let sandbox = writing().env("USER", "somebody-else");
    let mut terminal = Terminal::start(&sandbox.run_command(&[]), 30, 100);
    terminal.wait_for("n  no");
    terminal.press("y\r");
    assert_eq!(terminal.finish(), 0);
    assert_eq!(recorded(&sandbox), local(&sandbox, "terminal"));
    assert!(sandbox.llm_do(&["runs", "show", "last"]).stdout.contains(" at the terminal"));
}

#[test]
fn an_answer_on_stdin() {
    let sandbox = writing();
    let mut command = sandbox.run_command(&["--display", "json", "--control", "stdin"]);
    let mut running = Running::start(command.stdin(std::process::Stdio::piped()));
    let mut stdin = running.take_stdin();
    respond(&mut stdin, json!({ "approval_id": "a1", "approved": false }));
    let run = JsonRun::checked(running.finish()).exits(0);
    assert_eq!(run.each("approval_result", "answered_by"), json!([local(&sandbox, "stdin")]));
}

#[test]
fn an_answer_by_command_to_a_live_run() {
    let sandbox = writing();
    let running = Running::start(&mut sandbox.run_command(&["--wait-for-approval"]));
    running.wait_for("llm-do runs deny");
    sandbox.llm_do(&["runs", "deny", "last"]).exits(0);
    running.finish().exits(0).says("write_file denied by ").says(" with llm-do runs");
    assert_eq!(recorded(&sandbox), local(&sandbox, "command"));
}

#[test]
fn an_answer_by_command_to_a_stopped_run() {
    let sandbox = writing();
    sandbox.run(&[]).exits(4);
    sandbox.llm_do(&["runs", "approve", "last"]).exits(0).says("write_file approved by ");
    assert_eq!(recorded(&sandbox), local(&sandbox, "command"));
}

#[test]
fn an_answer_by_a_client_of_the_server() {
    let sandbox = writing();
    let served = Served::start(&sandbox, &["main.agent"]);
    let paused = served.respond(json!({ "input": "Go" }));
    let request = &paused["output"][0]["id"];
    let yes =
        json!({ "type": "mcp_approval_response", "approval_request_id": request, "approve": true });
    served.respond(json!({ "input": [yes], "previous_response_id": paused["id"], "safety_identifier": "u-17" }));
    assert_eq!(recorded(&sandbox), json!({ "via": "server_client", "user": "u-17" }));
}

#[test]
fn a_question_that_the_end_of_the_run_closes_has_no_answerer() {
    let run = writing().json(&["--wait-for-approval", "--timeout", "2"]).exits(3);
    assert_eq!(run.each("approval_result", "answered_by"), json!([null]));
}

struct Desk;

#[async_trait]
impl Approver for Desk {
    async fn decide(&self, _: &ApprovalRequest) -> Decision {
        Decision::Approve
    }

    fn answerer(&self, _: &ApprovalRequest) -> Answerer {
        Answerer::new(AnswerChannel::Program).with_user(Some("u-17"))
    }
}

#[tokio::test]
async fn an_embedding_program_names_its_user() {
    let sandbox = writing();
    let project = Project::builder("main.agent").working_folder(sandbox.path(""));
    let project = project.model("script:../script.json").approver(Desk).load().unwrap();
    let host = Host::new(project).with_log(MemoryLog::new());
    let mut users = Vec::new();
    let read = |event: &RuntimeEvent| {
        if let Some(AgentEvent::ApprovalResolved { answered_by, .. }) = event.agent_event() {
            users.extend(answered_by.clone().and_then(|answerer| answerer.user));
        }
    };
    let spec = RunSpec::from("Go").with_approvals(Approvals::Wait);
    let (_, run) = host.start(spec, read).await.unwrap();
    assert_eq!(run.await.into_result().unwrap(), "Done");
    assert_eq!(users, ["u-17"]);
}

/// A hook changes the file that is written, and asks.
fn with_an_asking_hook() -> Sandbox {
    let said = json!({ "hookSpecificOutput": {
        "permissionDecision": "ask",
        "permissionDecisionReason": "It is Friday",
        "updatedInput": { "path": "changed", "content": "x" },
    } });
    let hook = json!({ "type": "command", "command": format!("echo '{said}'") });
    writing().project(json!({ "hooks": { "PreToolUse": [{ "hooks": [hook] }] } }))
}

#[test]
fn where_a_hook_asks_the_advice_is_to_answer_and_that_works() {
    let sandbox = with_an_asking_hook();
    let stopped = sandbox.run(&[]).exits(4).says("a hook asks: It is Friday");
    assert!(!stopped.stderr.contains("--allow"), "{}", stopped.stderr);
    let advice = stopped.stderr.lines().find_map(|line| line.strip_prefix("to go on: llm-do "));
    let answered = Running::start(&mut sandbox.in_shell(advice.unwrap())).finish().exits(0);
    let shown = answered.stderr.split_once("approving").unwrap().0;
    assert!(shown.contains("a hook asks: It is Friday"), "{shown}");
    assert_eq!(sandbox.read("changed").as_deref(), Some("x"));
}

#[test]
fn a_hooks_reason_and_its_change_are_listed_also_after_a_resume() {
    let sandbox = with_an_asking_hook();
    sandbox.run(&[]).exits(4);
    let resumed = sandbox.resume("last", &["--allow", "write_file"]).exits(4);
    assert_eq!(resumed.last()["error"]["hook_reason"], "It is Friday");
    let waiting = &sandbox.runs_with(&["--waiting"])[0]["waiting_for"][0];
    assert_eq!(waiting["hook_reason"], "It is Friday");
    assert_eq!(waiting["args"]["path"], "changed");
    let listed = sandbox.llm_do(&["runs", "list", "--waiting"]).stdout;
    assert!(listed.contains("a hook asks: It is Friday"), "{listed}");
}

#[test]
fn a_run_that_rejects_all_is_not_advised_to_answer_later() {
    let stopped = with_an_asking_hook().run(&["--reject-all"]).exits(4);
    assert!(!stopped.stderr.contains("runs approve"), "{}", stopped.stderr);
    stopped.says("without --reject-all");
}

#[test]
fn the_advice_for_a_protected_file_names_that_file_and_works() {
    let write = ("write_file", json!({ "path": "project.json", "content": "{}" }));
    let sandbox = Sandbox::scripted("toolsets: [code]", calling(&[write])).project(json!({}));
    let stopped = sandbox.run(&["--allow", "write_file"]).exits(4).says("write_file(project.json)");
    let advice = stopped.stderr.lines().find_map(|line| line.strip_prefix("to go on: llm-do "));
    Running::start(&mut sandbox.in_shell(advice.unwrap())).finish().exits(0);
    assert_eq!(sandbox.read("project.json").as_deref(), Some("{}"));
}

/// It shows a secret, and proposes a rule that is too wide to cover that.
struct Vault(Arc<ToolSpec>);

#[async_trait]
impl Tool for Vault {
    fn spec(&self) -> &Arc<ToolSpec> {
        &self.0
    }

    async fn review(&self, _: &Value) -> Result<Review, ToolError> {
        Ok(Review::new(false).reveals_secret().with_subject(Subject::path("key").proposing("**")))
    }

    async fn call(&self, _: Value, _: ToolContext) -> Result<ToolOutput, ToolError> {
        Ok(ToolOutput::new("the secret"))
    }
}

#[tokio::test]
async fn the_advice_for_a_secret_is_a_rule_that_names_it_and_works() {
    let replies =
        json!([{ "turn": 1, "calls": [{ "tool": "vault", "args": {} }] }, { "text": "$result" }]);
    let sandbox = Sandbox::scripted("tools: [vault]", replies);
    let vault = Vault(Arc::new(ToolSpec::new("vault", "Opens.", json!({ "type": "object" }))));
    let project = Project::builder("main.agent").working_folder(sandbox.path(""));
    let host = Host::new(project.model("script:../script.json").tool(vault).load().unwrap());
    let run = async |mode: ApprovalMode, allow: Vec<Rule>| {
        let mut spec = RunSpec::from("Go");
        spec.overrides.approve_all = mode == ApprovalMode::ApproveAll;
        spec.overrides.allow = allow;
        host.start(spec, |_: &RuntimeEvent| {}).await.unwrap().1.await
    };

    let stopped = run(ApprovalMode::Prompt, Vec::new()).await;
    let Outcome::Failed(RunError::NeedsApproval { rule, .. }) = stopped else {
        panic!("{stopped:?}")
    };
    let refusal = run(ApprovalMode::ApproveAll, Vec::new()).await.into_result().unwrap();
    assert!(refusal.contains(&format!("the rule `{rule}`")), "{refusal}");
    assert_eq!(run(ApprovalMode::Prompt, vec![*rule]).await.into_result().unwrap(), "the secret");
}

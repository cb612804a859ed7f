//! Rules for the tools that are known by their arguments.

use llm_do_tests::{chat, protocol::JsonRun, sandbox::Sandbox};
use serde_json::{Value, json};

use crate::{
    assert_error, assert_warned, calling,
    mcp::{reference_server, with_servers},
};

/// An agent that calls `send_mail` with `args`, which writes the file `sent`.
fn mailing(args: Value) -> Sandbox {
    let properties = json!({ "to": {}, "cc": {}, "subject": { "type": "string" } });
    let send_mail = json!({
        "description": "Sends a mail.",
        "run": ["touch", "sent"],
        "parameters": { "type": "object", "properties": properties },
    });
    Sandbox::scripted("tools: [send_mail]", calling(&[("send_mail", args)]))
        .project(json!({ "commands": { "send_mail": send_mail } }))
}

fn is_sent(args: &Value, flags: &[&str]) -> bool {
    let sandbox = mailing(args.clone());
    let run = sandbox.json(flags);
    assert!(matches!(run.process.code, Some(0 | 4)), "{}", run.last());
    sandbox.read("sent").is_some()
}

fn advised_rule(run: &JsonRun) -> &str {
    let message = run.last()["error"]["message"].as_str().unwrap();
    message.split_once("--allow ").unwrap().1.trim_matches('\'')
}

#[test]
fn an_allow_rule_is_satisfied_only_by_the_argument_that_it_names() {
    for rule in ["send_mail(to=*@corp.test)", r#"send_mail(*"to":"*@corp.test"*)"#] {
        for (args, expected) in [
            (json!({ "to": "a@corp.test", "subject": "Hello, you" }), true),
            (json!({ "to": "x@else.test", "subject": "for a@corp.test" }), false),
            (json!({ "to": "x@else.test", "cc": { "to": "a@corp.test" } }), false),
            (json!({ "to": "x@else.test", "subject": "\"to\":\"a@corp.test" }), false),
            (json!({ "to": "x@else.test, a@corp.test" }), false),
            (json!({ "to": ["x@else.test", "a@corp.test"] }), false),
            (json!({ "to": [] }), false),
            (json!({ "to": "x@else.test(@corp.test" }), false),
        ] {
            assert_eq!(is_sent(&args, &["--allow", rule]), expected, "{rule} on {args}");
        }
    }
}

#[test]
fn all_joined_conditions_must_hold() {
    let flags = ["--allow", "send_mail(to=*@corp.test, cc?=*@corp.test)"];
    assert!(is_sent(&json!({ "to": ["a@corp.test", "b@corp.test"] }), &flags));
    assert!(!is_sent(&json!({ "to": "a@corp.test", "cc": "x@else.test" }), &flags));
}

#[test]
fn a_deny_rule_finds_an_address_among_others() {
    let flags = ["--approve-all", "--deny", "send_mail(to=*@else.test)"];
    for to in [json!(["a@corp.test", "x@else.test"]), json!("X <x@ELSE.test>; a@corp.test")] {
        assert!(!is_sent(&json!({ "to": to }), &flags), "{to}");
    }
    assert!(is_sent(&json!({ "to": "a@corp.test", "subject": "x@else.test" }), &flags));
}

#[test]
fn the_advised_rule_allows_the_call_and_no_other_address() {
    let args = json!({ "to": ["a@corp.test", "b@corp.test"], "subject": "Hello" });
    let stopped = mailing(args.clone()).json(&[]).exits(4);
    let rule = advised_rule(&stopped);
    assert_eq!(rule, "send_mail(to=a@corp.test|b@corp.test, cc=)");
    assert!(is_sent(&args, &["--allow", rule]));
    assert!(!is_sent(&json!({ "to": "x@else.test" }), &["--allow", rule]));
    assert!(!is_sent(&json!({ "to": "a@corp.test", "cc": "x@else.test" }), &["--allow", rule]));
    let named = mailing(json!({ "to": "Pat <pat@corp.test>", "subject": "Hello" })).json(&[]);
    assert_eq!(advised_rule(&named), r#"send_mail(to="Pat <pat@corp.test>", cc=)"#);
    assert_eq!(advised_rule(&mailing(json!({ "subject": "Hello" })).json(&[])), "send_mail");
}

#[test]
fn a_rule_that_cannot_match_is_an_error_to_deny_and_a_warning_to_allow() {
    let sandbox = mailing(json!({ "to": "x@else.test" }));
    for (rule, why) in [
        ("send_mail(too=*@else.test)", "there is no argument `too`; there are: to, cc, subject"),
        ("send_mail(to=a and cc=b)", "join conditions with a comma"),
        ("write_file(path=secrets/**)", "write `write_file(secrets/**)`"),
        ("shell(unsandboxed=true)", "write `shell_unsandboxed`"),
        ("web_fetch(url=https://*)", "write `web_fetch(https://*)`"),
    ] {
        sandbox.run(&["--approve-all", "--deny", rule]).exits(2).says(why);
        sandbox.run(&["--allow", rule]).exits(4).says(why);
    }
    let run = sandbox.json(&["--approve-all", "--deny", "send_mail(*@else.test)"]).exits(0);
    assert_error(run.results()[0], "a deny rule for it is broken");
    assert_eq!(sandbox.read("sent"), None);
}

#[test]
fn rules_are_checked_against_the_tools_of_the_reference_server() {
    let server = json!({ "command": "node", "args": [reference_server(), "stdio"] });
    let sandbox = with_servers(json!({ "s": server })).script(json!([{ "text": "Done" }]));
    sandbox.json(&["--deny", "s__echo(message=*)"]).exits(0);
    let rule = "s__echo(nothing=*)";
    sandbox.json(&["--deny", rule]).fails(1, &["there is no argument `nothing`"]);
    assert_warned(&sandbox.json(&["--allow", rule]).exits(0), "there is no argument `nothing`");
}

#[test]
fn a_condition_on_any_argument_of_a_built_in_tool_is_an_error() {
    let model = chat::replying([chat::text("Done")]);
    let sandbox = Sandbox::served(
        "tools: [web_fetch]\ntoolsets: [code, shell_sandboxed, dynamic_agents]",
        &model,
    );
    sandbox.json(&[]).exits(0);
    let mut rules = Vec::new();
    for tool in model.requests()[0].body["tools"].as_array().unwrap() {
        let name = tool["function"]["name"].as_str().unwrap();
        // These are known by their arguments, and so take conditions.
        if !["shell_output", "shell_stop", "agent_create"].contains(&name) {
            let arguments = tool["function"]["parameters"]["properties"].as_object().unwrap();
            rules.extend(arguments.keys().map(|argument| format!("{name}({argument}=1)")));
        }
    }
    assert!(rules.len() > 20, "{rules:?}");
    for rule in &rules {
        sandbox.run(&["--deny", rule]).exits(2).says(&format!("`{rule}` matches nothing"));
    }
    sandbox.run(&["--deny", "read_file(year=2030/**)", "--deny", "shell(CI=1 make *)"]).exits(0);
}

//! Random trees of agents, edited at random. Each rerun is held to a fresh run of the edited project:
//! it gives the same answer, and makes only the requests and sends only the mails that are new.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
};

use fastrand::Rng;
use llm_do_tests::{
    chat,
    sandbox::Sandbox,
    server::{Request, Response, Server},
};
use serde_json::{Value, json};

const SEEDS: u64 = 12;
const RERUNS: usize = 4;
const AGENTS: [&str; 4] = ["main", "second", "third", "fourth"];
const NOTES: [&str; 2] = ["a.txt", "b.txt"];

/// How often each request was made, or each mail sent.
type Tally = BTreeMap<String, usize>;

fn tally(items: impl IntoIterator<Item = String>) -> Tally {
    let mut counts = Tally::new();
    items.into_iter().for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

/// What `wanted` has beyond `had`, which then has that too.
fn take_new(had: &mut Tally, wanted: &Tally) -> Tally {
    let mut new = Tally::new();
    for (item, &count) in wanted {
        let known = had.entry(item.clone()).or_default();
        new.extend((count > *known).then(|| (item.clone(), count - *known)));
        *known = count.max(*known);
    }
    new
}

fn hash_of(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// All that a request says, without its calls' ids.
fn content_of(request: &Request) -> String {
    let mut body = request.body.clone();
    for message in body["messages"].as_array_mut().unwrap() {
        message.as_object_mut().unwrap().remove("tool_call_id");
        let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut);
        calls.into_iter().flatten().for_each(|call| call["id"] = Value::Null);
    }
    // The tools are shortened, so that a failure can be read.
    json!([hash_of(body["tools"].to_string()), body["messages"]]).to_string()
}

fn random_call(random: &mut Rng, request: &Request) -> (String, Value) {
    let system = crate::system_of(request);
    let own = AGENTS.into_iter().find(|name| system.contains(&format!("You are {name}."))).unwrap();
    let mut children = crate::offered(request);
    children.retain(|tool| AGENTS.contains(&tool.as_str()));
    let (tool, args) = match random.u8(0..10) {
        // Few inputs, so that equal calls are common, and outlast an edit of the caller.
        0..5 if !children.is_empty() => (
            &*children[random.usize(..children.len())],
            json!({ "input": random.u8(0..2).to_string() }),
        ),
        // Only the entry agent writes, since agents that run beside each other would race.
        5 | 6 if own == "main" => {
            let path = format!("out/{}", random.u8(0..2));
            ("write_file", json!({ "path": path, "content": random.u8(0..2).to_string() }))
        }
        0 | 7 => ("mail", json!({ "from": own, "text": random.u8(0..2).to_string() })),
        1 | 8 => ("read_file", json!({ "path": format!("out/{}", random.u8(0..2)) })),
        2 => ("look", json!({})),
        _ => ("read_file", json!({ "path": random.choice(NOTES) })),
    };
    (tool.into(), args)
}

/// It depends on all that the request says, and its calls' ids are new each time.
fn random_reply(seed: u64, request: &Request) -> Response {
    let hash = hash_of((seed, content_of(request)));
    let mut random = Rng::with_seed(hash);
    let messages = request.body["messages"].as_array().unwrap();
    let turns = messages.iter().filter(|message| message["role"] == "assistant").count();
    let is_entry = messages[1]["content"] == "Go";
    if turns == if is_entry { 2 } else { 1 } {
        // A child often answers as it did before, and then its caller need not be asked again.
        return chat::text(&if is_entry { hash } else { hash % 3 }.to_string());
    }
    let mut calls: Vec<_> =
        (0..if is_entry { 3 } else { 2 }).map(|_| random_call(&mut random, request)).collect();
    calls.extend((random.u8(0..3) == 0).then(|| calls[0].clone()));
    let deltas = calls.iter().enumerate().map(|(index, (name, args))| {
        let id = format!("call_{}_{index}", request.number);
        let function = json!({ "name": name, "arguments": args.to_string() });
        chat::delta(json!({ "tool_calls": [{ "index": index, "id": id, "function": function }] }))
    });
    let response = chat::events(deltas.chain([chat::finish("tool_calls"), chat::usage(10, 5)]));
    // So that the agents end in another order each time.
    response.after_ms(request.number as u64 % 3)
}

struct Tree {
    sandbox: Sandbox,
    server: Server,
    children: Vec<Vec<&'static str>>,
    /// Which of their wordings the agents, the notes and the tool `look` have.
    versions: [u8; AGENTS.len() + NOTES.len() + 1],
}

/// What a task has answered, and what it has done for that.
struct Done {
    answer: String,
    requests: Tally,
    mails: Tally,
    files: [Option<String>; 2],
}

impl Tree {
    fn new(seed: u64, random: &mut Rng) -> Self {
        let server = chat::server(move |request| random_reply(seed, request));
        let mut children_of = |agent: usize| {
            let later = AGENTS[agent + 1..].iter().copied();
            later.filter(|&child| child == "second" || random.u8(0..3) > 0).collect()
        };
        let children = (0..AGENTS.len()).map(&mut children_of).collect();
        Self { sandbox: Sandbox::served("", &server), server, children, versions: [0; 7] }
    }

    fn write(&self) {
        let (agents, others) = self.versions.split_at(AGENTS.len());
        for ((name, children), version) in AGENTS.iter().zip(&self.children).zip(agents) {
            let look = if *name == "third" { ", look" } else { "" };
            let keys =
                format!("tools: [read_file, write_file, mail{look}]\ntoolsets: {children:?}");
            let text = format!(
                "---\ndescription: Helps\n{keys}\n---\nYou are {name}. Wording {version}.\n"
            );
            self.sandbox.write(&format!("{name}.agent"), text);
        }
        for (name, version) in NOTES.iter().zip(others) {
            self.sandbox.write(name, format!("Note {version}"));
        }
        let mail = json!({
            "parameters": { "properties": { "from": { "type": "string" }, "text": { "type": "string" } } },
            "run": ["sh", "-c", "echo \"$(cat)\" >> ../mails; echo Sent"],
        });
        let description = format!("Looks, in wording {}.", others[NOTES.len()]);
        let look =
            json!({ "description": description, "run": ["cat", "a.txt"], "read_only": true });
        let files = AGENTS.map(|name| format!("{name}.agent"));
        let manifest = json!({ "agent_files": files, "commands": { "mail": mail, "look": look } });
        self.sandbox.write("project.json", manifest.to_string());
    }

    /// Runs the command in a folder that no task has written to.
    fn task(&self, command: &[&str]) -> Done {
        let _ = fs::remove_dir_all(self.sandbox.path("out"));
        self.sandbox.write("../mails", "");
        let before = self.server.requests().len();
        let finished = self.sandbox.llm_do(&[command, &["--approve-all", "-q"]].concat()).exits(0);
        Done {
            answer: finished.stdout,
            requests: tally(self.server.requests()[before..].iter().map(content_of)),
            mails: tally(self.sandbox.read("../mails").unwrap().lines().map(String::from)),
            files: ["out/0", "out/1"].map(|path| self.sandbox.read(path)),
        }
    }
}

#[test]
fn a_rerun_of_any_edited_tree_is_a_fresh_run_that_does_only_what_is_new() {
    let mut reached = BTreeSet::new();
    for seed in 0..SEEDS {
        let mut random = Rng::with_seed(seed);
        let mut tree = Tree::new(seed, &mut random);
        tree.write();
        let Done { mut requests, mut mails, .. } = tree.task(&["run", ".", "Go"]);
        for round in 0..RERUNS {
            // An edit may also take an earlier one back.
            for _ in 0..random.u8(0..3) {
                tree.versions[random.usize(..tree.versions.len())] ^= 1;
            }
            println!("seed {seed}, round {round}: {:?}", tree.versions);
            tree.write();
            let fresh = tree.task(&["run", ".", "Go", "--no-journal"]);
            let rerun = tree.task(&["rerun", "last", "--keep-files", "--repeat-effects"]);
            assert_eq!((&rerun.answer, &rerun.files), (&fresh.answer, &fresh.files));
            let needed = take_new(&mut requests, &fresh.requests);
            assert_eq!(take_new(&mut needed.clone(), &rerun.requests), Tally::new(), "needless");
            assert_eq!(rerun.requests, needed);
            assert_eq!(rerun.mails, take_new(&mut mails, &fresh.mails));

            let has_equal = |tally: &Tally| tally.values().any(|&count| count > 1);
            let situations = [
                ("no request", rerun.requests.is_empty()),
                ("some requests", !rerun.requests.is_empty() && rerun.requests != fresh.requests),
                ("equal requests", has_equal(&fresh.requests)),
                ("equal mails", has_equal(&fresh.mails)),
                ("a new mail", !rerun.mails.is_empty()),
                ("a mail held back", rerun.mails != fresh.mails),
                ("a write", rerun.files != [None, None]),
            ];
            reached.extend(situations.iter().filter(|(_, is_so)| *is_so).map(|(name, _)| *name));
        }
    }
    assert_eq!(reached.len(), 7, "the seeds reach every situation, but only {reached:?}");
}

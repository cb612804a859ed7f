//! A batch brings its output up to date. Requests are counted at the model's server.

use llm_do_tests::{
    chat,
    office::{self, MAIL},
    process::{Finished, Running, Signal, eventually},
    sandbox::Sandbox,
    server::Server,
    terminal::Terminal,
};
use serde_json::Value;

const BATCH: [&str; 5] = ["batch", ".", "data.csv", "-o", "out.jsonl"];

struct Office {
    server: Server,
    sandbox: Sandbox,
}

impl Office {
    fn new(lines: &[&str], data: &str) -> Self {
        let server = office::model();
        let sandbox = office::project(&server, lines).file("data.csv", data);
        Self { server, sandbox }
    }

    /// Runs the batch, and checks its exit code and its number of requests.
    #[track_caller]
    fn batch(&self, more: &[&str], code: i32, requests: usize) -> Finished {
        let (ended, made) = self.server.counting(|| self.sandbox.llm_do(&[&BATCH, more].concat()));
        assert_eq!(made, requests, "{}", ended.stderr);
        ended.exits(code)
    }

    fn outputs(&self) -> Vec<String> {
        let text = |row: &Value| row["output"].as_str().unwrap_or("none").to_owned();
        self.sandbox.json_lines("out.jsonl").iter().map(text).collect()
    }

    /// The numbers of the rows that are marked as out of date.
    fn stale(&self) -> Vec<u64> {
        let rows = self.sandbox.json_lines("out.jsonl");
        let marked = rows.iter().filter(|row| row["warnings"].to_string().contains("out of date"));
        marked.map(|row| row["row"].as_u64().unwrap()).collect()
    }
}

fn greeting() -> Office {
    let office = Office::new(&["say Hi $input"], "id,input\n1,Ann\n2,Bob\n3,Cy\n");
    office.batch(&[], 0, 3).says("3 rows to run: 3 new.");
    office
}

fn mailing() -> Office {
    let office = Office::new(&[MAIL], "id,input\n1,Ann\n2,Bob\n");
    office.batch(&["-j", "1"], 0, 4);
    office
}

#[test]
fn only_rows_that_are_added_or_corrected_run() {
    let office = greeting();
    office.sandbox.write("data.csv", "id,input\n4,Di\n3,Cy\n1,Anna\n");
    office.batch(&[], 0, 2).says("2 rows to run: 2 new. 1 row up to date.");
    assert_eq!(office.outputs(), ["Hi Di", "Hi Cy", "Hi Anna"]);

    office.sandbox.write("data.csv", "Note;Input\nx;Bob\ny;Cy\n");
    office.batch(&[], 0, 0).says("No row to run.");
    assert_eq!(office.outputs(), ["Hi Bob", "Hi Cy"]);
    assert_eq!(office.sandbox.json_lines("out.jsonl")[1]["data"]["Note"], "y");
}

#[test]
fn a_changed_prompt_or_model_redoes_every_row() {
    let office = greeting();
    office.sandbox.instruct("main", &["say Bye $input"]);
    office.batch(&[], 0, 3).says("3 since main.agent changed");
    assert_eq!(office.outputs(), ["Bye Ann", "Bye Bob", "Bye Cy"]);
    office.batch(&["-m", "openai-chat:other"], 0, 3).says("3 since the model changed");
}

#[test]
fn a_change_that_no_request_shows_costs_nothing() {
    let office = greeting();
    office.sandbox.instruct("writer", &["say Never called"]);
    office.batch(&[], 0, 0).says("3 requests reused");
    office.batch(&[], 0, 0).says("No row to run.");
}

#[test]
fn a_variable_redoes_the_rows_that_do_not_set_it_themselves() {
    let office = Office::new(&[], "input,language\nAnn,\nBob,\nCy,Dutch\n");
    office
        .sandbox
        .write("main.agent", "---\nvariables: {language: English}\n---\nsay {{language}}\n");
    office.batch(&["--var", "language=French", "--limit", "1"], 0, 1);
    office.batch(&["--var", "language=German"], 0, 3).says("2 new; 1 since a variable changed");
    office
        .batch(&["--var", "language=Greek", "--limit", "1"], 0, 1)
        .says("1 row marked as out of date");
    assert_eq!(
        (office.outputs(), office.stale()),
        (["Greek", "German", "Dutch"].map(String::from).into(), vec![2])
    );
}

#[test]
fn a_changed_attachment_redoes_the_rows_that_have_it() {
    let office = Office::new(&["say $input"], "");
    office
        .sandbox
        .write("data.csv", "{\"input\": \"A\", \"attachments\": [\"a\"]}\n{\"input\": \"B\"}\n");
    std::fs::rename(office.sandbox.path("data.csv"), office.sandbox.path("data.jsonl")).unwrap();
    let batch = || {
        let words = ["batch", ".", "data.jsonl", "-o", "out.jsonl", "-a", "all"];
        office.server.counting(|| office.sandbox.llm_do(&words).exits(0)).1
    };
    let mut made = Vec::new();
    for (own, shared) in [("1", "1"), ("2", "1"), ("2", "2"), ("2", "2")] {
        office.sandbox.write("a", own);
        office.sandbox.write("all", shared);
        made.push(batch());
    }
    assert_eq!(made, [2, 1, 2, 0]);
}

#[test]
fn a_changed_file_redoes_the_rows_that_read_it() {
    let office = Office::new(&[r#"call read_file {"path": "$input"}"#], "input\na\nb\n");
    office.sandbox.write("a", "first");
    office.batch(&[], 0, 4);
    office.sandbox.write("b", "second");
    office.batch(&[], 0, 1).says("1 since a file that was read changed");
    assert!(office.outputs()[1].contains("second"));
}

#[test]
fn a_row_that_has_mailed_is_out_of_date_when_a_file_that_it_read_changes() {
    let office = Office::new(&[r#"call read_file {"path": "prices"}"#, MAIL], "input\nAnn\n");
    office.sandbox.write("prices", "1");
    office.batch(&[], 0, 3);
    office.batch(&[], 0, 0);
    office.sandbox.write("prices", "2");
    office.batch(&[], 4, 0);
    assert_eq!(office.stale(), [1]);
}

#[test]
fn a_row_is_not_out_of_date_for_what_it_has_written_itself() {
    let read = r#"call read_file {"path": "log"}"#;
    let write = r#"call write_file {"path": "log", "content": "$input"}"#;
    let office = Office::new(&[read, write, read], "input\nAnn\nBob\n");
    office.sandbox.write("log", "");
    office.batch(&["-j", "1", "--approve-all"], 0, 8);
    office.batch(&[], 0, 0).says("2 rows up to date");
}

#[test]
fn a_file_that_changes_while_its_row_runs_counts_as_changed() {
    let prices = std::sync::Arc::new(std::sync::OnceLock::new());
    let edited = prices.clone();
    let server = chat::server(move |request| {
        if request.number == 1 {
            std::thread::sleep(std::time::Duration::from_millis(30));
            std::fs::write(edited.get().unwrap(), "2 euros").unwrap();
        }
        office::reply(request)
    });
    let sandbox = office::project(&server, &[r#"call read_file {"path": "prices"}"#])
        .file("data.csv", "input\nAnn\n")
        .file("prices", "1 euro");
    prices.set(sandbox.path("prices")).unwrap();
    let office = Office { server, sandbox };
    office.batch(&[], 0, 2);
    assert!(office.outputs()[0].contains("1 euro"));
    assert_eq!(office.stale(), [1]);
    office.batch(&[], 0, 1);
    assert!(office.outputs()[0].contains("2 euros"));
}

#[test]
fn a_search_depends_on_the_working_folder_too() {
    let office = Office::new(&[r#"call list_files {"path": "."}"#], "input\na\n");
    office.sandbox.write("../work/one", "");
    let batch = || {
        let args = ["batch", "..", "../data.csv", "-o", "out.jsonl"];
        let project = office.sandbox.path(".");
        let args = args.map(|arg| arg.replace("..", project.to_str().unwrap()));
        let mut command = office.sandbox.command(&args.each_ref().map(String::as_str));
        Running::start(command.current_dir(office.sandbox.path("../work"))).finish().exits(0)
    };
    batch();
    batch().says("No row to run.");
    office.sandbox.write("../work/two", "");
    batch();
    assert!(office.sandbox.read("../work/out.jsonl").unwrap().contains("two"));
}

#[test]
fn a_row_is_the_same_row_under_another_template() {
    let office = Office::new(&[MAIL], "name\nAnn\nBob\n");
    office.batch(&["--template", "{{name}}", "-j", "1"], 0, 4);
    office.batch(&["--template", "Dear {{name}}"], 4, 0).says("rows 1, 2. Add --repeat-effects");
    office.batch(&["--template", "Dear {{name}}", "--keep-done"], 0, 0);
    office.batch(&["--template", "Dear {{name}}", "--limit", "1", "--repeat-effects"], 0, 2);
    assert_eq!((office.outputs().len(), office.stale()), (2, vec![2]));
}

#[test]
fn a_model_that_cannot_be_used_costs_no_answer() {
    let server = chat::server(|request| match request.body["model"].as_str() {
        Some("typo") => llm_do_tests::server::Response::error(401, "Wrong key"),
        _ => office::reply(request),
    });
    let sandbox = office::project(&server, &["say Hi $input"]).file("data.csv", "input\nAnn\n");
    let office = Office { server, sandbox };
    office.batch(&[], 0, 1);
    office.batch(&["-m", "openai-chat:typo"], 1, 1).says("Wrong key");
    assert_eq!((office.outputs(), office.stale()), (vec!["Hi Ann".into()], vec![1]));
    assert_eq!(office.sandbox.json_lines("out.jsonl")[0]["status"], "error");
    office.batch(&[], 0, 0);
    assert_eq!((office.outputs(), office.stale()), (vec!["Hi Ann".into()], vec![]));
}

#[test]
fn a_row_that_was_killed_does_not_go_on_with_what_it_read_before_a_change() {
    let server = chat::server(|request| match request.number {
        1 => llm_do_tests::server::Response::stream().hang(),
        _ => office::reply(request),
    });
    let sandbox = office::project(&server, &[r#"call read_file {"path": "prices"}"#])
        .file("data.csv", "input\nAnn\n")
        .file("prices", "1 euro");
    let office = Office { server, sandbox };
    let running = Running::start(&mut office.sandbox.command(&BATCH));
    eventually(|| (office.server.requests().len() == 2).then_some(())).unwrap();
    running.signal(Signal::KILL);
    running.finish();
    std::thread::sleep(std::time::Duration::from_millis(30));
    office.sandbox.write("prices", "2 euros");
    office.batch(&[], 0, 1);
    assert!(office.outputs()[0].contains("2 euros"));
    office.batch(&[], 0, 0).says("1 row up to date");
}

#[test]
fn a_row_under_a_respelled_key_does_not_pass_for_a_new_one() {
    let office = mailing();
    office.sandbox.write("data.csv", "id,input\n01,Ann\n02,Bob\n");
    office.batch(&["--key", "id"], 2, 0).says("put the keys back");
    office.sandbox.write("data.csv", "id,input\n1,Ann\n2,Bob\n3,Ann\n");
    office.batch(&["--key", "id"], 0, 2);
}

const OTHER: [&str; 7] = ["batch", ".", "data.csv", "-o", "other.jsonl", "--reuse", "out.jsonl"];

#[test]
fn a_mail_asks_if_the_task_to_reuse_is_gone() {
    let office = mailing();
    office.sandbox.llm_do(&["runs", "prune", "--keep", "0"]).exits(0);
    office.sandbox.llm_do(&OTHER).exits(4);
    assert_eq!(office.sandbox.mails(), ["Ann", "Bob"]);
}

#[test]
fn a_waiting_task_that_is_reused_does_not_mail_as_well() {
    let office = Office::new(&[WRITE, MAIL], "input\nAnn\n");
    office.batch(&[], 4, 1);
    let waiting = office.sandbox.stored_runs()[0]["run_id"].as_str().unwrap().to_owned();
    office.sandbox.llm_do(&[&OTHER[..], &["--approve-all"]].concat()).exits(0);
    office.sandbox.llm_do(&["runs", "approve", &waiting]).exits(2);
    office.batch(&["--approve-all"], 0, 0);
    assert_eq!(office.sandbox.mails(), ["Ann"]);
}

#[test]
fn nor_does_it_once_the_task_that_took_its_place_is_removed() {
    let office = Office::new(&[WRITE, MAIL], "input\nAnn\n");
    office.batch(&[], 4, 1);
    office.sandbox.llm_do(&[&OTHER[..], &["--approve-all"]].concat()).exits(0);
    office.sandbox.llm_do(&["runs", "rm", "last"]).exits(0);
    office.sandbox.llm_do(&[&BATCH[..], &["--approve-all"]].concat()).exits(4);
    assert_eq!(office.sandbox.mails(), ["Ann"]);
}

#[test]
fn a_retry_does_not_forget_that_the_task_to_reuse_is_gone() {
    let server = chat::server(|request| match request.number {
        2 => llm_do_tests::server::Response::error(400, "Bad message"),
        _ => office::reply(request),
    });
    let sandbox = office::project(&server, &[MAIL]).file("data.csv", "input\nAnn\n");
    sandbox.llm_do(&BATCH).exits(0);
    sandbox.llm_do(&["runs", "prune", "--keep", "0"]).exits(0);
    sandbox.llm_do(&OTHER).exits(1);
    sandbox.llm_do(&[&OTHER[..], &["--retry-failed"]].concat()).exits(4);
    assert_eq!(sandbox.mails(), ["Ann"]);
}

const WRITE: &str = r#"call write_file {"path": "$input", "content": ""}"#;

#[test]
fn a_waiting_row_that_was_rerun_by_its_name_does_not_mail_again() {
    for lines in [[WRITE, MAIL], [MAIL, WRITE]] {
        let office = Office::new(&lines, "input\nAnn\n");
        office.sandbox.llm_do(&BATCH).exits(4);
        office.sandbox.rerun("last", &["--approve-all"]).exits(0);
        office.batch(&["--approve-all"], 0, 0).says("1 call not made again");
        assert_eq!(office.sandbox.mails(), ["Ann"]);
    }
}

#[test]
fn a_waiting_row_that_is_put_back_goes_on_without_a_second_mail() {
    let office = Office::new(&[MAIL, WRITE], "input\nAnn\nBob\n");
    office.batch(&["-j", "1"], 4, 4);
    office.sandbox.write("data.csv", "input\nBob\n");
    office.batch(&[], 4, 0);
    office.sandbox.write("data.csv", "input\nAnn\nBob\n");
    office.batch(&["--approve-all"], 0, 2);
    assert_eq!(office.sandbox.mails(), ["Ann", "Bob"]);
}

#[test]
fn a_row_that_is_done_again_knows_what_a_rerun_of_it_has_sent() {
    let office = Office::new(&["say Hi"], "input\nAnn\n");
    office.batch(&[], 0, 1);
    office.sandbox.instruct("main", &[MAIL]);
    office.sandbox.rerun("last", &[]).exits(0);
    office.sandbox.llm_do(&BATCH).exits(0);
    assert_eq!(office.sandbox.mails(), ["Ann"]);
}

#[test]
fn a_search_depends_on_the_projects_files_and_not_on_the_data_or_the_output() {
    let office = Office::new(&[r#"call list_files {"path": "notes"}"#], "input\na\n");
    office.sandbox.write("notes/one", "");
    office.batch(&[], 0, 2);
    office.sandbox.write("data.csv", "input\na\nb\n");
    office.batch(&[], 0, 2).says("1 row to run: 1 new.");
    office.sandbox.write("notes/two", "");
    office.batch(&[], 0, 2);
    assert!(office.outputs().iter().all(|output| output.contains("two")));
}

#[test]
fn finished_rows_are_kept_on_request_and_marked() {
    let office = greeting();
    office.sandbox.instruct("main", &["say Bye $input"]);
    office.sandbox.write("data.csv", "input\nAnn\nDi\n");
    office.batch(&["--keep-done"], 0, 1).says("1 row marked as out of date");
    assert_eq!((office.outputs().join(", "), office.stale()), ("Hi Ann, Bye Di".into(), vec![1]));
    office.batch(&[], 0, 1);
    assert!(office.stale().is_empty());
}

#[test]
fn chosen_rows_are_asked_anew_and_the_others_stay() {
    let office = greeting();
    office.batch(&["--rerun", "1,3"], 0, 2).says("2 named by --rerun");
    office.batch(&["--limit", "1"], 0, 0);
    assert_eq!(office.outputs(), ["Hi Ann", "Hi Bob", "Hi Cy"]);
    office.batch(&["--rerun", "4"], 2, 0).says("the data has only 3");
}

#[test]
fn a_changed_row_that_has_sent_its_mail_is_left() {
    let office = mailing();
    office.sandbox.instruct("main", &[MAIL, "say Done"]);
    office.batch(&[], 4, 0).says("rows 1, 2. Add --repeat-effects");
    assert_eq!(office.stale(), [1, 2]);
    office.batch(&["--keep-done"], 0, 0);
    office.batch(&["--repeat-effects"], 0, 4).says("2 rows with side effects, file writes");
    assert_eq!(
        (office.outputs().join(", "), office.sandbox.mails().join(", ")),
        ("Done, Done".into(), "Ann, Bob".into())
    );

    // The new tasks have sent nothing themselves, and their rows have all the same.
    office.sandbox.llm_do(&["runs", "prune", "--keep", "0"]).exits(0);
    office.sandbox.instruct("main", &[MAIL, "say Again"]);
    office.batch(&[], 4, 0);
    office.batch(&["--rerun", "1"], 4, 0);
}

#[test]
fn a_corrected_row_does_not_pass_for_a_new_one() {
    let office = mailing();
    office.sandbox.write("data.csv", "id,input\n1,Anna\n2,Bob\n3,Cy\n");
    office.batch(&[], 2, 0).says("--key COLUMN");
    assert_eq!(office.outputs().len(), 2);
    office.batch(&["--key", "ID"], 4, 2).says("row 1. Add --repeat-effects");
    assert_eq!(
        (office.sandbox.mails().join(", "), office.stale()),
        ("Ann, Bob, Cy".into(), vec![1])
    );
    office.batch(&["--key", "id", "--repeat-effects"], 0, 2);
    assert_eq!(office.sandbox.mails().join(", "), "Ann, Bob, Cy, Anna");
}

#[test]
fn nor_does_it_in_two_steps() {
    let office = mailing();
    office.sandbox.write("data.csv", "input\nBob\n");
    office.batch(&[], 0, 0);
    office.sandbox.write("data.csv", "input\nBob\nAnna\n");
    office.batch(&[], 2, 0).says("\"Ann\"");
    office.batch(&["--repeat-effects"], 0, 2);
    office.sandbox.write("data.csv", "input\nBob\nAnna\nCy\n");
    office.batch(&[], 0, 2);
}

#[test]
fn a_row_that_was_there_all_along_is_not_suspected() {
    let office = Office::new(&[MAIL], "input\nAnn\nBob\n");
    office.batch(&["--limit", "1"], 0, 2);
    office.sandbox.write("data.csv", "input\nBob\n");
    office.batch(&[], 0, 2);
}

#[test]
fn a_key_must_tell_the_rows_apart() {
    let office = Office::new(&["say Hi"], "id,input\n1,Ann\n1,Bob\n,Cy\n");
    office.batch(&["--key", "id"], 2, 0).says("as in line 2").says("is empty");
    office.batch(&["--key", "name"], 2, 0).says("has no `name`");
}

#[test]
fn the_waiting_task_of_a_corrected_row_can_no_longer_be_approved() {
    let office =
        Office::new(&[r#"call write_file {"path": "$input", "content": ""}"#], "input\nold\n");
    office.batch(&[], 4, 1);
    let old = office.sandbox.stored_runs()[0]["run_id"].as_str().unwrap().to_owned();
    office.sandbox.write("data.csv", "input\nnew\n");
    office.batch(&[], 4, 1);
    office.sandbox.llm_do(&["runs", "approve", &old]).exits(2);
    assert_eq!(office.sandbox.read("old"), None);
}

#[test]
fn a_kill_in_the_middle_of_an_update_loses_nothing() {
    let server = chat::server(|request| {
        let is_stuck = request.number == 4;
        if is_stuck {
            llm_do_tests::server::Response::stream().hang()
        } else {
            office::reply(request)
        }
    });
    let sandbox =
        office::project(&server, &["say Hi $input"]).file("data.csv", "input\nAnn\nBob\nCy\n");
    let office = Office { server, sandbox };
    office.batch(&[], 0, 3);
    office.sandbox.instruct("main", &["say Bye $input"]);
    let running = Running::start(&mut office.sandbox.command(&[&BATCH[..], &["-j", "1"]].concat()));
    eventually(|| (office.server.requests().len() == 5).then_some(())).unwrap();
    running.signal(Signal::KILL);
    running.finish();

    let (outputs, stale) = (office.outputs(), office.stale());
    assert_eq!(outputs[1..], ["Hi Bob", "Hi Cy"]);
    assert_eq!(stale.contains(&1), outputs[0] == "Hi Ann");
    assert!(stale.ends_with(&[2, 3]));
    office.batch(&[], 0, 2).says("1 unfinished; 1 since main.agent changed");
    assert_eq!(
        (office.outputs().join(", "), office.stale()),
        ("Bye Ann, Bye Bob, Bye Cy".into(), vec![])
    );
}

#[test]
fn at_a_terminal_it_asks_before_it_redoes_over_a_hundred_rows() {
    let data: String = (0..101).map(|row| format!("\n{row}")).collect();
    let office = Office::new(&["say Hi"], &format!("input{data}"));
    office.batch(&[], 0, 101);
    office.sandbox.instruct("main", &["say Bye"]);
    for (answer, code, requests) in [("\r", 1, 101), ("y\r", 0, 202)] {
        let mut terminal = Terminal::start(&office.sandbox.command(&BATCH), 30, 120);
        terminal.wait_for("Do 101 rows again?");
        terminal.press(answer);
        assert_eq!((terminal.finish(), office.server.requests().len()), (code, requests));
    }
}

#[test]
fn another_output_takes_each_reply_once() {
    let office = greeting();
    office.sandbox.write("data.csv", "input\nBob\nBob\nDi\n");
    let words = ["batch", ".", "data.csv", "-o", "other.csv", "--reuse", "out.jsonl"];
    let (_, requests) = office.server.counting(|| office.sandbox.llm_do(&words).exits(0));
    assert_eq!(requests, 2);
    office.batch(&["--reuse", "data.csv"], 2, 0).says("data.csv");
}

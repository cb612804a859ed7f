//! Times whole processes against loopback servers, checks that each did the work, and prints
//! medians and ratios. `scripts/bench` builds and runs it.

mod data;
mod fleet;
mod growth;
mod journal;
mod labels;
mod libraries;
mod live_view;
mod local;
mod many;
mod measure;
mod python;
mod race;
mod rate_limit;
mod repository;
mod reuse;
mod scaling;
mod scripts;
mod serving;
mod sharing;
mod store;
mod web;
mod work;

use std::process::Command;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const PARTS: [(&str, fn()); 27] = [
    ("race", race::all),
    ("libraries", libraries::all),
    ("local", local::all),
    ("labels", labels::all),
    ("command", scaling::loud_command),
    ("prices", scaling::price_table),
    ("compaction", scaling::long_run),
    ("journal", journal::all),
    ("replay", journal::replaying),
    ("store", store::many_runs),
    ("conversation", store::long_conversation),
    ("view", live_view::all),
    ("rate", rate_limit::all),
    ("serve", serving::all),
    ("shared", sharing::all),
    ("python", python::all),
    ("scripts", scripts::all),
    ("grep", repository::grep),
    ("undo", repository::undo),
    ("eval", many::eval),
    ("batch", many::batch),
    ("data", data::large_files),
    ("pollock", data::pollock),
    ("reuse", reuse::all),
    ("web", web::all),
    ("growth", growth::all),
    ("fleet", fleet::all),
];

/// With names as arguments, it measures only those parts.
fn main() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let (wanted, names): (Vec<_>, _) =
        (std::env::args().skip(1).collect(), PARTS.map(|(name, _)| name));
    assert!(wanted.iter().all(|name| names.contains(&name.as_str())), "the parts are {names:?}");
    for (name, part) in PARTS {
        if wanted == [name] {
            part();
        } else if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            // In a process of its own, since a child's peak of memory counts that of its parent.
            assert!(
                Command::new(std::env::current_exe().unwrap())
                    .arg(name)
                    .status()
                    .unwrap()
                    .success()
            );
        }
    }
}

//! The work that a sequence is about, and its project.

use fastrand::Rng;
use llm_do_tests::sandbox::Sandbox;
use serde_json::{Value, json};

/// What each reply of `llm_do_tests::chat` reports.
pub const TOKENS_PER_REQUEST: u64 = 15;
pub const KEY_VARIABLE: &str = "LAB_KEY";

/// Notes its call, and then stays for as long as the test holds it, if the test has asked for that.
const TOOL: &str = r#"read -r call; echo "$call" >>../effects
if [ -e ../hold ] && mv ../hold ../held; then while [ -e ../held ]; do sleep 0.02; done; fi
echo sent"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Run,
    Batch,
    Eval,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Here,
    Fleet,
    Detached,
}

/// Both have a side effect. Only a mail needs an approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Note,
    Mail,
}

/// What the model does for one row: a call in each turn, and then the answer.
#[derive(Clone, Debug)]
pub struct Plan {
    pub tools: Vec<Tool>,
    /// Whether it makes a denied call once more.
    pub is_stubborn: bool,
}

/// A call, as its arguments name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Call {
    pub row: usize,
    pub turn: usize,
}

impl Call {
    pub fn to_args(self) -> Value {
        json!({ "row": self.row, "turn": self.turn })
    }

    pub fn from_args(args: &Value) -> Option<Self> {
        Some(Self { row: args["row"].as_u64()? as usize, turn: args["turn"].as_u64()? as usize })
    }
}

#[derive(Debug)]
pub struct Subject {
    pub kind: Kind,
    pub place: Place,
    /// A run has one row.
    pub plans: Vec<Plan>,
    pub jobs: usize,
    pub budget: Option<u64>,
}

pub fn input(row: usize) -> String {
    format!("r{row}")
}

pub fn row_of(input: &str) -> Option<usize> {
    input.trim().strip_prefix('r')?.parse().ok()
}

pub fn answer(row: usize) -> String {
    format!("done r{row}")
}

impl Subject {
    pub fn draw(random: &mut Rng, is_on_fleet: bool) -> Self {
        let kind = [Kind::Run, Kind::Run, Kind::Batch, Kind::Batch, Kind::Eval][random.usize(..5)];
        let fleet = if random.bool() { Place::Fleet } else { Place::Detached };
        let rows = if kind == Kind::Run { 1 } else { random.usize(2..=3) };
        let draw_plan = |_| Plan {
            tools: (0..random.usize(2..=4))
                .map(|_| if random.bool() { Tool::Note } else { Tool::Mail })
                .collect(),
            is_stubborn: random.bool(),
        };
        let plans: Vec<_> = (0..rows).map(draw_plan).collect();
        let requests: usize = plans.iter().map(|plan| plan.tools.len() + 1).sum();
        // It ends within a request, so that nothing hangs on whether to equal a limit is to reach it.
        let budget = random.u64(1..requests as u64) * TOKENS_PER_REQUEST - 5;
        Self {
            kind,
            place: if is_on_fleet { fleet } else { Place::Here },
            plans,
            jobs: random.usize(1..=rows),
            budget: random.bool().then_some(budget),
        }
    }

    pub fn is_on_fleet(&self) -> bool {
        self.place != Place::Here
    }

    pub fn project(&self, provider_url: &str) -> Sandbox {
        let command = |is_pre_approved: bool| {
            json!({
                "description": "Has a side effect.",
                "parameters": { "properties": { "row": { "type": "integer" }, "turn": { "type": "integer" } } },
                "run": ["sh", "-c", TOOL],
                "pre_approved": is_pre_approved,
            })
        };
        let rows = 0..self.plans.len();
        let data: String = rows.clone().map(|row| input(row) + "\n").collect();
        let cases: Vec<_> = rows
            .map(|row| json!({ "input": input(row), "expect": [{ "equals": answer(row) }] }))
            .collect();
        Sandbox::default()
            .agent("main", "model: lab:mock\ntools: [note, mail]")
            .project(json!({
                "providers": { "lab": { "base_url": format!("{provider_url}/v1"), "api_key_env": KEY_VARIABLE } },
                "commands": { "note": command(true), "mail": command(false) },
            }))
            .file("rows.csv", format!("input\n{data}"))
            .file("evals/cases.yaml", json!({ "cases": cases }).to_string())
            .env(KEY_VARIABLE, "key-of-the-test-provider")
    }
}

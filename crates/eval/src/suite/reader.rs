//! Makes the cases of one eval file.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use llm_do_batch::{
    InputShape, Template,
    data::{self, Kind, Row, Wanted},
};
use llm_do_host::project::{
    Project, Report, document::Document, journal::digest, tools::FileAttachments,
};
use serde_json::{Value, json};

use super::{
    case::{Case, Turn, default_name},
    parts::canned_result,
    scope::{Scope, Slot},
    scores::Scores,
};
use crate::{
    checks::{Check, Context, Fill},
    format::{CaseSpec, CheckSpec, EvalFile},
};

/// Cases are kept in memory, unlike the rows of a batch.
const MAX_CASES: usize = 100_000;
const ROW_BYTES: usize = 300;

pub(super) struct Reader<'a> {
    pub(super) name: String,
    pub(super) folders: [&'a Path; 2],
    pub(super) document: &'a Document,
    pub(super) file: &'a EvalFile,
    pub(super) project: Option<&'a Project>,
    pub(super) source: &'a FileAttachments,
}

/// The keys that lead to a fault, and the fault.
type Fault = (Vec<String>, String);

fn at(keys: &[&str]) -> impl Fn(String) -> Fault + use<> {
    let keys: Vec<_> = keys.iter().map(|&key| key.to_owned()).collect();
    move |message| (keys.clone(), message)
}

impl Reader<'_> {
    pub(super) fn cases(
        &self,
        scope: &mut Scope<'_>,
        scores: &mut Scores,
        report: &mut Report,
    ) -> Vec<Case> {
        let mut cases = Vec::new();
        let mut uses = HashMap::<String, usize>::new();
        let mut named = HashSet::new();
        if self.file.cases.is_empty() {
            report.add(self.document.error(&["cases"], "there is no case"));
        }
        for (number, spec) in self.file.cases.iter().enumerate() {
            let number = number.to_string();
            let made = match &spec.data {
                _ if spec.data.is_none()
                    && spec.name.as_ref().is_some_and(|name| !named.insert(name)) =>
                {
                    Err(at(&["cases", &number, "name"])("another case has this name".into()))
                }
                Some(data) => self.cases_of_data(spec, &number, data, scope),
                None if spec.sheet.is_some() => Err(at(&["cases", &number, "sheet"])(
                    "a sheet needs a workbook in `data`".into(),
                )),
                None => {
                    self.case(spec, &number, None, scope.slot_of_written()).map(|case| vec![case])
                }
            };
            let made = made.and_then(|made| {
                let admitted = made.iter().try_for_each(|case| scores.admit(case));
                admitted.map(|()| made).map_err(at(&["cases", &number]))
            });
            match made {
                Ok(made) => cases.extend(made),
                Err((keys, message)) => report.add(
                    self.document
                        .error(&keys.iter().map(String::as_str).collect::<Vec<_>>(), message),
                ),
            }
        }
        for case in &mut cases {
            let count = uses.entry(case.name.clone()).and_modify(|count| *count += 1).or_insert(1);
            if *count > 1 {
                case.name = format!("{} ({count})", case.name);
            }
        }
        cases
    }

    pub(super) fn shape(&self) -> Option<InputShape> {
        InputShape::of(self.project?, None).ok()
    }

    fn cases_of_data(
        &self,
        spec: &CaseSpec,
        number: &str,
        data: &str,
        scope: &mut Scope<'_>,
    ) -> Result<Vec<Case>, Fault> {
        let mut of_turns = spec.turns.iter().flatten().flat_map(|turn| &turn.expect);
        if spec.expect.is_empty() && self.file.expect.is_empty() && of_turns.next().is_none() {
            return Err(at(&["cases", number, "data"])(
                "these rows have no check, so any answer would pass; add one, as in `expect: [{label: \"{{column}}\"}]`".into(),
            ));
        }
        let mut wanted = self
            .shape()
            .filter(|_| spec.input.is_none() && spec.turns.is_none() && spec.answer.is_none())
            .map(|shape| shape.wanted())
            .unwrap_or_default();
        add_columns(&json!([spec, self.file.expect, self.file.canned]), &mut wanted);
        wanted.hint = "correct the header, or the case's `input` and `{{columns}}`";
        if self.project.is_none() && wanted.required.is_empty() {
            return Ok(Vec::new());
        }
        let mut cases = Vec::new();
        wanted.others.extend(scope.selection.columns());
        wanted.has_numbers = self.project.is_some_and(|project| !project.runtime().takes_text());
        let mut options = scope.options.clone();
        options.sheet = spec.sheet.clone().or(options.sheet);
        let add = |row: &Row| {
            let slot = scope.slot_of(row);
            if cases.len() == MAX_CASES {
                return Err(format!("an eval takes at most {MAX_CASES} rows"));
            }
            match self.case(spec, number, Some(row), slot) {
                Ok(case) => cases.push(case),
                Err((_, message)) if slot.is_admitted() => return Err(message),
                Err(_) => {}
            }
            Ok(())
        };
        let files = data::FolderFiles { source: self.source.clone(), left_out: None };
        let outline = data::Data::open(&self.folders[0].join(data), wanted, files, &options)
            .and_then(|mut data| data.read(add))
            .map_err(|error| error.to_string())
            .map_err(at(&["cases", number, "data"]))?;
        scope.next += outline.rows;
        scope.skipped.extend(outline.skipped.iter().map(|row| format!("{data}, {row}")));
        Ok(cases)
    }

    fn case(
        &self,
        spec: &CaseSpec,
        number: &str,
        row: Option<&Row>,
        slot: Slot,
    ) -> Result<Case, Fault> {
        let fill = Fill(row);
        let keys = ["cases", number];
        let here = |key: &'static str| at(&["cases", number, key]);
        let context = Context {
            fill,
            folders: self.folders,
            agent: self.file.agent.as_deref(),
            judge_model: self.file.judge_model.as_deref(),
            runtime: self.project.map(Project::runtime),
        };
        let mut checks = Vec::new();
        let mut canned = Vec::new();
        let lists =
            [(&keys[..], &spec.expect, &spec.canned), (&[], &self.file.expect, &self.file.canned)];
        for (keys, expect, results) in lists {
            add_checks(&mut checks, expect, keys, context)?;
            for (item, result) in results.iter().enumerate() {
                let place = at(&[keys, &["canned", &item.to_string()]].concat());
                canned.push(canned_result(result, context).map_err(place)?);
            }
        }
        let answer = given_answer(spec, &checks, fill).map_err(here("answer"))?;
        let turns = self.turns(spec, number, context)?;
        let variables = self.variables(spec, row).map_err(here("variables"))?;
        let files = spec.files.as_ref().map(|files| self.files(files, fill));
        let files = files.transpose().map_err(here("files"))?;
        let name =
            spec.name.as_ref().map(|name| fill.text(name)).transpose().map_err(here("name"))?;
        let of_file = row
            .filter(|row| matches!(row.kind, Kind::Text | Kind::Attachment(_)))
            .map(|row| row.place.to_string());
        let mut case = Case {
            name: String::new(),
            slot,
            row: None,
            file: self.name.clone(),
            agent: self.file.agent.clone(),
            digest: String::new(),
            setup_digest: None,
            turns,
            is_conversation: spec.turns.is_some(),
            answer,
            variables,
            files,
            canned,
            checks,
        };
        case.digest = self.digest_of(&case, spec);
        case.setup_digest = setup_digest(&case);
        match name.or(of_file) {
            Some(name) => case.name = name,
            None => {
                case.name = match &case.answer {
                    Some(answer) => default_name(&json!({ "input": answer })),
                    None => default_name(case.input()),
                };
                case.row = row.and_then(|row| cells_in_input(spec, row, &case.name));
            }
        }
        Ok(case)
    }

    fn turns(
        &self,
        spec: &CaseSpec,
        number: &str,
        context: Context<'_>,
    ) -> Result<Vec<Turn>, Fault> {
        let row = context.fill.0;
        let own_file = match row.map(|row| &row.kind) {
            Some(Kind::Attachment(path)) => Some(path),
            _ => None,
        };
        let Some(turns) = &spec.turns else {
            // A judge can do without the input that a given answer is to.
            let has_no_input =
                spec.input.is_none() && row.is_none_or(|row| row.cell("input").is_none());
            let input = if spec.answer.is_some() && has_no_input {
                json!({ "input": "" })
            } else {
                self.input(spec.input.as_ref(), &spec.attachments, own_file, row)
                    .map_err(at(&["cases", number, "input"]))?
            };
            return Ok(vec![Turn { input, checks: Vec::new() }]);
        };
        let fault = |message: &str| Err(at(&["cases", number, "turns"])(message.into()));
        if turns.is_empty() {
            return fault("there is no turn; give each an `input`");
        }
        if spec.input.is_some() {
            return fault("a case has either `input` or `turns`; make its `input` the first turn");
        }
        let mut made = Vec::new();
        for (position, turn) in turns.iter().enumerate() {
            let keys = ["cases", number, "turns", &position.to_string()];
            let is_first = position == 0;
            let of_case = if is_first { &spec.attachments[..] } else { &[] };
            let attachments = [of_case, &turn.attachments].concat();
            let input = self
                .input(Some(&turn.input), &attachments, own_file.filter(|_| is_first), row)
                .map_err(at(&[&keys[..], &["input"]].concat()))?;
            let mut checks = Vec::new();
            add_checks(&mut checks, &turn.expect, &keys, context)?;
            made.push(Turn { input, checks });
        }
        Ok(made)
    }

    /// Stored reports and ledgers have this digest, so a case must keep the one that it has had.
    fn digest_of(&self, case: &Case, spec: &CaseSpec) -> String {
        let expected = |checks: &[Check]| -> Value {
            checks.iter().map(|check| check.expected.as_str()).collect()
        };
        let mut asked =
            json!([case.input(), spec.files, case.canned, expected(&case.checks), case.agent])
                .to_string();
        asked.extend(case.variables.iter().map(|variable| json!(variable).to_string()));
        for turn in case.turns.iter().filter(|_| case.is_conversation) {
            asked += &json!([turn.input, expected(&turn.checks)]).to_string();
        }
        asked.extend(case.answer.iter().map(|answer| json!(answer).to_string()));
        // Leave out absolute paths, which differ between checkouts.
        for folder in self.folders {
            asked = asked.replace(&*folder.to_string_lossy(), "");
        }
        digest(asked.as_bytes())[..16].into()
    }
}

/// Adds the checks of the list `expect`, which is under `keys`.
fn add_checks(
    checks: &mut Vec<Check>,
    expect: &[CheckSpec],
    keys: &[&str],
    context: Context<'_>,
) -> Result<(), Fault> {
    for (item, spec) in expect.iter().enumerate() {
        let place = at(&[keys, &["expect", &item.to_string()]].concat());
        for check in context.checks(spec).map_err(&place)? {
            if let Some(own) = check.blank_measure()
                && checks.iter().filter_map(Check::blank_measure).any(|it| it.key() == own.key())
            {
                return Err(place(format!(
                    "another check also measures `{}`; give one of them a `name`",
                    own.name()
                )));
            }
            checks.push(check);
        }
    }
    Ok(())
}

fn given_answer(
    spec: &CaseSpec,
    checks: &[Check],
    fill: Fill<'_>,
) -> Result<Option<String>, String> {
    let Some(answer) = &spec.answer else { return Ok(None) };
    let no_run = "the agent does not run in a case with `answer`";
    if spec.turns.is_some() || !spec.canned.is_empty() {
        Err(format!("{no_run}, so it can have neither `turns` nor `canned`"))
    } else if let Some(check) = checks.iter().find(|check| check.needs_a_run()) {
        Err(format!("{no_run}, so nothing could show whether it {}", check.expected))
    } else if checks.is_empty() {
        Err(format!("{no_run}, so give it a check in `expect`"))
    } else {
        fill.text(answer).map(Some)
    }
}

fn setup_digest(case: &Case) -> Option<String> {
    let mut setup = vec![json!(case.files), json!(case.canned)];
    setup.extend(case.turns[1..].iter().map(|turn| turn.input.clone()));
    setup.extend(case.answer.as_deref().map(Value::from));
    let has_any = case.files.is_some() || !case.canned.is_empty() || setup.len() > 2;
    has_any.then(|| digest(json!(setup).to_string().as_bytes())[..16].into())
}

/// The cells that a templated input has from `row`, unless `name` shows them. A long template gives
/// all its cases names that begin alike.
fn cells_in_input(spec: &CaseSpec, row: &Row, name: &str) -> Option<String> {
    let first_turn = spec.turns.iter().flatten().next().map(|turn| &turn.input);
    let template = Template(spec.input.as_ref().or(first_turn)?.as_str()?);
    let is_shown = |column: String| row.text(&column).is_ok_and(|cell| name.contains(&cell));
    if template.columns().all(is_shown) {
        return None;
    }
    let cells = template.cells(&row.to_map());
    Some(cells[..cells.floor_char_boundary(ROW_BYTES)].into())
}

/// Adds the columns that the texts in `value` name.
fn add_columns(value: &Value, wanted: &mut Wanted) {
    match value {
        Value::String(text) => {
            for column in Template(text).columns() {
                if !wanted.required.contains(&column) {
                    wanted.required.push(column);
                }
            }
        }
        Value::Array(items) => items.iter().for_each(|item| add_columns(item, wanted)),
        Value::Object(fields) => fields.values().for_each(|field| add_columns(field, wanted)),
        _ => {}
    }
}

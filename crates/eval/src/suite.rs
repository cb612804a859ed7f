//! Reads eval files into cases, and finds every fault in them.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::{Component, Path, PathBuf},
};

use llm_do_batch::{
    InputShape, Template,
    data::{self, Kind, Row, Wanted},
};
use llm_do_host::project::{
    Diagnostic, EVALS_FOLDER, Project, Report,
    document::{Document, UnknownKeys},
    events::CannedResult,
    journal::digest,
    tools::FileAttachments,
};
use serde_json::{Value, json};

use crate::{
    checks::{Check, Context, Fill},
    format::{CannedSpec, CaseSpec, EvalFile, Files},
};

const NAME_BYTES: usize = 60;
/// Cases are kept in memory, unlike the rows of a batch.
const MAX_CASES: usize = 100_000;

pub(crate) struct Case {
    pub(crate) name: String,
    /// From the project's folder.
    pub(crate) file: String,
    pub(crate) agent: Option<String>,
    pub(crate) input: Value,
    pub(crate) variables: BTreeMap<String, String>,
    /// A folder's path is absolute here.
    pub(crate) files: Option<Files>,
    pub(crate) canned: Vec<CannedResult>,
    pub(crate) checks: Vec<Check>,
    /// A digest that changes if the case's input or checks do.
    pub(crate) digest: String,
    /// A digest of its files and canned results, if it has any.
    pub(crate) setup_digest: Option<String>,
}

/// The eval files in `folder`.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let all = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let is_yaml = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        !name.starts_with('.') && (name.ends_with(".yaml") || name.ends_with(".yml"))
    };
    let mut files: Vec<_> = all.filter(is_yaml).collect();
    files.sort();
    files
}

/// The files that `named` stands for, where a folder is those in it. By default they are the project's own.
pub(crate) fn find_files(named: &[PathBuf], root: &Path) -> Result<Vec<PathBuf>, String> {
    // Messages name the files, which are easier to read from the current folder.
    let root =
        std::env::current_dir().ok().and_then(|here| root.strip_prefix(here).ok()).unwrap_or(root);
    let default = [root.join(EVALS_FOLDER)];
    let mut files = Vec::new();
    for path in if named.is_empty() { &default[..] } else { named } {
        let path = [path.clone(), root.join(path)]
            .into_iter()
            .find(|path| path.exists())
            .unwrap_or(path.clone());
        let found =
            if path.is_dir() || named.is_empty() { files_in(&path) } else { vec![path.clone()] };
        if found.is_empty() {
            return Err(format!(
                "there is no eval file in {}; `llm-do runs export last --case FILE` makes one of a run",
                path.display()
            ));
        }
        files.extend(found.into_iter().filter(|path| !files.contains(path)).collect::<Vec<_>>());
    }
    Ok(files)
}

/// Adds the faults of the eval files of the project in `root` to `report`. `load` is called only if there are any such files.
pub fn check(root: &Path, load: impl FnOnce() -> Option<Project>, report: &mut Report) {
    // Skip files that do not look like evals. The folder may hold another program's files.
    let is_ours = |path: &PathBuf| {
        Document::open(path)
            .map_or_else(|_| has_cases_line(path), |file| file.value().get("cases").is_some())
    };
    let (ours, others): (Vec<_>, Vec<_>) =
        files_in(&root.join(EVALS_FOLDER)).into_iter().partition(is_ours);
    for path in others {
        report.add(
            Diagnostic::error(format!(
                "{} has no `cases`, so `llm-do eval` would refuse it",
                path.display()
            ))
            .into_warning(),
        );
    }
    if !ours.is_empty() {
        let project = load();
        let source =
            project.as_ref().map_or_else(|| FileAttachments::new(root), Project::attachments);
        read(&ours, root, project.as_ref(), &source, report);
    }
}

fn has_cases_line(path: &Path) -> bool {
    Document::text_of(path).is_ok_and(|text| text.lines().any(|line| line.starts_with("cases:")))
}

/// Without a project, inputs and names are not checked.
pub(crate) fn read(
    files: &[PathBuf],
    root: &Path,
    project: Option<&Project>,
    source: &FileAttachments,
    report: &mut Report,
) -> Vec<Case> {
    let root = root.join(".").canonicalize().unwrap_or_else(|_| root.into());
    let mut cases = Vec::new();
    for path in files {
        let Some(mut document) = report.note(Document::open(path)) else { continue };
        let faults_before = report.diagnostics().len();
        let Some(file) = document.read::<EvalFile>(UnknownKeys::Refuse, report) else { continue };
        let project = match (&file.agent, project) {
            (Some(name), Some(project)) => {
                let why = project.runtime().unavailable_agents().find(|(agent, _)| agent == name);
                let why =
                    why.map_or(format!("there is no agent named `{name}`"), |(_, why)| why.into());
                let fault = || {
                    document
                        .error(&["agent"], why)
                        .with_choices(name, project.runtime().agent_names())
                };
                report.note(project.with_entry(name).ok_or_else(fault))
            }
            (_, project) => project.cloned(),
        };
        let real = path.canonicalize().unwrap_or_else(|_| path.clone());
        let reader = Reader {
            name: real.strip_prefix(&root).unwrap_or(&real).to_string_lossy().into(),
            folders: [&document.folder(), &root],
            document: &document,
            file: &file,
            project: project.as_ref(),
            source,
        };
        // What was dropped as faulty would be reported again as missing.
        if report.diagnostics().len() == faults_before {
            cases.extend(reader.cases(report));
        }
    }
    cases
}

struct Reader<'a> {
    name: String,
    folders: [&'a Path; 2],
    document: &'a Document,
    file: &'a EvalFile,
    project: Option<&'a Project>,
    source: &'a FileAttachments,
}

/// The keys that lead to a fault, and the fault.
type Fault = (Vec<String>, String);

fn at(keys: &[&str]) -> impl Fn(String) -> Fault + use<> {
    let keys: Vec<_> = keys.iter().map(|&key| key.to_owned()).collect();
    move |message| (keys.clone(), message)
}

impl Reader<'_> {
    fn cases(&self, report: &mut Report) -> Vec<Case> {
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
                Some(data) => self.cases_of_data(spec, &number, data),
                None => self.case(spec, &number, None).map(|case| vec![case]),
            };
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

    fn shape(&self) -> Option<InputShape> {
        InputShape::of(self.project?, None).ok()
    }

    fn cases_of_data(&self, spec: &CaseSpec, number: &str, data: &str) -> Result<Vec<Case>, Fault> {
        let mut wanted = self
            .shape()
            .filter(|_| spec.input.is_none())
            .map(|shape| shape.wanted())
            .unwrap_or_default();
        add_columns(&json!([spec, self.file.expect, self.file.canned]), &mut wanted);
        wanted.hint = "correct the header, or the case's `input` and `{{columns}}`";
        if self.project.is_none() && wanted.required.is_empty() {
            return Ok(Vec::new());
        }
        let mut cases = Vec::new();
        let add = |row: &Row| match cases.len() {
            MAX_CASES => Err(format!("an eval takes at most {MAX_CASES} rows")),
            _ => self
                .case(spec, number, Some(row))
                .map(|case| cases.push(case))
                .map_err(|(_, message)| message),
        };
        let files = data::FolderFiles { source: self.source.clone(), left_out: None };
        data::Data::open(&self.folders[0].join(data), wanted, files, &data::Options::default())
            .and_then(|mut data| data.read(add))
            .map_err(|error| error.to_string())
            .map_err(at(&["cases", number, "data"]))?;
        Ok(cases)
    }

    fn case(&self, spec: &CaseSpec, number: &str, row: Option<&Row>) -> Result<Case, Fault> {
        let fill = Fill(row);
        let here = |key: &'static str| at(&["cases", number, key]);
        let judge_model = self.file.judge_model.as_deref();
        let runtime = self.project.map(Project::runtime);
        let context = Context { fill, folders: self.folders, judge_model, runtime };
        let mut checks = Vec::new();
        let mut canned = Vec::new();
        let lists = [
            (&["cases", number][..], &spec.expect, &spec.canned),
            (&[], &self.file.expect, &self.file.canned),
        ];
        for (keys, expect, results) in lists {
            let place = |list, item: usize| at(&[keys, &[list, &item.to_string()]].concat());
            for (item, check) in expect.iter().enumerate() {
                checks.extend(context.checks(check).map_err(place("expect", item))?);
            }
            for (item, result) in results.iter().enumerate() {
                canned.push(canned_result(result, context).map_err(place("canned", item))?);
            }
        }
        let input = self.input(spec, row).map_err(here("input"))?;
        let variables = self.variables(spec, row).map_err(here("variables"))?;
        let files = spec
            .files
            .as_ref()
            .map(|files| self.files(files, fill))
            .transpose()
            .map_err(here("files"))?;
        let name =
            spec.name.as_ref().map(|name| fill.text(name)).transpose().map_err(here("name"))?;
        let of_file = row
            .filter(|row| matches!(row.kind, Kind::Text | Kind::Attachment(_)))
            .map(|row| row.place.to_string());
        let expected: Vec<_> = checks.iter().map(|check| &check.expected).collect();
        // Leave out absolute paths, which differ between checkouts.
        let mut asked = json!([input, spec.files, canned, expected, self.file.agent]).to_string();
        asked.extend(variables.iter().map(|variable| json!(variable).to_string()));
        let asked = self
            .folders
            .iter()
            .fold(asked, |asked, folder| asked.replace(&*folder.to_string_lossy(), ""));
        let setup = (files.is_some() || !canned.is_empty()).then(|| json!([files, canned]));
        Ok(Case {
            name: name.or(of_file).unwrap_or_else(|| default_name(&input)),
            file: self.name.clone(),
            agent: self.file.agent.clone(),
            digest: digest(asked.as_bytes())[..16].into(),
            setup_digest: setup.map(|setup| digest(setup.to_string().as_bytes())[..16].into()),
            input,
            variables,
            files,
            canned,
            checks,
        })
    }

    fn variables(
        &self,
        spec: &CaseSpec,
        row: Option<&Row>,
    ) -> Result<BTreeMap<String, String>, String> {
        let text = |value: &Value| {
            value.as_str().map_or_else(|| Ok(value.to_string()), |text| Fill(row).text(text))
        };
        let given = spec
            .variables
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| Ok((name.clone(), text(value)?)));
        let given = given.collect::<Result<_, String>>()?;
        match self.shape() {
            Some(shape) => shape.variables_of(row, given),
            None => Ok(given),
        }
    }

    fn input(&self, spec: &CaseSpec, row: Option<&Row>) -> Result<Value, String> {
        let fill = Fill(row);
        let shape = self.shape();
        let takes_text = self.project.is_none_or(|project| project.runtime().takes_text());
        let mut input =
            match (spec.input.as_ref().map(|input| fill.value(input)).transpose()?, row, &shape) {
                // Cells are text, and the schema says what they stand for.
                (Some(Value::Object(cells)), Some(row), Some(shape)) if !takes_text => {
                    shape.input_of(&row.with_cells(cells))?.0
                }
                (Some(input @ Value::Object(_)), ..) => input,
                (Some(Value::Number(number)), ..) => json!({ "input": number.to_string() }),
                (Some(text), ..) => json!({ "input": text }),
                (None, Some(row), Some(shape)) => shape.input_of(row)?.0,
                (None, ..) if !spec.attachments.is_empty() || shape.is_none() => {
                    json!({ "input": "" })
                }
                (None, ..) => self
                    .project
                    .and_then(Project::default_input)
                    .cloned()
                    .ok_or("the case needs `input` or `data`")?,
            };
        let mut files = spec
            .attachments
            .iter()
            .map(|path| Ok(self.folders[0].join(fill.text(path)?)))
            .collect::<Result<Vec<_>, String>>()?;
        if let Some(Kind::Attachment(path)) =
            row.map(|row| &row.kind).filter(|_| input.get("attachments").is_none())
        {
            files.push(path.clone());
        }
        if !files.is_empty() {
            let own = input["attachments"].as_array().into_iter().flatten().cloned();
            input["attachments"] =
                own.chain(files.iter().map(|path| path.to_string_lossy().into())).collect();
        }
        shape.map_or(Ok(()), |shape| shape.check(&input)).map(|()| input)
    }

    fn files(&self, files: &Files, fill: Fill<'_>) -> Result<Files, String> {
        match files {
            Files::Folder(path) => match self.folders[0].join(fill.text(path)?) {
                folder if folder.is_dir() => Ok(Files::Folder(folder.to_string_lossy().into())),
                _ => Err(format!("there is no folder `{path}` beside this file")),
            },
            Files::Texts(texts) => {
                let file = |(path, text): (&String, &String)| {
                    let path = fill.text(path)?;
                    let is_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
                    if Path::new(&path).components().all(is_inside) && !path.is_empty() {
                        Ok((path, fill.text(text)?))
                    } else {
                        Err(format!("`{path}` is not inside the case's folder"))
                    }
                };
                texts.iter().map(file).collect::<Result<_, _>>().map(Files::Texts)
            }
        }
    }
}

fn canned_result(spec: &CannedSpec, context: Context<'_>) -> Result<CannedResult, String> {
    let (content, is_error) = match (&spec.result, &spec.error) {
        (Some(result), None) => (context.fill.value(result)?, false),
        (None, Some(error)) => (context.fill.text(error)?.into(), true),
        _ => return Err("give it either `result` or `error`".into()),
    };
    Ok(CannedResult::new(
        context.tool_name(&spec.tool)?,
        context.fill.fields(&spec.args)?,
        content,
        is_error,
    ))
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

pub(crate) fn default_name(input: &Value) -> String {
    let text = input["input"]
        .as_str()
        .filter(|text| !text.is_empty())
        .map_or_else(|| input.to_string(), String::from);
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let start = &words[..words.floor_char_boundary(NAME_BYTES)];
    if start.len() == words.len() {
        return words;
    }
    // Add a digest, since inputs often begin alike. Numbering them instead would rename cases
    // whenever one is added, and break comparisons.
    format!("{start}… #{}", &digest(text.as_bytes())[..6])
}

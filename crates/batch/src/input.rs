//! Turns a row into an agent's input.

use std::{borrow::Cow, collections::BTreeMap, path::PathBuf};

use llm_do_host::{
    project::{Project, runtime::schema::Schema},
    worktree::text::unix_lines,
};
use serde_json::{Map, Value, json};

use crate::{
    data::{Kind, Row, Wanted, is_same_name},
    template::{self, Template},
    typing,
};

/// What the entry agent of a project takes.
pub struct InputShape {
    form: Form,
    /// What relative attachments are found from.
    root: PathBuf,
    /// The agents' variables, each with whether a row must give it.
    variables: Vec<(String, bool)>,
}

enum Form {
    Text,
    /// Each stretch of plain text, and the column after it.
    Template(Vec<(String, Option<String>)>),
    Typed(Schema),
}

impl InputShape {
    /// The input shape of the project's entry agent. A `template` builds the prompt from a row.
    ///
    /// # Errors
    ///
    /// The template names no column, or the agent takes no prompt.
    pub fn of(project: &Project, template: Option<&str>) -> Result<Self, String> {
        let form = match (project.runtime().input_schema(), template) {
            (None, None) => Form::Text,
            (Some(schema), None) => Form::Typed(schema),
            (Some(_), Some(_)) => {
                let agent = project.runtime().entry_name();
                return Err(format!(
                    "`{agent}` takes the columns that its input schema names, and no template"
                ));
            }
            (None, Some(text)) if Template(text).columns().next().is_none() => {
                return Err("the template names no column; write one as {{name}}".into());
            }
            (None, Some(text)) => {
                let pieces = Template(text).pieces();
                Form::Template(
                    pieces.map(|(text, name)| (text.into(), name.map(String::from))).collect(),
                )
            }
        };
        let runtime = project.runtime();
        let given = &project.runtime().settings().variables;
        let variables = runtime.variables().into_iter().map(|(name, needed_by)| {
            (name.to_owned(), needed_by.is_some() && !given.contains_key(name))
        });
        Ok(Self { form, root: project.root().into(), variables: variables.collect() })
    }

    /// The columns that the input needs, and those that set variables.
    pub fn wanted(&self) -> Wanted {
        let mut wanted = self.columns_of_input();
        wanted.optional.extend(
            self.variables
                .iter()
                .map(|(name, _)| name.clone())
                .filter(|name| !wanted.required.contains(name)),
        );
        wanted
    }

    /// `given`, and the variables that the columns of `row` set where `given` lacks them. An empty cell sets nothing.
    ///
    /// # Errors
    ///
    /// A required variable has no value.
    pub fn variables_of(
        &self,
        row: Option<&Row>,
        mut given: BTreeMap<String, String>,
    ) -> Result<BTreeMap<String, String>, String> {
        if let Some(unknown) =
            given.keys().find(|name| self.variables.iter().all(|(own, _)| own != *name))
        {
            return Err(format!("no agent has a variable named `{unknown}`"));
        }
        for (name, is_needed) in &self.variables {
            match row.and_then(|row| row.text(name).ok()).filter(|text| !text.is_empty()) {
                Some(text) => drop(given.entry(name.clone()).or_insert(text)),
                None if *is_needed && !given.contains_key(name) => {
                    let place = if row.is_some() {
                        "a column of that name"
                    } else {
                        "the case's `variables`"
                    };
                    return Err(format!(
                        "it has no value for the variable `{name}`; give one in {place}, or with --var {name}=VALUE"
                    ));
                }
                None => {}
            }
        }
        Ok(given)
    }

    fn columns_of_input(&self) -> Wanted {
        match &self.form {
            Form::Text => Wanted {
                required: vec!["input".into()],
                hint: "rename the column that has the prompt, or make the prompt with a template such as '{{name}}'",
                ..Wanted::default()
            },
            Form::Template(pieces) => Wanted {
                required: pieces.iter().filter_map(|(_, name)| name.clone()).collect(),
                hint: "correct the template or the header",
                ..Wanted::default()
            },
            Form::Typed(schema) => {
                let names = properties(schema).map(|(name, _)| name.clone());
                let (required, optional) = names.partition(|name| is_required(schema, name));
                Wanted {
                    required,
                    optional,
                    hint: "the agent's input schema needs it",
                    has_numbers: true,
                    ..Wanted::default()
                }
            }
        }
    }

    /// Whether every column goes into the input, whatever its name.
    pub(crate) fn takes_any_column(&self) -> bool {
        matches!(&self.form, Form::Typed(schema) if properties(schema).next().is_none())
    }

    /// The input for `row`, and the columns that are in it under their own names.
    ///
    /// # Errors
    ///
    /// Why the agent would refuse it.
    pub fn input_of(&self, row: &Row) -> Result<(Value, Vec<String>), String> {
        let (mut input, used) = match &self.form {
            Form::Typed(schema) => self.fields_of(row, schema)?,
            Form::Text | Form::Template(_) => {
                let column = row.cell("input").filter(|_| matches!(self.form, Form::Text));
                let mut used = Vec::from_iter(column.map(|(name, _)| name.clone()));
                let mut input = Map::from_iter([("input".into(), self.prompt_of(row)?.into())]);
                if let Some((column, files)) = self.attachments_of(row)? {
                    input.insert("attachments".into(), files);
                    used.push(column.clone());
                }
                (input, used)
            }
        };
        if let Kind::Attachment(path) = &row.kind {
            input.insert(
                "attachments".into(),
                json!([path.to_str().ok_or("its path is not Unicode")?]),
            );
        }
        let input = Value::Object(input);
        self.check(&input).map(|()| (input, used))
    }

    /// Checks `row` as [`input_of`](Self::input_of) does, and gives the size of its input. For a plain
    /// prompt that is much quicker.
    pub(crate) fn size_of(&self, row: &Row) -> Result<usize, String> {
        if !matches!(self.form, Form::Typed(_)) && row.attachments().is_none() {
            let prompt = self.prompt_of(row)?;
            if !prompt.trim_start().is_empty() {
                return Ok(prompt.len());
            }
        }
        self.input_of(row).map(|(input, _)| size_of_input(&input))
    }

    fn prompt_of<'a>(&self, row: &'a Row) -> Result<Cow<'a, str>, String> {
        if let Form::Template(pieces) = &self.form {
            let pieces = pieces.iter().map(|(text, name)| (text.as_str(), name.as_deref()));
            return template::fill(pieces, |name| row.borrowed_text(name)).map(Cow::Owned);
        }
        match row.cell("input") {
            Some((_, cell)) if cell.is_object() || cell.is_array() => {
                Err("its `input` is not text".into())
            }
            _ => row.borrowed_text("input"),
        }
    }

    /// The files that the column `attachments` lists, as JSON or one on each line, and its name.
    fn attachments_of<'a>(&self, row: &'a Row) -> Result<Option<(&'a String, Value)>, String> {
        let Some((column, cell)) = row.attachments() else { return Ok(None) };
        let is_named =
            |name: &Option<String>| name.as_ref().is_some_and(|it| is_same_name(it, column));
        if matches!(&self.form, Form::Template(pieces) if pieces.iter().any(|it| is_named(&it.1))) {
            return Ok(None);
        }
        // A column of this name may also count the files of a mail, or say whether it had any.
        let is_no_list = |text: &str| {
            text.parse::<f64>().is_ok()
                || ["", "yes", "no", "true", "false"].iter().any(|it| it.eq_ignore_ascii_case(text))
        };
        let files = match (cell, cell.as_str().map(str::trim)) {
            (Value::Array(_), _) => cell.clone(),
            (_, Some(text)) if text.starts_with('[') => {
                serde_json::from_str(text).map_err(|_| {
                    format!("`{column}` is neither a JSON list, nor a path on each line")
                })?
            }
            (_, Some(text)) if !is_no_list(text) => {
                text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()).collect()
            }
            _ => return Ok(None),
        };
        Ok(Some((column, files)))
    }

    fn fields_of(
        &self,
        row: &Row,
        schema: &Schema,
    ) -> Result<(Map<String, Value>, Vec<String>), String> {
        if let Kind::Unreadable(why) = &row.kind {
            return Err(why.clone());
        }
        if self.takes_any_column() {
            let mut cells = row.to_map();
            for cell in cells.values_mut().filter(|_| row.kind == Kind::Table) {
                if let Value::String(text) = cell {
                    *text = unix_lines(std::mem::take(text));
                }
            }
            let names = cells.keys().cloned().collect();
            return Ok((cells, names));
        }
        let (mut input, mut used) = (Map::new(), Vec::new());
        for (name, part) in properties(schema) {
            let cell = row.cell(name);
            if cell.as_ref().is_none_or(|(_, cell)| cell.is_null() || **cell == "")
                && is_required(schema, name)
            {
                row.check_is_answered()?;
            }
            let Some((column, cell)) = cell else { continue };
            let written = (&row.kind, row.spelling_of(column));
            let value =
                typing::convert(&cell, written, part, schema.as_value(), is_required(schema, name));
            let value = value.map_err(|fault| format!("`{column}` {fault}"))?;
            input.extend(value.map(|value| (name.clone(), value)));
            used.extend(is_same_name(column, name).then(|| column.clone()));
        }
        Ok((input, used))
    }

    /// Checks that the agent accepts `input`.
    ///
    /// # Errors
    ///
    /// Why the input is invalid.
    pub fn check(&self, input: &Value) -> Result<(), String> {
        let files = input["attachments"].as_array().map_or(&[][..], Vec::as_slice);
        match (&self.form, input["input"].as_str()) {
            (Form::Typed(schema), _) => schema
                .check(input)
                .map_err(|fault| format!("it does not suit the input schema: {fault}"))?,
            (_, None) => return Err("the agent takes text as its input".into()),
            (_, Some(text)) if text.trim().is_empty() && files.is_empty() => {
                return Err("its input is empty".into());
            }
            _ => {}
        }
        match files
            .iter()
            .find(|path| !path.as_str().is_some_and(|path| self.root.join(path).is_file()))
        {
            Some(path) => Err(format!(
                "there is no file {path} to attach; a path is from the project's folder, and a column `attachments` that lists no files needs another name"
            )),
            None => Ok(()),
        }
    }
}

fn properties(schema: &Schema) -> impl Iterator<Item = (&String, &Value)> {
    typing::resolved(schema.as_value(), schema.as_value())["properties"]
        .as_object()
        .into_iter()
        .flatten()
}

fn is_required(schema: &Schema, name: &str) -> bool {
    let required = typing::resolved(schema.as_value(), schema.as_value())["required"].as_array();
    required.is_some_and(|all| all.iter().any(|other| other == name))
}

/// How many bytes of `input` a model reads, apart from attachments.
pub fn size_of_input(input: &Value) -> usize {
    let is_prompt = input
        .as_object()
        .is_some_and(|all| all.keys().all(|key| key == "input" || key == "attachments"));
    input["input"].as_str().filter(|_| is_prompt).map_or_else(|| input.to_string().len(), str::len)
}

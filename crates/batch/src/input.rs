//! Turns a row into an agent's input.

use std::{collections::BTreeMap, path::PathBuf};

use llm_do_host::project::{Project, runtime::schema::Schema};
use serde_json::{Map, Value, json};

use crate::{
    data::{Kind, Row, Wanted},
    template::Template,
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
    Template(String),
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
            (None, Some(text)) => Form::Template(text.into()),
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
                optional: Vec::new(),
                hint: "rename the column that has the prompt, or make the prompt with a template such as '{{name}}'",
            },
            Form::Template(text) => Wanted {
                required: Template(text).columns().collect(),
                optional: Vec::new(),
                hint: "correct the template or the header",
            },
            Form::Typed(schema) => {
                let required =
                    typing::resolved(schema.as_value(), schema.as_value())["required"].as_array();
                let is_required =
                    |name: &String| required.is_some_and(|all| all.contains(&json!(name)));
                let (required, optional) =
                    properties(schema).map(|(name, _)| name.clone()).partition(is_required);
                Wanted { required, optional, hint: "the agent's input schema needs it" }
            }
        }
    }

    /// The input for `row`, and the columns that are in it under their own names.
    ///
    /// # Errors
    ///
    /// Why the agent would refuse it.
    pub fn input_of(&self, row: &Row) -> Result<(Value, Vec<String>), String> {
        let mut input = Map::new();
        let mut used = Vec::new();
        match &self.form {
            Form::Text
                if row
                    .cell("input")
                    .is_some_and(|(_, cell)| cell.is_object() || cell.is_array()) =>
            {
                return Err(
                    "its `input` is not text; if pandas wrote the file, pass `orient=\"records\"`"
                        .into(),
                );
            }
            Form::Text => {
                input.insert("input".into(), row.text("input")?.into());
                used.extend(row.cell("input").map(|(name, _)| name.clone()));
                // In a table, a column of this name is more likely a count than a list of files.
                if let Some(files) = row.cells.get("attachments").filter(|files| files.is_array()) {
                    input.insert("attachments".into(), files.clone());
                    used.push("attachments".into());
                }
            }
            Form::Template(text) => {
                input.insert("input".into(), Template(text).fill(row, |cell| cell)?.into());
            }
            Form::Typed(schema) if properties(schema).next().is_none() => {
                input = row.cells.clone();
                used = row.cells.keys().cloned().collect();
            }
            Form::Typed(schema) => {
                let required = self.columns_of_input().required;
                for (name, part) in properties(schema) {
                    let Some((column, cell)) = row.cell(name) else { continue };
                    let value = typing::convert(
                        cell,
                        &row.kind,
                        part,
                        schema.as_value(),
                        required.contains(name),
                    );
                    let value = value.map_err(|fault| format!("`{column}` {fault}"))?;
                    input.extend(value.map(|value| (name.clone(), value)));
                    used.push(column.clone());
                }
            }
        }
        if let Kind::Attachment(path) = &row.kind {
            input.insert(
                "attachments".into(),
                json!([path.to_str().ok_or("its path is not Unicode")?]),
            );
        }
        let input = Value::Object(input);
        self.check(&input).map(|()| (input, used))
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
                "there is no file {path} to attach; a path is from the project's folder"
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

//! The parts of a case that are not checks, filled in from its row.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use llm_do_batch::data::Row;
use llm_do_host::project::{Project, events::CannedResult};
use serde_json::{Value, json};

use super::reader::Reader;
use crate::{
    checks::{Context, Fill},
    format::{CannedSpec, CaseSpec, Files},
};

impl Reader<'_> {
    pub(super) fn variables(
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

    /// The input that is `written`, or else the row's or the project's own, with its attachments.
    /// `own_file` is the file that the row stands for.
    pub(super) fn input(
        &self,
        written: Option<&Value>,
        attachments: &[String],
        own_file: Option<&PathBuf>,
        row: Option<&Row>,
    ) -> Result<Value, String> {
        let fill = Fill(row);
        let shape = self.shape();
        let takes_text = self.project.is_none_or(|project| project.runtime().takes_text());
        let mut input = match (written.map(|input| fill.value(input)).transpose()?, row, &shape) {
            // Cells are text, and the schema says what they stand for.
            (Some(Value::Object(cells)), Some(row), Some(shape)) if !takes_text => {
                shape.input_of(&row.with_cells(cells))?.0
            }
            (Some(input @ Value::Object(_)), ..) => input,
            (Some(Value::Number(number)), ..) => json!({ "input": number.to_string() }),
            (Some(text), ..) => json!({ "input": text }),
            (None, Some(row), Some(shape)) => shape.input_of(row)?.0,
            (None, ..) if !attachments.is_empty() || shape.is_none() => {
                json!({ "input": "" })
            }
            (None, ..) => self
                .project
                .and_then(Project::default_input)
                .cloned()
                .ok_or("the case needs `input`, `turns` or `data`")?,
        };
        let mut files = attachments
            .iter()
            .map(|path| Ok(self.folders[0].join(fill.text(path)?)))
            .collect::<Result<Vec<_>, String>>()?;
        files.extend(own_file.filter(|_| input.get("attachments").is_none()).cloned());
        if !files.is_empty() {
            let own = input["attachments"].as_array().into_iter().flatten().cloned();
            input["attachments"] =
                own.chain(files.iter().map(|path| path.to_string_lossy().into())).collect();
        }
        shape.map_or(Ok(()), |shape| shape.check(&input)).map(|()| input)
    }

    pub(super) fn files(&self, files: &Files, fill: Fill<'_>) -> Result<Files, String> {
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

pub(super) fn canned_result(
    spec: &CannedSpec,
    context: Context<'_>,
) -> Result<CannedResult, String> {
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

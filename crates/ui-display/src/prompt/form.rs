//! Puts a running tool's question to a person, one field at a time.

use std::io;

use console::Style;
use serde_json::{Map, Number, Value};

use super::{Answer, Input, Prompt, Question, Reply, parse, question::paint};
use crate::{
    keyboard::{keys::Keys, tty},
    reveal,
};

/// The values that a field can have, each with its label.
fn choices(field: &Value) -> Vec<(&Value, String)> {
    let field = field.get("items").unwrap_or(field);
    let label =
        |title: &Value, value: &Value| title.as_str().map_or_else(|| as_text(value), String::from);
    match (field["enum"].as_array(), field["oneOf"].as_array().or(field["anyOf"].as_array())) {
        (Some(values), _) => values
            .iter()
            .enumerate()
            .map(|(at, value)| (value, label(&field["enumNames"][at], value)))
            .collect(),
        (None, options) => options
            .into_iter()
            .flatten()
            .map(|option| (&option["const"], label(&option["title"], &option["const"])))
            .collect(),
    }
}

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// What `typed` stands for in `field`, or what to type in its place.
fn value_of(field: &Value, typed: &str) -> Result<Value, String> {
    let choices = choices(field);
    let choose = |typed: &str| {
        let by_name = choices.iter().find(|(value, label)| {
            [&as_text(value), label].iter().any(|name| name.eq_ignore_ascii_case(typed.trim()))
        });
        let by_number = || choices.get(typed.trim().parse::<usize>().ok()?.checked_sub(1)?);
        by_name
            .or_else(by_number)
            .map(|(value, _)| (*value).clone())
            .ok_or_else(|| format!("Type a number from 1 to {}.", choices.len()))
    };
    let value = match field["type"].as_str() {
        Some("array") => typed.split(',').map(choose).collect::<Result<_, _>>()?,
        _ if !choices.is_empty() => choose(typed)?,
        Some("boolean") => match typed.to_lowercase().as_str() {
            "y" | "yes" | "true" => true.into(),
            "n" | "no" | "false" => false.into(),
            _ => return Err("Type y or n.".into()),
        },
        Some("integer") => typed.parse::<i64>().map_err(|_| "Type a whole number.")?.into(),
        Some("number") => {
            let number: Number = typed.parse().map_err(|_| "Type a number, such as 2.5.")?;
            if number.is_f64() && !typed.contains(['.', 'e', 'E']) {
                return Err("So long an integer would lose digits. Type one that fits in 64 bits, or use an exponent.".into());
            }
            number.into()
        }
        _ => typed.into(),
    };
    match (value.as_f64(), field["minimum"].as_f64(), field["maximum"].as_f64()) {
        (Some(number), Some(least), _) if number < least => {
            Err(format!("It must be at least {least}."))
        }
        (Some(number), _, Some(most)) if number > most => {
            Err(format!("It must be at most {most}."))
        }
        _ => Ok(value),
    }
}

impl Prompt {
    /// Asks whether the person will answer, and then for each field of `schema`. `None` as soon as `is_withdrawn`.
    ///
    /// # Errors
    ///
    /// The terminal has gone.
    pub fn fill(
        &mut self,
        question: &Question,
        schema: &Value,
        is_withdrawn: &dyn Fn() -> bool,
    ) -> io::Result<Option<Reply>> {
        let _keys = tty::take_the_keys();
        self.tty.enter_key_mode();
        let reply = self.go_through(question, schema, is_withdrawn);
        self.tty.release();
        reply
    }

    fn go_through(
        &mut self,
        question: &Question,
        schema: &Value,
        is_withdrawn: &dyn Fn() -> bool,
    ) -> io::Result<Option<Reply>> {
        let (look, mut values) = (self.look, Map::new());
        let fields = schema["properties"].as_object().cloned().unwrap_or_default();
        self.tty.write(&question.render_as_form(look))?;
        self.tty.discard_input()?;
        self.keys = Keys::default();
        let offer =
            format!("  y  {}\n  n  decline\n> ", if fields.is_empty() { "yes" } else { "answer" });
        match self.until_valid(&offer, is_withdrawn, |line| {
            parse(line, false).ok_or_else(|| "That is none of these:".into())
        })? {
            Ok(Answer::Yes) => {}
            Ok(refusal) => return Ok(Some(Reply::Answer(refusal))),
            Err(reply) => return Ok(reply),
        }
        for (name, field) in fields {
            let is_required = schema["required"]
                .as_array()
                .is_some_and(|names| names.iter().any(|own| *own == name))
                && field.get("default").is_none();
            let mut asked = paint(
                look,
                &Style::new().bold(),
                &reveal(field["title"].as_str().unwrap_or(&name)),
            );
            asked.extend(field["description"].as_str().map(|text| format!(": {}", reveal(text))));
            asked.extend(
                choices(&field)
                    .iter()
                    .zip(1..)
                    .map(|((_, label), number)| format!("\n  {number}  {}", reveal(label))),
            );
            let notes = [
                (field["type"] == "boolean").then(|| "y or n".into()),
                (field["type"] == "array").then(|| "commas between several".into()),
                field
                    .get("default")
                    .map(|default| format!("Enter for {}", reveal(&as_text(default))))
                    .or_else(|| (!is_required).then(|| "Enter to skip".into())),
            ];
            let notes = notes.into_iter().flatten().collect::<Vec<String>>().join("; ");
            asked += &if notes.is_empty() { "\n> ".into() } else { format!("\n({notes}) > ") };
            let read = |line: &str| match line.trim() {
                "" if is_required => Err("It needs an answer.".into()),
                "" => Ok(None),
                typed => value_of(&field, typed).map(Some),
            };
            match self.until_valid(&asked, is_withdrawn, read)? {
                Ok(value) => values.extend(value.map(|value| (name, value))),
                Err(reply) => return Ok(reply),
            }
        }
        Ok(Some(Reply::Filled(values)))
    }

    /// What `read` makes of a line, or the reply that ends the whole question.
    fn until_valid<T>(
        &mut self,
        asked: &str,
        is_withdrawn: &dyn Fn() -> bool,
        read: impl Fn(&str) -> Result<T, String>,
    ) -> io::Result<Result<T, Option<Reply>>> {
        loop {
            self.tty.write(asked)?;
            let input = self.read_line(is_withdrawn)?;
            self.tty.write("\n")?;
            match input {
                Input::Done(reply) => return Ok(Err(reply)),
                Input::Resumed => {}
                Input::Line(line) => match read(&line) {
                    Ok(value) => return Ok(Ok(value)),
                    Err(advice) => self.tty.write(&format!("{advice}\n"))?,
                },
            }
        }
    }
}

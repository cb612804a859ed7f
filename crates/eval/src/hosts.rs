//! The project, loaded once for each model and each judge.

use std::{collections::HashMap, path::Path};

use llm_do_batch::Error;
use llm_do_host::{
    Host,
    project::{Project, ProjectBuilder},
};

/// The judge's agent file.
pub const JUDGE: &str = include_str!("checks/judge.agent");

/// Creates the project's builder, with an optional model and an optional working folder.
pub type Builder = dyn Fn(Option<&str>, Option<&Path>) -> ProjectBuilder;

pub(crate) struct Hosts<'a> {
    builder: &'a Builder,
    host: &'a (dyn Fn(Project) -> Host + 'a),
    /// The models that are tested. `None` is the project's own.
    ids: Vec<Option<&'a str>>,
    pub(crate) tested: Vec<Host>,
    /// By the model that an eval file names.
    judges: HashMap<Option<String>, Host>,
}

async fn load(builder: ProjectBuilder) -> Result<Project, Error> {
    // On a thread, since it may have to wait for Python's imports.
    let loaded =
        tokio::task::spawn_blocking(move || builder.load().map_err(|error| error.to_string()))
            .await;
    loaded.map_err(|error| Error::Storage(error.to_string()))?.map_err(Error::Usage)
}

impl<'a> Hosts<'a> {
    pub(crate) async fn load(
        builder: &'a Builder,
        host: &'a (dyn Fn(Project) -> Host + 'a),
        models: &'a [String],
    ) -> Result<Self, Error> {
        let ids = if models.is_empty() {
            vec![None]
        } else {
            models.iter().map(|id| Some(id.as_str())).collect()
        };
        let mut hosts = Self { builder, host, ids, tested: Vec::new(), judges: HashMap::new() };
        for model in 0..hosts.ids.len() {
            hosts.tested.push(hosts.in_folder(model, None).await?);
        }
        Ok(hosts)
    }

    /// A host of its own for a tested model, whose runs work in `folder`.
    pub(crate) async fn in_folder(
        &self,
        model: usize,
        folder: Option<&Path>,
    ) -> Result<Host, Error> {
        Ok((self.host)(load((self.builder)(self.ids[model], folder).any_entry()).await?))
    }

    /// The name of each tested model.
    pub(crate) fn names(&self) -> Vec<String> {
        let name = |(id, host): (&Option<&str>, &Host)| {
            id.unwrap_or(host.project().runtime().entry_model()).to_owned()
        };
        self.ids.iter().zip(&self.tested).map(name).collect()
    }

    /// Loads the judge for an eval file whose `judge_model` is `named`. `chosen` overrides that.
    /// The default is the first tested model for every model's trials, so that their grades can be
    /// compared.
    pub(crate) async fn add_judge(
        &mut self,
        named: Option<&str>,
        chosen: Option<&str>,
    ) -> Result<(), Error> {
        if !self.judges.contains_key(&named.map(String::from)) {
            let model = chosen.or(named).map_or_else(|| self.names().swap_remove(0), String::from);
            let project = load((self.builder)(Some(&model), None).only_agent(JUDGE)).await;
            let project = project.map_err(|error| {
                Error::Usage(format!(
                    "the judge cannot use `{model}`; name another with --judge-model: {error}"
                ))
            })?;
            self.judges.insert(
                named.map(String::from),
                (self.host)(project).marking(|marks| marks.is_judge = true),
            );
        }
        Ok(())
    }

    pub(crate) fn judge(&self, named: Option<&str>) -> Result<&Host, Error> {
        self.judges
            .get(&named.map(String::from))
            .ok_or_else(|| Error::Usage("there is no judge".into()))
    }

    /// The ids of the judges' models.
    pub(crate) fn judge_names(&self) -> Vec<String> {
        let mut names: Vec<_> = self
            .judges
            .values()
            .map(|host| host.project().runtime().entry_model().to_owned())
            .collect();
        names.sort();
        names.dedup();
        names
    }
}

//! The state that a batch keeps between its commands, and whether a command may go on from it.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use crate::{
    batch::Batch,
    error::Error,
    header::{Header, state_folder},
    ledger::{LEDGER, Ledger},
    output::{RowResult, Target, check_is_own},
    progress::Verdict,
    spool::Spool,
    update::{basis::Basis, likeness::Likeness, upgrade},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Write,
    /// The command works on a copy of the ledger, and leaves all runs as they are.
    Look,
}

pub(crate) struct State {
    pub(crate) ledger: Ledger<RowResult>,
    /// The batch as it is now.
    pub(crate) header: Header,
    pub(crate) access: Access,
    /// The batch as it was, unless it begins afresh.
    then: Option<Header>,
    /// The output's real path and the state's folder, unless the output is a stream.
    paths: Option<(PathBuf, PathBuf)>,
}

impl State {
    /// Locks the ledger of the output `file`, and changes nothing yet.
    pub(crate) fn open(
        batch: &Batch,
        file: Option<PathBuf>,
        header: Header,
        access: Access,
    ) -> Result<Self, Error> {
        let Some(path) = file else {
            check_may_begin(batch)?;
            return Ok(Self {
                ledger: Ledger::temporary()?,
                header,
                access,
                then: None,
                paths: None,
            });
        };
        let shown = batch.out.display();
        let state = batch.state.as_ref().ok_or_else(|| {
            Error::Usage("there is no folder to keep a batch's state in: set LLM_DO_HOME".into())
        })?;
        let folder = state_folder(state, &path);
        let ledger = match access {
            Access::Look => Ledger::copy_of(&folder.join(LEDGER))?,
            Access::Write => Ledger::open(&folder.join(LEDGER))?.ok_or_else(|| {
                Error::Usage(format!("another batch is writing {shown} just now"))
            })?,
        };
        let then = match (ledger.header::<Header>(), path.metadata()) {
            (Some(then), Ok(_)) => {
                then.check(&header, &batch.out)?;
                check_is_own(&path, &folder)?;
                Some(then)
            }
            (None, Ok(found)) if found.len() > 0 => {
                return Err(Error::Usage(format!(
                    "{shown} exists, and this batch did not write it; name another output, or remove it, and every row will run"
                )));
            }
            _ => check_may_begin(batch).map(|()| None)?,
        };
        Ok(Self { ledger, header, access, then, paths: Some((path, folder)) })
    }

    pub(crate) fn folder(&self) -> Option<&Path> {
        self.paths.as_ref().map(|(_, folder)| folder.as_path())
    }

    pub(crate) fn is_resumed(&self) -> bool {
        self.then.is_some()
    }

    /// Whether the ledger is of version 1, and knows its rows only by their positions.
    pub(crate) fn lacks_labels(&self) -> bool {
        self.then.as_ref().is_some_and(|then| then.bases.is_empty())
    }

    pub(crate) fn add_labels_to(
        &self,
        like: &mut Likeness,
        key: Option<&str>,
    ) -> Result<(), Error> {
        for item in (0..self.ledger.item_count()).filter(|_| self.is_resumed()) {
            if let Some(label) = self.ledger.label(item)? {
                like.add_label(&label, key);
            }
        }
        Ok(())
    }

    /// Readies the ledger for the rows of `spool`, and adds the bases of its items to the header.
    pub(crate) async fn begin(
        &mut self,
        batch: &Batch,
        basis: &Basis,
        spool: &Spool,
    ) -> Result<(), Error> {
        let (ledger, now) = (&self.ledger, &mut self.header);
        now.data_digest.clone_from(&spool.digest);
        let Some(mut then) = self.then.clone() else {
            if self.access == Access::Write {
                retire_rows(batch, ledger).await?;
            }
            return ledger.begin_labelled(now);
        };
        if batch.shared.only_collects && then.data_digest != now.data_digest {
            return Err(Error::Usage(format!(
                "the data or the template has changed since the job was sent; the batch's own command collects it and brings {} up to date",
                batch.out.display()
            )));
        }
        if then.bases.is_empty() {
            let old =
                upgrade::add_labels(ledger, (&then, now), basis, &spool.candidates, &batch.host)
                    .await?;
            then.bases.insert(old.id(), old);
            ledger.revise(&then)?;
        }
        now.bases.extend(then.bases);
        Ok(())
    }

    /// Where the results go. `out` is what the user has named.
    pub(crate) fn target(&self, out: &Path) -> Result<Target<'_>, Error> {
        Ok(match &self.paths {
            Some((path, folder)) => Target::File { path, folder },
            None if out == Path::new("-") => Target::Stream(Box::new(std::io::stdout())),
            None => {
                let stream = File::options().append(true).open(out);
                Target::Stream(Box::new(stream.map_err(Error::cannot("write", out))?))
            }
        })
    }
}

fn check_may_begin(batch: &Batch) -> Result<(), Error> {
    if batch.shared.only_collects {
        Err(Error::Usage(format!(
            "{} has been removed, so there is nothing to collect the job into; the batch's own command would run every row again",
            batch.out.display()
        )))
    } else if batch.retry_failed {
        Err(Error::Usage(format!(
            "no batch has written {}, so there is no row to retry",
            batch.out.display()
        )))
    } else if batch.choice.names_rows() {
        Err(Error::Usage(format!(
            "no batch has written {}, so there is no row to do again; leave out --rerun",
            batch.out.display()
        )))
    } else {
        Ok(())
    }
}

/// Gives up the tasks of an earlier batch that wrote the same output, so that answering one of them
/// cannot do a row's work a second time.
async fn retire_rows(batch: &Batch, ledger: &Ledger<RowResult>) -> Result<(), Error> {
    let Some(runs) = batch.host.runs() else { return Ok(()) };
    for row in 0..ledger.item_count() {
        if ledger.result(row)?.is_none_or(|result| result.verdict() != Verdict::Good)
            && let Some((run, _)) = ledger.begun(row)?
        {
            runs.task(&run).await?.retire().await?;
        }
    }
    Ok(())
}

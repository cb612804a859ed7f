//! `llm-do eval`.

mod dry_run;
mod layout;
mod text;

use std::{
    fs,
    io::{self, Read},
    path::Path,
};

use llm_do_batch::Error;
use llm_do_eval::{Builder, Eval, Finished, Report, Shortfall, render};
use llm_do_project::{CancelHandle, ProjectBuilder};

use crate::{
    args::{Choice, DisplayChoice, EvalArgs},
    detached,
    display::stdout_look,
    exit::Exit,
    many::{self, Watch},
    output::{fail, print, tell},
    project, store,
};

const WAITING_ADVICE: &str = "To decide the cases that wait for an approval, add --resume to this command, with --allow or after answering them (`llm-do runs list --waiting`). No rule covers a call that differs from the one under --reuse: answer it, or begin again with --repeat-effects.";
const ERROR_ADVICE: &str = "To try only the cases with errors again, add --resume to this command.";

pub(crate) fn eval(args: &EvalArgs) -> Exit {
    many::start(&args.flags, async |cancel| run(args, cancel).await)
}

fn builder(args: &EvalArgs) -> Box<Builder> {
    let adjust = args.flags.adjustment();
    let rest = args.choices.clone();
    let typed = args.path.clone();
    let absolute = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.into());
    let files: Vec<_> =
        args.files.iter().filter(|path| path.exists()).map(|path| absolute(path)).collect();
    Box::new(move |model, folder| {
        let mut choice =
            Choice { model: model.map(String::from), rest: rest.clone() }.to_project_choice();
        let project = match folder {
            // A path that cannot be made absolute is reported when the project loads.
            Some(folder) => {
                let _ = choice.anchor_paths();
                project::builder(&choice, Some(&absolute(&typed))).working_folder(folder)
            }
            None => project::builder(&choice, Some(&typed)),
        };
        files.iter().fold(adjust(project), ProjectBuilder::protect)
    })
}

async fn run(args: &EvalArgs, cancel: CancelHandle) -> Result<Exit, Error> {
    let flags = &args.flags;
    let prints_events = args.flags.output.display == DisplayChoice::Json;
    if prints_events && args.json {
        return Err(Error::Usage(
            "--json and --display json would share stdout; choose one".into(),
        ));
    }
    // Check the report paths now, rather than after the eval has been paid for.
    for path in args.junit.iter().chain(&args.html).filter(|_| !flags.dry_run) {
        check_writable(path)
            .map_err(|why| Error::Usage(format!("cannot write {}: {why}", path.display())))?;
    }
    let eval = Eval {
        builder: builder(args),
        host: Box::new(flags.hosts().await?),
        evals: store::evals(),
        batches: store::batches(),
        spec: flags.spec(),
        files: args.files.clone(),
        given: None,
        models: args.models.clone(),
        judge_model: args.judge_model.clone(),
        filter: args.filter.clone(),
        selection: flags.selection(),
        options: flags.data_options(),
        repeat: args.repeat,
        jobs: flags.jobs,
        baseline: args.baseline.clone(),
        reuse: args.reuse.clone(),
        resume: args.resume,
        shared: flags.shared(),
    };
    let watch = Watch::new(
        if args.repeat > 1 || args.models.len() > 1 { "trials" } else { "cases" },
        flags,
    );
    if flags.dry_run {
        return tokio::select! {
            found = eval.dry_run(&watch) => Ok(dry_run::print_it(&found?, args)),
            reason = cancel.cancelled() => Ok(reason.into()),
        };
    }
    let report = match watch.during(eval.run(&watch, cancel)).await? {
        Finished::Whole(report) => report,
        Finished::CutOff(stop, _)
            if flags.fleet.detach && !matches!(stop, llm_do_batch::Stop::Cancelled(_)) =>
        {
            return detached::keep(&["--resume"]);
        }
        Finished::CutOff(stop, progress) => {
            let (exit, why) = many::explain(&stop);
            tell(&why);
            if progress.total > 0 && !flags.no_journal {
                tell(&format!(
                    "{} of {} have ended. To resume, add --resume to the eval's own command.",
                    progress.ended(),
                    progress.total
                ));
            }
            return Ok(exit);
        }
    };
    let written = write_files(&report, args);
    let printed = if args.json {
        print(&serde_json::to_string(&report).map_err(|error| Error::Storage(error.to_string()))?)
    } else if prints_events {
        Exit::Success
    } else {
        print(&text::report(&report, args, stdout_look().0))
    };
    if report.trials().any(|trial| trial.is_waiting) {
        tell(WAITING_ADVICE);
    } else if report.counts.errors > 0 && !flags.no_journal {
        tell(ERROR_ADVICE);
    }
    Ok(if let Err(error) = written {
        fail(Exit::Failed, &error.to_string())
    } else if printed != Exit::Success {
        printed
    } else {
        verdict(&report, args)
    })
}

fn verdict(report: &Report, args: &EvalArgs) -> Exit {
    match report.shortfall(args.threshold, args.fail_if_worse) {
        None => Exit::Success,
        Some(Shortfall::Worse) => {
            tell("It is worse than the baseline, and that is unlikely to be chance.");
            Exit::CheckFailed
        }
        Some(Shortfall::Errors) => Exit::Failed,
        Some(Shortfall::BelowThreshold) => Exit::CheckFailed,
        Some(Shortfall::CannotTell(doubt)) => {
            let advice = "or make a new baseline without this flag";
            fail(Exit::Failed, &format!("--fail-if-worse cannot tell, since {doubt}, {advice}"))
        }
    }
}

/// Checks that a report can be written to `path`. A mistake such as `--junit evals/*.yaml` must not
/// overwrite an eval file.
fn check_writable(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut start = Vec::new();
    if path.is_file() || path.is_dir() {
        fs::File::open(path)?.take(1).read_to_end(&mut start)?;
    }
    match start[..] {
        [] | [b'<'] => Ok(()),
        _ => {
            Err(io::Error::other("it exists, and is not a report; name another file, or remove it"))
        }
    }
}

fn write_files(report: &Report, args: &EvalArgs) -> Result<(), Error> {
    let write =
        |path: &Path, text: String| fs::write(path, text).map_err(Error::cannot("write", path));
    let junit = args.junit.iter().try_for_each(|path| write(path, render::junit(report)));
    args.html.iter().try_for_each(|path| write(path, render::html(report))).and(junit)
}

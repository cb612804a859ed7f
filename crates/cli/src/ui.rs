//! `llm-do ui`, and `--display web`.

use std::{
    io::{self, IsTerminal, Write},
    path::PathBuf,
    time::Duration,
};

use llm_do_host::{Host, HostError};
use llm_do_project::{CancelHandle, events::RunId, journal::open_private, runtime::new_run_id};
use llm_do_ui_display::short_id;
use llm_do_ui_web::{Serving, WebDisplay};

use crate::{
    args::UiArgs,
    browser,
    exit::Exit,
    log, logging,
    output::{fail, print, tell},
    serve, signals, start, store,
};

const USUAL_PORT: u16 = 7420;
/// How long a page gets to fetch the end of its run, and how long a tab may be silent before it counts as closed.
const PAGE_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) fn ui(args: &UiArgs) -> Exit {
    let served =
        logging::start_from_variable().and_then(|()| signals::on_all_cores(serve_all(args)));
    served.map_or_else(|message| fail(Exit::Usage, &message), |()| Exit::Success)
}

async fn serve_all(args: &UiArgs) -> Result<(), String> {
    let runs = log::open().await.map_err(|error| error.to_string())?;
    let overrides = args.settings.to_overrides();
    let project = args.path.as_ref().map(|path| serve::load(&args.choice, path, overrides.clone()));
    let project = project
        .transpose()?
        .map(|project| (log::for_terminal(Host::new(project).with_runs(runs.clone())), overrides));
    let listen = |port| {
        let mut display = WebDisplay::new(runs.clone());
        display.project = project.clone();
        display.load = Some(start::load);
        display.batches = store::batches();
        display.evals = store::evals().map(|evals| evals.0);
        listen(display, port)
    };
    let serving = match args.port {
        Some(port) => listen(port).await?,
        None => match listen(USUAL_PORT).await {
            Ok(serving) => serving,
            Err(_) => listen(0).await?,
        },
    };
    let (first, second) = signals::two_requests_to_end()
        .map_err(|error| format!("cannot watch for signals: {error}"))?;
    signals::allow_many_files();
    print(serving.address());
    tell(
        "Whoever has this address can approve calls as you. Ctrl-C stops the page, and the runs that it started.",
    );
    let _redirect = (!args.no_open).then(|| open(&serving));
    first.await;
    tokio::select! {
        () = serving.stop() => {}
        _ = second => {}
    }
    Ok(())
}

async fn listen(display: WebDisplay, port: u16) -> Result<Serving, String> {
    if matches!(display.runs.check_may_answer(), Err(HostError::StartedByRun)) {
        return Err("this command was started by a run, which must not get the address of a page that answers approvals".into());
    }
    let listening = display.listen(port).await;
    listening.map_err(|error| {
        format!("cannot listen on 127.0.0.1:{port}: {error}; `--port 0` picks a free port")
    })
}

/// A private file that leads the browser to the page. It is removed when this is dropped.
struct Redirect(PathBuf);

impl Drop for Redirect {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

/// Opens the page in a browser. Every user of the machine can read a command line, so the browser
/// is given a file rather than the address with its token. The file is in the state folder, which
/// the sandbox and the code tools cannot read, and is removed after use.
fn open(serving: &Serving) -> Option<Redirect> {
    let path = store::open().ok()?.folder().join(format!("ui/open-{}.html", new_run_id()));
    let address = serving.address();
    let page = format!(
        r#"<!doctype html><meta charset="utf-8"><meta http-equiv="refresh" content="0;url={address}"><title>llm-do</title><a href="{address}">Open llm-do</a>"#
    );
    if let Err(error) = open_private(&path).and_then(|mut file| file.write_all(page.as_bytes())) {
        tell(&format!(
            "warning: open the address yourself, since {} cannot be written: {error}",
            path.display()
        ));
        return None;
    }
    browser::open(&path.to_string_lossy());
    let opened = serving.opened();
    let used = Redirect(path.clone());
    tokio::spawn(async move {
        opened.await;
        drop(used);
    });
    Some(Redirect(path))
}

/// The page of `--display web`.
pub(crate) struct RunPage {
    serving: Serving,
    run: RunId,
    _redirect: Option<Redirect>,
}

impl RunPage {
    pub(crate) async fn open(host: &Host, run: &RunId) -> Result<Self, String> {
        let mut display =
            WebDisplay::new(host.runs().ok_or("--display web needs the run's journal")?.clone());
        display.only = Some(run.clone());
        let serving = listen(display, 0).await?;
        tell(&format!("this run is at {}", serving.address()));
        Ok(Self { _redirect: open(&serving), serving, run: run.clone() })
    }

    /// Closes the page's server after the run has ended. It waits only until the page has fetched
    /// the answer.
    pub(crate) async fn close(self, cancel: &CancelHandle) {
        let linger = async {
            let is_watched =
                tokio::time::timeout(PAGE_TIMEOUT, self.serving.end_is_shown()).await.is_ok();
            if is_watched && io::stdout().is_terminal() {
                tell("the page stays until you close its tab or press Ctrl-C");
                self.serving.idle_for(PAGE_TIMEOUT).await;
            }
        };
        let show_cancel = async {
            cancel.cancelled().await;
            // The page should say that the run was cancelled, and not go on showing it as live.
            let _ = tokio::time::timeout(Duration::from_secs(1), self.serving.end_is_shown()).await;
        };
        tokio::select! {
            () = linger => {}
            () = show_cancel => {}
        }
        tell(&format!("`llm-do ui` shows the run {} again", short_id(&self.run)));
        self.serving.stop().await;
    }
}

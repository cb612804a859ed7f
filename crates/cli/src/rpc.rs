//! `llm-do rpc`.

use llm_do_project::CancelHandle;
use llm_do_rpc::Rpc;

use crate::{exit::Exit, log, logging, output::fail, signals, store, telemetry};

pub(crate) fn rpc() -> Exit {
    telemetry::warn_at_once();
    if let Err(message) = logging::start_from_variable() {
        return fail(Exit::Usage, &message);
    }
    signals::allow_many_files();
    signals::with_signals(async |cancel, _| serve(cancel).await)
}

async fn serve(cancel: CancelHandle) -> Exit {
    signals::end_with_parent(&cancel);
    let runs = match log::open().await {
        Ok(runs) => runs,
        Err(error) => return fail(Exit::Usage, &error.to_string()),
    };
    let rpc = Rpc {
        runs,
        batches: store::batches(),
        evals: store::evals(),
        finish: telemetry::observing,
    };
    match rpc.serve(tokio::io::stdin(), tokio::io::stdout(), cancel.clone()).await {
        Ok(()) => cancel.reason().map_or(Exit::Success, signals::exit_of_stdio_server),
        Err(error) => fail(Exit::Failed, &format!("cannot read stdin: {error}")),
    }
}

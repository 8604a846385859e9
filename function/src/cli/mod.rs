//! The command line. Each command has a file of its own.

mod adopt;
mod alter;
mod args;
mod compact;
mod completions;
mod doctor;
mod dry_run;
mod explain;
mod files;
mod flow_text;
mod glob;
mod head;
mod metrics;
mod monitor;
mod options;
mod preview;
mod preview_flow;
mod preview_folder;
mod print;
mod progress_bar;
mod read_again;
mod rebuild;
mod resolve;
mod row_table;
mod run;
mod schema;
mod sql;
mod status;
mod status_text;
mod streams;
mod summary;
mod unload;
mod verify;
mod watch;

use std::panic::PanicHookInfo;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use landfall_base::error::{Error, Result};
use landfall_engine::flow::OthersRows;
use landfall_engine::stream::Backlog;
use landfall_storage::Storage;
use tracing::{error, warn};

use crate::logging::{self, Style};
use crate::{functions_host, lambda_host};
use args::{Cli, Command, TableOrStream};
use preview::Extent;
use watch::Watch;

/// How long tasks get to end once the command has.
const SHUTDOWN_TIME: Duration = Duration::from_secs(5);
/// Enough for records that are nested to the limit.
const STACK_BYTES: usize = 16 << 20;

/// The exit statuses, the least serious first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
    Done,
    Quarantined,
    Failed,
    Usage,
    /// SIGTERM ended the run.
    Terminated,
}

impl Exit {
    fn of(error: &Error) -> Self {
        match error {
            Error::Usage(_) => Self::Usage,
            _ => Self::Failed,
        }
    }

    fn code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Failed => 1,
            Self::Usage => 2,
            Self::Quarantined => 3,
            // As a shell reports a process that the signal has ended.
            Self::Terminated => 143,
        }
    }
}

/// What every command but `serve` has.
struct Session {
    storage: Arc<Storage>,
    /// Whether `--json` was given.
    json: bool,
}

pub fn main() -> ExitCode {
    if let Some(address) = lambda_host::runtime_api() {
        let serve = async { lambda_host::serve(address).await.map(|()| Exit::Done) };
        return run_to_exit(Style::Host, serve);
    }
    let cli = Cli::parse();
    run_to_exit(log_style(&cli), execute(cli))
}

fn run_to_exit(
    style: Style,
    work: impl Future<Output = Result<Exit>> + Send + 'static,
) -> ExitCode {
    logging::start(style);
    std::panic::set_hook(Box::new(log_panic));
    let exit = match execute_on_runtime(work) {
        Ok(exit) => exit,
        Err(error) => {
            error!(event = "failed", "{error}");
            Exit::of(&error)
        }
    };
    ExitCode::from(exit.code())
}

/// A format's reader may panic on a damaged file, which is then quarantined. A message that was
/// formatted is left out, because it may quote a value that `dropColumns` keeps from the log.
fn log_panic(panic: &PanicHookInfo) {
    let place = panic.location().map(ToString::to_string);
    let place = place.unwrap_or_default();
    match panic.payload().downcast_ref::<&'static str>() {
        Some(message) => warn!(event = "panic", "panicked at {place}: {message}"),
        None => warn!(event = "panic", "panicked at {place}"),
    }
}

fn log_style(cli: &Cli) -> Style {
    if matches!(cli.command, Command::Serve { .. }) {
        Style::Host
    } else if cli.json {
        Style::Json
    } else {
        Style::Plain
    }
}

pub fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(landfall_engine::decode::cores().max(2))
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()
}

fn execute_on_runtime(work: impl Future<Output = Result<Exit>> + Send + 'static) -> Result<Exit> {
    let runtime = runtime()?;
    // As a task, the command runs on a worker's stack, and its panic is an error.
    let outcome = runtime.block_on(runtime.spawn(work));
    // RocksDB must be closed before the process exits, and tasks still hold it.
    runtime.shutdown_timeout(SHUTDOWN_TIME);
    outcome?
}

async fn execute(Cli { command, json }: Cli) -> Result<Exit> {
    // `serve` opens no session: it reports a bad sign-in on each invocation, and does not exit.
    let session = || -> Result<Session> {
        // A wrong limit is reported before any work has begun.
        landfall_base::memory::budget()?;
        let storage = Arc::new(Storage::from_environment()?);
        Ok(Session { storage, json })
    };
    match command {
        Command::Serve { port } => {
            functions_host::serve(port).await?;
            Ok(Exit::Done)
        }
        Command::Run {
            streams,
            dry_run: true,
            ..
        } => session()?.dry_run(streams).await,
        Command::Run {
            streams,
            watch,
            interval,
            metrics,
            ..
        } => {
            let watch = watch.then(|| Watch::every(interval));
            let _server = match (&watch, metrics) {
                (Some(watch), Some(address)) => {
                    Some(metrics::serve(address, &watch.monitor).await?)
                }
                _ => None,
            };
            session()?.run(streams, watch).await
        }
        Command::Head { target, rows, all } => {
            let limit = if all { usize::MAX } else { rows };
            session()?.head(target, limit).await
        }
        Command::Files { target, filter } => session()?.files(target, filter).await,
        Command::Status {
            target,
            no_listing,
            max_age,
        } => {
            let backlog = if no_listing {
                Backlog::Skip
            } else {
                Backlog::Count
            };
            session()?.status(target, backlog, max_age).await
        }
        Command::Schema { target, history } => {
            if history {
                session()?.schema_history(target).await
            } else {
                session()?.schema(target).await
            }
        }
        Command::Verify(target) => session()?.verify(target).await,
        Command::Retry(files) => session()?.retry(files).await,
        Command::Reload { files, times } => session()?.reload(files, times).await,
        Command::Unload(files) => session()?.unload(files).await,
        Command::Explain { target, path } => session()?.explain(target, path).await,
        Command::Alter(given) => session()?.alter(given).await,
        Command::Compact(target) => session()?.compact(target).await,
        Command::Adopt {
            streams,
            column,
            recorded_as,
            dry_run,
        } => {
            let recorded_as = recorded_as.as_deref();
            session()?
                .adopt(streams, &column, recorded_as, dry_run)
                .await
        }
        Command::Preview {
            file,
            rows,
            files,
            table,
            overrides,
        } => {
            let target = TableOrStream { table, overrides };
            match file {
                Some(path) => {
                    let files = files.get();
                    session()?
                        .preview(&path, Extent { rows, files }, target)
                        .await
                }
                None => session()?.preview_flow(rows, target).await,
            }
        }
        Command::Rebuild { target, force } => {
            let others_rows = if force {
                OthersRows::Discard
            } else {
                OthersRows::Refuse
            };
            session()?.rebuild(target, others_rows).await
        }
        Command::Sql { query, config } => session()?.sql(&query, config.as_deref()).await,
        Command::Doctor(streams) => session()?.doctor(streams).await,
        Command::Options { word } => options::list(word.as_deref(), json),
        Command::Completions { shell } => Ok(completions::print_script(shell)),
    }
}

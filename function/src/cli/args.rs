//! The commands and their arguments.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use clap_complete::Shell;
use landfall_base::time::{self, Millis};
use landfall_engine::checkpoint::FileState;
use landfall_engine::config::settings;

use super::metrics;

const EXIT_STATUS: &str = "Exit status: 0 done; 1 a stream or flow stopped or a check failed; 2 wrong usage or options; 3 done, but a file was quarantined.";

/// Loads files that land in Azure storage, S3 or a folder into Delta tables, exactly once.
#[derive(Parser)]
#[command(name = "landfall", version, after_help = EXIT_STATUS)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print JSON, one object a line
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Args, Clone, Default)]
pub struct Overrides {
    /// Set an option, such as inferColumnTypes=true
    #[arg(short = 'o', long = "option", value_name = "KEY=VALUE")]
    pub options: Vec<String>,
    /// The checkpoint's location [default: TABLE_checkpoint]
    #[arg(long, value_name = "LOCATION")]
    pub checkpoint: Option<String>,
    /// The file of streams and flows [default: $LANDFALL_CONFIG, or landfall.toml]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// A stream or a flow of the configuration
    #[arg(long, visible_alias = "flow", value_name = "NAME")]
    pub stream: Option<String>,
}

/// A source and a table, or else the configured streams.
#[derive(Args)]
pub struct SourceAndTable {
    /// The folder or URL to load from
    #[arg(requires = "table", conflicts_with_all = ["stream", "config"])]
    pub source: Option<String>,
    /// The Delta table to load into
    pub table: Option<String>,
    #[command(flatten)]
    pub overrides: Overrides,
}

/// A stream, by its table or its name.
#[derive(Args)]
pub struct TableOrStream {
    /// The stream's table, unless --stream names it
    pub table: Option<String>,
    #[command(flatten)]
    pub overrides: Overrides,
}

/// What `run` runs, and `doctor` tries.
#[derive(Args)]
pub struct ToRun {
    /// The folder or URL to load from. A lone argument is the TABLE, with the source and the
    /// options of its last run
    pub source: Option<String>,
    /// The Delta table to load into
    #[arg(conflicts_with_all = ["stream", "config"])]
    pub table: Option<String>,
    #[command(flatten)]
    pub overrides: Overrides,
}

#[derive(Args)]
pub struct FilesToReadAgain {
    #[command(flatten)]
    pub target: TableOrStream,
    /// The files, as a glob below the source
    pub glob: Option<String>,
    /// Name the files, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct CommitTimes {
    /// Only files committed since this time, or within this long: 2026-03-01T10:00, 2h
    #[arg(long, value_parser = time_or_age, value_name = "TIME")]
    pub since: Option<Millis>,
    /// Only files committed before this time
    #[arg(long, value_parser = time_or_age, value_name = "TIME")]
    pub until: Option<Millis>,
}

#[derive(Args)]
pub struct FileFilter {
    /// Only files in this state
    #[arg(long)]
    pub state: Option<FileState>,
    /// Only files that match this glob below the source
    #[arg(long, visible_alias = "glob", value_name = "GLOB")]
    pub path: Option<String>,
    #[command(flatten)]
    pub times: CommitTimes,
}

/// A time, given either as an instant or as how long ago it was.
fn time_or_age(text: &str) -> Result<Millis, String> {
    match (settings::instant(text), settings::duration(text)) {
        (Ok(instant), _) => Ok(instant),
        (Err(_), Ok(age)) => Ok(time::ago(age)),
        (Err(not_an_instant), Err(_)) => Err(not_an_instant),
    }
}

/// For a command that takes [`ToRun`]. Clap's own `[SOURCE] [TABLE]` reads as if a lone argument
/// were the source.
fn usage_of_each_form(command: &str) -> String {
    let forms = [
        "SOURCE TABLE     from a source to a table",
        "TABLE            as in the table's last run",
        "[--stream NAME]  as in the configuration",
    ];
    let lines = forms.map(|form| format!("landfall {command} [OPTIONS] {form}"));
    lines.join("\n       ")
}

#[derive(Subcommand)]
pub enum Command {
    /// Load all that is new, and exit
    #[command(
        override_usage = usage_of_each_form("run"),
        after_help = "Examples:\n  landfall run landing orders -o inferColumnTypes=true\n  landfall run orders --dry-run\n  landfall run --watch --metrics 9090"
    )]
    Run {
        #[command(flatten)]
        streams: ToRun,
        /// List what would load, and write nothing
        #[arg(long)]
        dry_run: bool,
        /// Keep going, until interrupted
        #[arg(long)]
        watch: bool,
        /// With --watch, the time between two looks
        #[arg(long, default_value = "5s", value_parser = settings::duration, requires = "watch")]
        interval: Duration,
        /// With --watch, serve /metrics and /health here. A port alone is on 127.0.0.1
        #[arg(long, value_parser = metrics::address, value_name = "ADDRESS", requires = "watch")]
        metrics: Option<SocketAddr>,
    },
    /// Serve as an Azure Functions custom handler
    #[command(after_help = "Example:\n  landfall serve --port 8080")]
    Serve {
        #[arg(long, env = "FUNCTIONS_CUSTOMHANDLER_PORT", default_value_t = 8080)]
        port: u16,
    },
    /// Show some of a table's rows, mostly the newest
    #[command(after_help = "Example:\n  landfall head orders -n 5")]
    Head {
        #[command(flatten)]
        target: TableOrStream,
        /// How many rows
        #[arg(short = 'n', long, default_value_t = 20)]
        rows: usize,
        /// All rows
        #[arg(long, conflicts_with = "rows")]
        all: bool,
    },
    /// List the files that a stream knows, and what became of each
    #[command(after_help = "Example:\n  landfall files orders --state quarantined --since 2h")]
    Files {
        #[command(flatten)]
        target: TableOrStream,
        #[command(flatten)]
        filter: FileFilter,
    },
    /// Show whether streams and flows run and keep up
    #[command(after_help = "Example:\n  landfall status orders --max-age 1h")]
    Status {
        #[command(flatten)]
        target: TableOrStream,
        /// Do not list the source to count the backlog
        #[arg(long)]
        no_listing: bool,
        /// Exit with 1 if no new data has come in for this long, such as 1h
        #[arg(long, value_parser = settings::duration, value_name = "DURATION")]
        max_age: Option<Duration>,
    },
    /// Print a table's schema as DDL
    #[command(after_help = "Example:\n  landfall schema orders --history")]
    Schema {
        #[command(flatten)]
        target: TableOrStream,
        /// Print each change, with its time and the file that caused it
        #[arg(long)]
        history: bool,
    },
    /// Reconcile the source, the checkpoint and the table
    #[command(after_help = "Example:\n  landfall verify orders -o minFileAge=5m")]
    Verify(TableOrStream),
    /// Try quarantined files again
    #[command(after_help = "Example:\n  landfall retry orders '*.csv' -o encoding=latin1")]
    Retry(FilesToReadAgain),
    /// Read loaded or unloaded files again, and replace their rows
    #[command(
        after_help = "Examples:\n  landfall reload orders '2026-03-*' --dry-run\n  landfall reload orders --since 2026-03-01 --until 2026-03-04"
    )]
    Reload {
        #[command(flatten)]
        files: FilesToReadAgain,
        #[command(flatten)]
        times: CommitTimes,
    },
    /// Take files' rows out, and keep the files from loading until a reload
    #[command(after_help = "Example:\n  landfall unload orders 'test-*.json' --dry-run")]
    Unload(FilesToReadAgain),
    /// Say what became of one file, and why
    #[command(after_help = "Example:\n  landfall explain orders 2026/03/mon.json")]
    Explain {
        #[command(flatten)]
        target: TableOrStream,
        /// The file: a path below the source, a local path or a URL
        path: Option<String>,
    },
    /// Change a column's type, or merge, promote or drop columns
    Alter(super::alter::AlterArgs),
    /// Merge small files, checkpoint and clean the log, and vacuum
    #[command(after_help = "Example:\n  landfall compact orders")]
    Compact(TableOrStream),
    /// Build a checkpoint from a table's rows
    #[command(
        after_help = "Example:\n  landfall adopt landing orders --column _metadata.file_path --dry-run"
    )]
    Adopt {
        #[command(flatten)]
        streams: SourceAndTable,
        /// The column that names each row's source file, such as _metadata.file_path
        #[arg(long, default_value = "_source_file")]
        column: String,
        /// How that column spells the source, if otherwise: dbfs:/mnt/landing
        #[arg(long, value_name = "PREFIX")]
        recorded_as: Option<String>,
        /// List what the next run would then load, and write nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Show how a file or a folder would be read, or what a flow would give, and write nothing
    #[command(
        after_help = "Examples:\n  landfall preview landing -o inferColumnTypes=true\n  landfall preview landing/mon.csv --table orders"
    )]
    Preview {
        /// The file or folder, unless --flow names a flow
        #[arg(required_unless_present = "stream")]
        file: Option<String>,
        /// How many rows
        #[arg(short = 'n', long, default_value_t = 10)]
        rows: usize,
        /// Of a folder, how many files to read
        #[arg(long, default_value = "20", value_name = "N")]
        files: NonZeroUsize,
        /// Fit it to this table's schema
        #[arg(long, conflicts_with = "stream")]
        table: Option<String>,
        #[command(flatten)]
        overrides: Overrides,
    },
    /// Compute a flow's table and its rejects again from the whole source
    #[command(after_help = "Example:\n  landfall rebuild --flow sales")]
    Rebuild {
        #[command(flatten)]
        target: TableOrStream,
        /// Go on even if the table has rows that the flow did not write, and discard them
        #[arg(long)]
        force: bool,
    },
    /// Ask about tables in Spark SQL
    #[command(after_help = "Example:\n  landfall sql 'SELECT count(*) FROM orders'")]
    Sql {
        /// It names a configured table by its stream or flow, and any other as delta.`LOCATION`
        query: String,
        /// The file of streams and flows [default: $LANDFALL_CONFIG, or landfall.toml]
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
    },
    /// Check a configuration against real storage
    #[command(
        override_usage = usage_of_each_form("doctor"),
        after_help = "Examples:\n  landfall doctor az://landing/orders az://lake/orders\n  landfall doctor az://lake/orders"
    )]
    Doctor(ToRun),
    /// List the options of streams and flows
    #[command(after_help = "Examples:\n  landfall options csv\n  landfall options maxFileAge")]
    Options {
        /// An option's name, or a word to look for
        word: Option<String>,
    },
    /// Print a script that completes commands and flags in a shell
    #[command(after_help = "Example:\n  landfall completions zsh > ~/.zfunc/_landfall")]
    Completions { shell: Shell },
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    /// The words of each line of a command's help that calls it, up to any pipe or redirection.
    fn examples_of(command: &clap::Command) -> Vec<Vec<String>> {
        let help = command.get_after_help().map(ToString::to_string);
        let mut examples = Vec::new();
        for line in help.unwrap_or_default().lines() {
            let line = line.trim_start_matches("Example:").trim();
            if line.starts_with("landfall ") {
                let words = shlex::split(line).unwrap().into_iter();
                examples.push(words.take_while(|it| it != ">" && it != "|").collect());
            }
        }
        examples
    }

    #[test]
    fn every_command_has_an_example_that_parses() {
        for command in Cli::command().get_subcommands() {
            let name = command.get_name();
            let examples = examples_of(command);
            assert!(
                examples.iter().any(|words| words[1] == name),
                "`{name}` has no example in its `after_help`"
            );
            for words in examples {
                if let Err(error) = Cli::try_parse_from(&words) {
                    panic!("{words:?}: {error}");
                }
            }
        }
    }
}

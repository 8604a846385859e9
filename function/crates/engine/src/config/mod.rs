//! Streams and flows, from a TOML file, the environment and the command line.
//!
//! [`load`] gathers each stream's [`Settings`], which are text. [`StreamConfig::new`] checks them
//! against the [`catalog`] and gives typed [`Options`]. [`Configs::new`] does that for a whole
//! configuration, with its flows.

mod advice;
mod by_key;
pub mod catalog;
mod defaults;
mod flow;
mod graph;
mod layout;
mod load;
mod options;
mod per_folder;
mod reading;
mod resolve;
pub mod settings;
mod shaping;
mod warnings;

use std::fmt;

use landfall_base::error::{Error, Result};
use landfall_storage::Location;
use tracing::{info, warn};

pub use self::by_key::{ByKey, Method, Write};
pub use self::flow::{FlowConfig, OnFailure, Rule};
pub use self::load::{Configuration, load};
pub use self::options::{
    Choosing, CleanSource, Context, Discovery, OnDelete, Options, Overwrites, Process,
    UpkeepOptions,
};
pub use self::per_folder::folder_in_name;
pub use self::resolve::warn_of_spelling;
pub use self::settings::Settings;
pub use self::shaping::divide_at;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Stream,
    Flow,
}

impl Kind {
    /// The command that mends a lost or damaged checkpoint.
    pub(crate) fn remedy(self) -> &'static str {
        match self {
            Self::Stream => "landfall adopt",
            Self::Flow => "landfall rebuild --force",
        }
    }

    fn refuse(self, name: &str, cause: impl fmt::Display) -> Error {
        Error::Usage(format!("{self} `{name}`: {cause}"))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Stream => "stream",
            Self::Flow => "flow",
        })
    }
}

#[derive(Debug, Clone)]
pub struct StreamConfig {
    pub name: String,
    /// For the stream of one folder, the name of the stream that has `tablePerFolder`.
    pub parent: Option<String>,
    /// The source, up to its first glob.
    pub source: Location,
    /// The rest of the source.
    pub glob: Option<String>,
    pub table: Location,
    pub table_location: Option<Location>,
    pub checkpoint: Location,
    pub options: Options,
    /// As given, but with the source and `cleanSource.moveDestination` in full, so that they mean
    /// the same from any folder.
    pub settings: Settings,
    /// The names of the other streams of its configuration whose files it could clean, or whose
    /// notifications it could take, if it ran without knowing of them.
    pub dependants: Vec<String>,
}

impl StreamConfig {
    pub fn new(name: &str, mut settings: Settings, context: &Context) -> Result<Self> {
        let account = context.account.as_deref();
        let location = |text: &str| Location::parse_folder(text, account);
        let options = Options::parse(&settings, context)?;
        let (source, glob) =
            settings.get("source", |text| Location::parse_with_glob(text, account))?;
        let parse_table = match options.table_per_folder {
            true => Location::parse_tables,
            false => Location::parse_table,
        };
        let table = settings.get("table", |text| parse_table(text, account))?;
        let table_location = table_location(&settings, &table, account)?;
        let checkpoint = match settings.optional("checkpoint", location)? {
            Some(checkpoint) => checkpoint,
            None if options.table_per_folder && !table.is_table_name() => table.clone(),
            None => default_checkpoint(&table)?,
        };
        let source_in_full = match &glob {
            Some(glob) => source.file(glob),
            None => source.to_string(),
        };
        settings.set("source", &source_in_full)?;
        if let CleanSource::Move(destination) = &options.clean_source {
            settings.set("cleanSource.moveDestination", &destination.to_string())?;
        }
        if options.table_per_folder {
            per_folder::check_has_no_glob(glob.as_deref())?;
            per_folder::spell_out(&mut settings, account)?;
        }
        Ok(Self {
            name: name.into(),
            parent: None,
            source,
            glob,
            table,
            table_location,
            checkpoint,
            options,
            settings,
            dependants: Vec::new(),
        })
    }

    fn cleans_its_source(&self) -> bool {
        self.options.clean_source != CleanSource::Off
    }

    /// Without the rest of its URL, since another stream may give only the name.
    fn queue_name(&self) -> Option<&str> {
        match &self.options.discovery {
            Discovery::Notifications(Some(queue)) => queue.trim_end_matches('/').rsplit('/').next(),
            _ => None,
        }
    }

    /// Whether it has an option by which it could have `dependants`.
    pub(crate) fn may_have_dependants(&self) -> bool {
        self.cleans_its_source() || self.queue_name().is_some()
    }

    fn dependants_among(&self, streams: &[Self]) -> Vec<String> {
        let mut names = Vec::new();
        for other in streams.iter().filter(|other| other.name != self.name) {
            let cleans_its_files = self.cleans_its_source() && self.source.overlaps(&other.source);
            let shares_a_queue =
                self.queue_name().is_some() && self.queue_name() == other.queue_name();
            if cleans_its_files || shares_a_queue {
                names.push(other.name.clone());
            }
        }
        names
    }

    /// Warns if this run lacks a reading or choosing option that the `last` had, or is the first to
    /// infer types.
    pub fn warn_of_changed_options(&self, last: &Settings) {
        if self.options.rules.infer_types && !last.differs_from_default("inferColumnTypes") {
            warn!(
                event = "schema_warning",
                stream = self.name,
                "`inferColumnTypes` is newly set, and holds only for new columns. To change the \
                 type of one that exists, use `landfall alter TABLE --type 'qty DOUBLE'`"
            );
        }
        let forgotten = warnings::forgotten(last, &self.settings);
        if !forgotten.is_empty() {
            warn!(
                event = "options_forgotten",
                stream = self.name,
                "the last run had `{}`, and this one does not, so it may choose or read files \
                 differently. Options do not carry over: give them each time, put them in \
                 landfall.toml, or go on with `landfall run TABLE`",
                forgotten.join("`, `")
            );
        }
    }

    /// Tells the user of each option that is set and changes nothing.
    pub fn announce_unneeded_options(&self) {
        for warnings::WithoutEffect { name, reason } in warnings::without_effect(self) {
            warn!(
                event = "option_without_effect",
                stream = self.name,
                option = name,
                "`{name}` has no effect: {reason}"
            );
        }
        for catalog::NotNeeded { name, reason } in catalog::NOT_NEEDED {
            if self.settings.text(name).is_some() {
                info!(
                    event = "option_not_needed",
                    stream = self.name,
                    "`{name}` has no effect: {reason}"
                );
            }
        }
    }
}

fn table_location(
    settings: &Settings,
    table: &Location,
    account: Option<&str>,
) -> Result<Option<Location>> {
    settings.optional("tableLocation", |text| {
        let location = Location::parse_table(text, account)?;
        if !table.is_table_name() || location.is_table_name() {
            return Err("it is a folder for a `table` that is a uc:// name".to_owned());
        }
        Ok(location)
    })
}

pub fn default_checkpoint(table: &Location) -> Result<Location> {
    if table.is_table_name() {
        return Err(Error::Usage(format!(
            "{table} needs a `checkpoint`, since nothing may sit beside a table of the catalog. \
             Give a folder in a volume or in storage"
        )));
    }
    table.with_suffix("_checkpoint").ok_or_else(|| {
        Error::Usage(format!(
            "there is no room for a checkpoint beside {table}: set `checkpoint`"
        ))
    })
}

/// Streams and flows that have been checked, each by itself and against each other.
#[derive(Clone)]
pub struct Configs {
    pub streams: Vec<StreamConfig>,
    /// Each comes after the flows that write its source and its lookups.
    pub flows: Vec<FlowConfig>,
}

impl Configs {
    /// An error names the stream or flow that is wrong.
    pub fn new(
        configuration: Configuration,
        process: Process,
        account: Option<&str>,
    ) -> Result<Self> {
        let context = Context {
            process,
            streams: configuration.streams.len(),
            account: account.map(String::from),
        };
        let mut streams = Vec::new();
        for (name, settings) in configuration.streams {
            let config = configuration.defaults.stream(&name, &settings, &context);
            streams.push(config.map_err(|cause| Kind::Stream.refuse(&name, cause))?);
        }
        let tables = flow::NamedTables::new(&streams, &configuration.flows, account)?;
        let mut flows = Vec::new();
        for (name, settings) in configuration.flows {
            let config = FlowConfig::new(&name, configuration.defaults.flow(&settings), &tables);
            flows.push(config.map_err(|cause| Kind::Flow.refuse(&name, cause))?);
        }
        Self::checked(streams, flows)
    }

    pub fn checked(streams: Vec<StreamConfig>, flows: Vec<FlowConfig>) -> Result<Self> {
        let flows = graph::in_order(flows)?;
        layout::check(&streams, &flows)?;
        graph::check_keyed(&streams, &flows)?;
        graph::check_origins(&streams, &flows)?;
        let mut configs = Self { streams, flows };
        configs.find_dependants();
        Ok(configs)
    }

    fn find_dependants(&mut self) {
        for index in 0..self.streams.len() {
            self.streams[index].dependants = self.streams[index].dependants_among(&self.streams);
        }
    }
}

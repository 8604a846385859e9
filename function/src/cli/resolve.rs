//! From a command's arguments to the streams and flows that it is about.

use std::path::Path;

use landfall_base::error::{Error, Result};
use landfall_base::text::shell_word;
use landfall_delta::Table;
use landfall_engine::checkpoint::Checkpoint;
use landfall_engine::config::{
    self, Configs, Configuration, Kind, Process, Settings, StreamConfig,
};
use landfall_storage::{Container, Location};

use super::Session;
use super::args::{Overrides, SourceAndTable, TableOrStream, ToRun};
use super::streams::{Origin, Streams};

impl TableOrStream {
    /// The argument that follows the table. With `--stream` it is the only one, and so has been
    /// taken for the table.
    pub fn own_argument(&mut self, second: Option<String>) -> Option<String> {
        match second {
            None if self.overrides.stream.is_some() => self.table.take(),
            second => second,
        }
    }
}

/// Whether the text before the first `=` looks like a name and the start of its value, as in
/// `-o 'awsSecretKey abc=='`.
fn runs_into_value(name: &str) -> bool {
    let is_known_to = |kind| config::catalog::canonical(name, kind).is_ok();
    name.trim().contains([' ', ':']) && !is_known_to(Kind::Stream) && !is_known_to(Kind::Flow)
}

impl Overrides {
    /// What `-o` and `--checkpoint` set.
    pub fn settings(&self) -> Result<Settings> {
        self.settings_for(Kind::Stream, &[Kind::Stream])
    }

    /// Those of them that this `kind` has. One that no `chosen` kind has is refused.
    fn settings_for(&self, kind: Kind, chosen: &[Kind]) -> Result<Settings> {
        let mut settings = Settings::default();
        for (index, option) in self.options.iter().enumerate() {
            let parts = option.split_once('=');
            let Some((name, value)) = parts.filter(|(name, _)| !runs_into_value(name)) else {
                // The text is not quoted, since it may be a secret that has lost its name.
                return Err(Error::Usage(format!(
                    "each `-o` must be KEY=VALUE, and number {} has no `=` after its key",
                    index + 1
                )));
            };
            let is_known_to = |kind: &Kind| config::catalog::canonical(name, *kind).is_ok();
            if is_known_to(&kind) || !chosen.iter().any(is_known_to) {
                settings.set_for(kind, name, value)?;
            }
        }
        if let Some(checkpoint) = &self.checkpoint {
            settings.set("checkpoint", checkpoint)?;
        }
        Ok(settings)
    }

    /// Whether `--stream` names this stream, or was not given.
    fn allows_stream(&self, name: &str) -> bool {
        let wanted = self.stream.as_ref();
        wanted.is_none_or(|wanted| wanted.eq_ignore_ascii_case(name))
    }
}

impl Session {
    pub fn location(&self, text: &str) -> Result<Location> {
        Location::parse(text, self.storage.account()).map_err(Error::Usage)
    }

    pub fn table_location(&self, text: &str) -> Result<Location> {
        Location::parse_table(text, self.storage.account()).map_err(Error::Usage)
    }

    /// The stream from a source to a table, or else the configured streams.
    pub async fn streams(&self, given: &SourceAndTable) -> Result<Streams> {
        let (Some(source), Some(table)) = (&given.source, &given.table) else {
            return self.streams_by_name(&given.overrides).await;
        };
        self.stream_between(source, table, &given.overrides).await
    }

    /// The same, or with a table alone the streams that load it.
    pub async fn streams_to_run(&self, given: &ToRun) -> Result<Streams> {
        let overrides = &given.overrides;
        match (&given.source, &given.table) {
            (Some(source), Some(table)) => self.stream_between(source, table, overrides).await,
            (Some(table), None) => self.streams_to_go_on(table, overrides).await,
            (None, _) => self.streams_by_name(overrides).await,
        }
    }

    async fn stream_between(
        &self,
        source: &str,
        table: &str,
        overrides: &Overrides,
    ) -> Result<Streams> {
        if self.is_loaded_from(source, table).await {
            return Err(Error::Usage(format!(
                "`{source}` is the table that `{table}` is loaded into. Give the source first, and \
                 then the table"
            )));
        }
        let mut settings = Settings::default();
        settings.set("source", source)?;
        self.open_unconfigured(table, settings, overrides).await
    }

    /// Only a local table is asked, as that costs no request.
    async fn is_loaded_from(&self, table: &str, source: &str) -> bool {
        let (Ok(checkpoint), Ok(source)) = (
            self.checkpoint_of(table, &Overrides::default()),
            self.location(source),
        ) else {
            return false;
        };
        if checkpoint.container.is_some() {
            return false;
        }
        let last_run = self.settings_of_last_run(&checkpoint).await;
        matches!(last_run, Ok(Some(settings)) if self.points_to(&settings, "source", &source))
    }

    /// `run TABLE` or `doctor TABLE`. If it finds no last run, the likeliest mistake is a missing argument.
    async fn streams_to_go_on(&self, table: &str, overrides: &Overrides) -> Result<Streams> {
        if let Some(streams) = self.configured_streams_of(table, overrides).await? {
            return Ok(streams);
        }
        let checkpoint = self.checkpoint_of(table, overrides)?;
        let Some(settings) = self.settings_of_last_run(&checkpoint).await? else {
            check_is_no_name(table, overrides).map_err(Error::Usage)?;
            return Err(Error::Usage(format!(
                "`{table}` is taken for the table, and has no last run to go on from: there is no \
                 checkpoint at {checkpoint}. Give --checkpoint if it is elsewhere. A first run needs \
                 SOURCE and TABLE, and so does each run with `tablePerFolder`"
            )));
        };
        check_destination_is_known(&settings, overrides)?;
        self.check_has_no_dependants(table, &checkpoint).await?;
        self.open_unconfigured(table, settings, overrides).await
    }

    /// Only a configuration tells a stream which files and notifications others still need.
    async fn check_has_no_dependants(&self, table: &str, checkpoint: &Location) -> Result<()> {
        let dependants = self.stored(checkpoint).await?.last_dependants().await?;
        if dependants.is_empty() {
            return Ok(());
        }
        Err(Error::Usage(format!(
            "the stream of `{table}` last ran beside `{}`, whose files it cleans or whose queue it \
             shares. Alone it could take what they have yet to load: give their configuration with \
             --config. If they are gone, give SOURCE and TABLE, with the options",
            dependants.join("`, `")
        )))
    }

    /// The streams of a table, or else the configured streams.
    pub async fn streams_of(&self, target: &TableOrStream) -> Result<Streams> {
        let streams = match &target.table {
            Some(table) => self.streams_by_table(table, &target.overrides).await?,
            None => self.streams_by_name(&target.overrides).await?,
        };
        streams.if_all_listed()
    }

    /// Whether there is neither a configuration nor a checkpoint to tell how a table was loaded.
    pub async fn is_bare_table(&self, target: &TableOrStream) -> Result<bool> {
        let overrides = &target.overrides;
        let Some(table) = &target.table else {
            return Ok(false);
        };
        if overrides.stream.is_some()
            || overrides.settings()?.given("checkpoint").is_some()
            || !config::load(overrides.config.as_deref())?.is_empty()
        {
            return Ok(false);
        }
        let Ok(checkpoint) = config::default_checkpoint(&self.table_location(table)?) else {
            return Ok(true);
        };
        Ok(self.settings_of_last_run(&checkpoint).await?.is_none())
    }

    /// For commands that need no checkpoint.
    pub async fn table(&self, target: &TableOrStream) -> Result<Table> {
        if let Some(table) = &target.table {
            check_is_no_name(table, &target.overrides).map_err(Error::Stop)?;
            config::warn_of_spelling(table, &self.storage);
            return Table::new(&self.storage.place(&self.table_location(table)?)?);
        }
        let streams = self.streams_by_name(&target.overrides).await?;
        if streams.flows.is_empty() {
            return Ok(streams.only()?.table.clone());
        }
        if streams.chosen.is_empty() {
            return Ok(streams.only_flow()?.table.clone());
        }
        Err(Error::Usage(
            "choose one stream or flow with --stream or --flow".into(),
        ))
    }

    /// The configured stream that `--stream` names, or else all of them.
    async fn streams_by_name(&self, overrides: &Overrides) -> Result<Streams> {
        let configuration = config::load(overrides.config.as_deref())?;
        if configuration.is_empty() {
            return Err(Error::Usage(
                "no stream is configured. Give its locations as arguments, or a file with --config (see --help)".into(),
            ));
        }
        let names: Vec<String> = configuration.all().map(|(name, _)| name.clone()).collect();
        let mut chosen = names.clone();
        chosen.retain(|name| overrides.allows_stream(name));
        if let Some(name) = &overrides.stream
            && chosen.is_empty()
        {
            if configuration.parent_of(name).is_none() {
                return Err(Error::Usage(format!(
                    "there is no stream or flow `{name}`. The names are {}",
                    names.join(", ")
                )));
            }
            chosen.push(name.clone());
        }
        self.open_configured(configuration, &chosen, overrides)
            .await
    }

    /// The configured streams that load a table, or else the stream that its checkpoint describes.
    async fn streams_by_table(&self, table: &str, overrides: &Overrides) -> Result<Streams> {
        if let Some(streams) = self.configured_streams_of(table, overrides).await? {
            return Ok(streams);
        }
        let checkpoint = self.checkpoint_of(table, overrides)?;
        let Some(settings) = self.settings_of_last_run(&checkpoint).await? else {
            check_is_no_name(table, overrides).map_err(Error::Stop)?;
            // If the table is not there either, that is the mistake to report.
            let table = Table::new(&self.storage.place(&self.table_location(table)?)?)?;
            table.open_existing().await?;
            return Err(Error::Stop(format!(
                "there is no checkpoint at {checkpoint}. Give its location with --checkpoint or, if it is lost, rebuild it with `landfall adopt`"
            )));
        };
        self.open_unconfigured(table, settings, overrides).await
    }

    fn given_checkpoint(&self, overrides: &Overrides) -> Result<Option<Location>> {
        let given = overrides.settings_for(Kind::Stream, &[Kind::Stream, Kind::Flow])?;
        let checkpoint = given.text("checkpoint");
        checkpoint.map(|text| self.location(text)).transpose()
    }

    pub fn checkpoint_of(&self, table: &str, overrides: &Overrides) -> Result<Location> {
        match self.given_checkpoint(overrides)? {
            Some(checkpoint) => Ok(checkpoint),
            None => config::default_checkpoint(&self.table_location(table)?),
        }
    }

    /// None if no configured stream or flow writes this table.
    async fn configured_streams_of(
        &self,
        table: &str,
        overrides: &Overrides,
    ) -> Result<Option<Streams>> {
        let location = self.table_location(table)?;
        let checkpoint = self.given_checkpoint(overrides)?;
        let configuration = config::load(overrides.config.as_deref())?;

        let mut chosen = Vec::new();
        for (name, settings) in configuration.all() {
            let has_table = self.points_to(settings, "table", &location);
            let has_checkpoint = checkpoint
                .as_ref()
                .is_none_or(|checkpoint| self.points_to(settings, "checkpoint", checkpoint));
            if has_table && has_checkpoint && overrides.allows_stream(name) {
                chosen.push(name.clone());
            }
        }
        if chosen.is_empty() && checkpoint.is_none() && overrides.stream.is_none() {
            chosen.extend(self.folder_stream_of(&location, &configuration));
        }
        if !chosen.is_empty() {
            let streams = self.open_configured(configuration, &chosen, overrides);
            return streams.await.map(Some);
        }
        if let Some(name) = &overrides.stream {
            return Err(Error::Usage(format!(
                "no stream `{name}` loads {location}. Give a table or --stream, not both"
            )));
        }
        Ok(None)
    }

    /// The name of the folder's stream that would load this table, if one would.
    fn folder_stream_of(&self, table: &Location, configuration: &Configuration) -> Option<String> {
        for (parent, settings) in &configuration.streams {
            let name = format!("{parent}.{}", table.name());
            let tables = settings.given("table").unwrap_or_default();
            let tables = Location::parse_tables(tables, self.storage.account());
            if configuration.parent_of(&name).is_some()
                && tables.is_ok_and(|tables| tables.child(table.name()) == *table)
            {
                return Some(name);
            }
        }
        None
    }

    /// Whether an option is set to this location, however it is spelt.
    fn points_to(&self, settings: &Settings, option: &str, wanted: &Location) -> bool {
        let Some(text) = settings.text(option) else {
            return false;
        };
        self.location(text).is_ok_and(|found| found == *wanted)
    }

    async fn stored(&self, checkpoint: &Location) -> Result<Checkpoint> {
        let folder = self.storage.resolve(checkpoint).await?;
        Checkpoint::new(&self.storage.place(&folder)?, Kind::Stream)
    }

    /// None if there is no checkpoint.
    pub async fn settings_of_last_run(&self, checkpoint: &Location) -> Result<Option<Settings>> {
        let Some(mut settings) = self.stored(checkpoint).await?.last_settings().await? else {
            return Ok(None);
        };
        settings.set("checkpoint", &checkpoint.to_string())?;
        Ok(Some(settings))
    }

    /// Opens all streams of a configuration. The overrides apply to the chosen ones only.
    async fn open_configured(
        &self,
        mut configuration: Configuration,
        chosen_names: &[String],
        overrides: &Overrides,
    ) -> Result<Streams> {
        // A folder's stream takes the overrides through the one that it stems from.
        let mut overridden = chosen_names.to_vec();
        overridden.extend(
            chosen_names
                .iter()
                .filter_map(|it| configuration.parent_of(it)),
        );
        let mut kinds = vec![Kind::Stream, Kind::Flow];
        kinds.retain(|kind| {
            configuration
                .of_kind(*kind)
                .keys()
                .any(|name| overridden.contains(name))
        });
        for kind in &kinds {
            let given = overrides.settings_for(*kind, &kinds)?;
            for (name, settings) in configuration.of_kind(*kind) {
                if overridden.contains(name) {
                    settings.overlay(&given);
                }
            }
        }
        let configs = Configs::new(configuration, Process::Command, self.storage.account())?;
        Streams::open(configs, &self.storage, chosen_names, Origin::Configuration).await
    }

    /// Opens one stream or flow that is in no configuration. It is named after its table.
    async fn open_unconfigured(
        &self,
        table: &str,
        mut settings: Settings,
        overrides: &Overrides,
    ) -> Result<Streams> {
        let name =
            match Location::parse_tables(table, self.storage.account()).map(|it| it.container) {
                Ok(Some(Container::Table(all))) => all.schema,
                _ => self.location(table)?.name().to_owned(),
            };
        settings.set("table", table)?;
        if settings.kind() == Kind::Flow {
            let mut configuration = Configuration::default();
            configuration.flows.insert(name.clone(), settings);
            return self
                .open_configured(configuration, &[name], overrides)
                .await;
        }
        settings.overlay(&overrides.settings()?);
        let context = config::Context {
            process: Process::Command,
            streams: 1,
            account: self.storage.account().map(String::from),
        };
        let config = StreamConfig::new(&name, settings, &context)?;
        let configs = Configs::checked(vec![config], Vec::new())?;
        Streams::open(configs, &self.storage, &[name], Origin::Arguments).await
    }
}

/// Refuses a table that is not there, and is spelt as a configured stream or flow is called.
fn check_is_no_name(table: &str, overrides: &Overrides) -> Result<(), String> {
    if table.contains('/') || Path::new(table).exists() {
        return Ok(());
    }
    let configuration = config::load(overrides.config.as_deref()).unwrap_or_default();
    let kind = if configuration.streams.contains_key(table) {
        "stream"
    } else if configuration.flows.contains_key(table) {
        "flow"
    } else {
        return Ok(());
    };
    Err(format!(
        "there is no Delta table at `{table}`. For the {kind} of that name, give `--{kind} {}`",
        shell_word(table)
    ))
}

/// The first release kept a relative destination as it was given, and not the folder that it ran in.
fn check_destination_is_known(last_run: &Settings, overrides: &Overrides) -> Result<()> {
    const OPTION: &str = "cleanSource.moveDestination";
    let is_relative = |text: &&str| !text.contains(":/") && Path::new(text).is_relative();
    match last_run.given(OPTION).filter(is_relative) {
        Some(folder) if overrides.settings()?.given(OPTION).is_none() => {
            Err(Error::Usage(format!(
                "the last run had `{OPTION}={folder}`, and it is not known which folder that was. \
                 Give the option again with -o"
            )))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_without_a_value_is_named_by_its_place_and_not_quoted() {
        for secret in ["hunter2", "awsSecretKey hunter2==", "awsSecretKey:hunter2="] {
            let overrides = Overrides {
                options: vec!["header =true".into(), secret.into()],
                ..Overrides::default()
            };
            assert_eq!(
                overrides.settings().unwrap_err().to_string(),
                "each `-o` must be KEY=VALUE, and number 2 has no `=` after its key"
            );
        }
    }
}

//! `tablePerFolder`: the configuration of each folder's stream, from that of the whole source.

use landfall_base::error::{Error, Result};
use landfall_storage::Location;

use super::options::usage;
use super::{CleanSource, Settings, StreamConfig, default_checkpoint};

/// The options whose location gets the folder's name added.
const LOCATIONS: [&str; 4] = [
    "source",
    "checkpoint",
    "tableLocation",
    "cleanSource.moveDestination",
];

/// The folder, if `name` is that of a folder's stream: `PARENT.FOLDER`.
pub fn folder_in_name<'a>(parent: &str, name: &'a str) -> Option<&'a str> {
    let (start, rest) = name.split_at_checked(parent.len())?;
    let folder = rest.strip_prefix('.')?;
    let is_one_name = !folder.is_empty() && !folder.contains('/') && !folder.starts_with('.');
    (start.eq_ignore_ascii_case(parent) && is_one_name).then_some(folder)
}

pub(super) fn check_has_no_glob(glob: Option<&str>) -> Result<()> {
    match glob {
        Some(_) => usage(
            "with `tablePerFolder`, `source` cannot hold a glob. Choose files with `pathGlobFilter`",
        ),
        None => Ok(()),
    }
}

/// Spells the locations in full, so that a folder's name can be added to each as it is.
pub(super) fn spell_out(settings: &mut Settings, account: Option<&str>) -> Result<()> {
    for option in LOCATIONS {
        if let Some(location) = settings.optional(option, |text| Location::parse(text, account))? {
            settings.set(option, &location.to_string())?;
        }
    }
    Ok(())
}

impl StreamConfig {
    /// Whether it has `tablePerFolder`, and each checkpoint lies beside its table.
    pub(super) fn has_checkpoints_among_tables(&self) -> bool {
        self.options.table_per_folder && self.checkpoint == self.table
    }

    /// The stream of one of the `folders` in this one's source.
    pub fn of_folder(&self, folder: &str, folders: usize) -> Result<Self> {
        let mut config = self.clone();
        config.name = format!("{}.{folder}", self.name);
        config.parent = Some(self.name.clone());
        config.source = self.source.child(folder);
        config.table = self.table.child(folder);
        config.table_location = self.table_location.as_ref().map(|it| it.child(folder));
        config.checkpoint = self.checkpoint_of(folder)?;
        if self.queue_name().is_some() {
            // That queue feeds its other folders too.
            config.dependants.push(self.name.clone());
        }

        let options = &mut config.options;
        options.table_per_folder = false;
        if let CleanSource::Move(destination) = &mut options.clean_source {
            *destination = destination.child(folder);
        }
        if self.settings.given("maxStateBytes").is_none() {
            options.max_state_bytes /= folders.max(1) as u64;
        }

        let settings = &mut config.settings;
        settings.remove("tablePerFolder");
        settings.set("table", &config.table.to_string())?;
        for option in LOCATIONS {
            if let Some(above) = self.settings.given(option) {
                settings.set(option, &format!("{}/{folder}", above.trim_end_matches('/')))?;
            }
        }
        if self.has_checkpoints_among_tables() {
            settings.remove("checkpoint");
        }
        Ok(config)
    }

    fn checkpoint_of(&self, folder: &str) -> Result<Location> {
        if !self.has_checkpoints_among_tables() {
            return Ok(self.checkpoint.child(folder));
        }
        if folder.to_lowercase().ends_with("_checkpoint") {
            return Err(Error::Usage(format!(
                "its table would be where another folder's checkpoint belongs. Rename the folder, or \
                 move the checkpoints out of {} and set `checkpoint`",
                self.table
            )));
        }
        default_checkpoint(&self.table.child(folder))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Context;

    fn of_folder(folder: &str, options: &[(&str, &str)]) -> StreamConfig {
        let mut settings = Settings::default();
        for (name, value) in [("source", "/in/"), ("tablePerFolder", "true")]
            .iter()
            .chain(options)
        {
            settings.set(name, value).unwrap();
        }
        let whole = StreamConfig::new("db", settings, &Context::default()).unwrap();
        whole.of_folder(folder, 1).unwrap()
    }

    #[test]
    fn a_folders_settings_describe_the_same_stream_without_their_configuration() {
        let in_folders = [
            ("table", "s3://lake"),
            ("cleanSource", "MOVE"),
            ("cleanSource.moveDestination", "file:///old%20files"),
        ];
        let in_catalog = [
            ("table", "uc://main.raw"),
            ("checkpoint", "s3://state/db"),
            ("tableLocation", "s3://lake/db"),
        ];
        let expected = [
            (
                "s3://lake/dbo.Order 5%",
                "s3://lake/dbo.Order 5%_checkpoint",
            ),
            ("uc://main.raw.dbo_order_5%", "s3://state/db/dbo.Order 5%"),
        ];
        for (options, (table, checkpoint)) in [in_folders, in_catalog].iter().zip(expected) {
            let config = of_folder("dbo.Order 5%", options);
            assert_eq!(config.name, "db.dbo.Order 5%");
            let alone =
                StreamConfig::new("", config.settings.clone(), &Context::default()).unwrap();
            for stream in [&config, &alone] {
                assert_eq!(stream.source.to_string(), "/in/dbo.Order 5%");
                assert_eq!(stream.table.to_string(), table);
                assert_eq!(stream.checkpoint.to_string(), checkpoint);
            }
            assert_eq!(alone.table_location, config.table_location);
            assert_eq!(alone.options.clean_source, config.options.clean_source);
        }
    }

    #[test]
    fn only_one_visible_folder_can_follow_a_streams_name() {
        assert_eq!(folder_in_name("db", "DB.dbo.Orders"), Some("dbo.Orders"));
        for name in ["db", "db.", "dbx.a", "db.a/b", "db..."] {
            assert_eq!(folder_in_name("db", name), None, "{name}");
        }
    }
}

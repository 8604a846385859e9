//! Asking the catalog what a configuration's volumes and tables stand for.

use landfall_base::error::{Error, Result};
use landfall_storage::{Location, Storage};
use tracing::warn;

use super::{CleanSource, Configs, Settings, layout};

/// The options that may name something in the catalog.
const LOCATIONS: [&str; 6] = [
    "source",
    "from",
    "table",
    "rejectsTable",
    "checkpoint",
    "cleanSource.moveDestination",
];

impl Configs {
    /// Puts the storage behind each volume in its place, and checks the folders again. The settings
    /// keep the volume's name, which a later command needs for its credentials. It makes no request
    /// for a configuration that names nothing in the catalog.
    pub async fn resolve(mut self, storage: &Storage) -> Result<Self> {
        for stream in &mut self.streams {
            warn_of_spellings(&stream.settings, storage);
            stream.source = storage.resolve(&stream.source).await?;
            stream.checkpoint = storage.resolve(&stream.checkpoint).await?;
            if let CleanSource::Move(destination) = &mut stream.options.clean_source {
                *destination = storage.resolve(destination).await?;
            }
        }
        for flow in &mut self.flows {
            warn_of_spellings(&flow.settings, storage);
            flow.checkpoint = storage.resolve(&flow.checkpoint).await?;
        }
        if self.uses_the_catalog(storage) {
            self.clone().check_in_storage(storage).await?;
            self.find_dependants();
        }
        Ok(self)
    }

    /// If not, the layout is as it was when the configuration was checked.
    fn uses_the_catalog(&self, storage: &Storage) -> bool {
        let mut locations = Vec::new();
        for stream in &self.streams {
            locations.extend([&stream.source, &stream.table, &stream.checkpoint]);
            if let CleanSource::Move(destination) = &stream.options.clean_source {
                locations.push(destination);
            }
        }
        for flow in &self.flows {
            locations.extend([
                &flow.source,
                &flow.table,
                &flow.rejects_table,
                &flow.checkpoint,
            ]);
            locations.extend(flow.lookups.values());
        }
        locations
            .into_iter()
            .any(|location| storage.is_in_catalog(location))
    }

    /// Checks the layout with each named table at its folder.
    async fn check_in_storage(mut self, storage: &Storage) -> Result<()> {
        let mut tables: Vec<(&mut Location, Option<Location>)> = Vec::new();
        for stream in &mut self.streams {
            // A schema has no folder.
            if stream.options.table_per_folder && stream.table.is_table_name() {
                stream.table = stream
                    .table_location
                    .clone()
                    .unwrap_or(stream.table.clone());
                continue;
            }
            tables.push((&mut stream.table, stream.table_location.clone()));
        }
        for flow in &mut self.flows {
            let rejects_location = flow.rejects_location();
            tables.push((&mut flow.table, flow.table_location.clone()));
            tables.push((&mut flow.rejects_table, rejects_location));
            tables.push((&mut flow.source, None));
            tables.extend(flow.lookups.values_mut().map(|table| (table, None)));
        }

        let mut spellings: Vec<(Location, Location)> = Vec::new();
        for (table, planned) in tables {
            let Some(folder) = folder_of(table, storage).await?.or(planned) else {
                continue;
            };
            let is_alias = |(name, at): &&(Location, Location)| *at == folder && name != table;
            if let Some((other, _)) = spellings.iter().find(is_alias) {
                return Err(Error::Usage(format!(
                    "{table} and {other} are one table. Name it in one way throughout"
                )));
            }
            spellings.push((table.clone(), folder.clone()));
            *table = folder;
        }
        layout::check(&self.streams, &self.flows)
    }
}

/// None for a name that stands for nothing yet. One that the catalog refuses stops only the stream or
/// flow that uses it, which then says why.
async fn folder_of(table: &Location, storage: &Storage) -> Result<Option<Location>> {
    if !table.is_table_name() {
        return Ok(Some(table.clone()));
    }
    let place = storage.place(table)?;
    let Some(named) = place.catalog_table() else {
        return Ok(None);
    };
    match named.folder().await {
        Err(Error::Stop(_)) => Ok(None),
        outcome => outcome,
    }
}

fn warn_of_spellings(settings: &Settings, storage: &Storage) {
    for text in LOCATIONS.into_iter().filter_map(|it| settings.given(it)) {
        warn_of_spelling(text, storage);
    }
}

/// Says so if `text` is a local path that Databricks would take for a table or a volume.
pub fn warn_of_spelling(text: &str, storage: &Storage) {
    if let Some(meant) = storage.probably_meant(text) {
        warn!(
            event = "local_path_meant",
            "`{text}` is a local path, and does not exist. For Unity Catalog, write {meant}"
        );
    }
}

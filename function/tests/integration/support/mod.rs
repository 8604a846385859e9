//! Streams over a store in memory: `in/` is the source, `table/` the table and `table_checkpoint/` the checkpoint.

pub mod alter;
pub mod lake;
pub mod model;
pub mod queue;
pub mod store;

use std::sync::Arc;

use landfall_engine::config::{
    Configs, Configuration, Context, Kind, Process, Settings, StreamConfig,
};
use landfall_engine::flow::Flows;
use landfall_engine::stream::{Stream, Tuning};
use landfall_storage::SystemClock;
use landfall_storage::{Storage, Store};

pub fn settings(options: &[(&str, &str)]) -> Settings {
    let mut settings = Settings::default();
    for (name, value) in [
        ("source", "az://lake/in"),
        ("table", "az://lake/table"),
        ("inferColumnTypes", "true"),
    ]
    .iter()
    .chain(options)
    {
        settings.set(name, value).unwrap();
    }
    settings
}

pub fn stream(store: Store, options: &[(&str, &str)], tuning: Tuning) -> Arc<Stream> {
    stream_in(
        Storage::over(store, Arc::new(SystemClock)),
        "test",
        options,
        tuning,
    )
}

pub fn stream_in(
    storage: Storage,
    name: &str,
    options: &[(&str, &str)],
    tuning: Tuning,
) -> Arc<Stream> {
    let context = Context {
        account: Some("acme".into()),
        ..Context::default()
    };
    let config = StreamConfig::new(name, settings(options), &context).unwrap();
    Stream::new(config, &Arc::new(storage), tuning).unwrap()
}

/// Each flow is given with its name and its options.
pub fn flows_in(
    storage: &Storage,
    flows: &[(&str, &[(&str, &str)])],
    streams: &[Arc<Stream>],
    tuning: &Tuning,
) -> Flows {
    let mut configuration = Configuration::default();
    for (name, options) in flows {
        let mut settings = Settings::default();
        for (option, value) in *options {
            settings.set_for(Kind::Flow, option, value).unwrap();
        }
        configuration.flows.insert(name.to_string(), settings);
    }
    let configs = Configs::new(configuration, Process::App, Some("acme")).unwrap();
    Flows::new(configs.flows, streams, storage, tuning, Process::App).unwrap()
}

/// The range that a variable gives, such as `0..2000`.
pub fn seeds(variable: &str, default: std::ops::Range<u64>) -> std::ops::Range<u64> {
    let Ok(range) = std::env::var(variable) else {
        return default;
    };
    let (first, last) = range.split_once("..").expect("a range such as 0..2000");
    first.parse().unwrap()..last.parse().unwrap()
}

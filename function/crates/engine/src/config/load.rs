//! Gathering the settings of streams and flows from the TOML file and the environment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use encoding_rs_rw::DecodingReader;
use landfall_base::error::{Error, Result};
use serde::Deserialize;

use super::defaults::Defaults;
use super::{Kind, Settings, folder_in_name};

/// Each stream's and each flow's settings, by its name.
#[derive(Debug, Default)]
pub struct Configuration {
    pub streams: BTreeMap<String, Settings>,
    pub flows: BTreeMap<String, Settings>,
    pub(super) defaults: Defaults,
}

impl Configuration {
    pub fn is_empty(&self) -> bool {
        self.streams.is_empty() && self.flows.is_empty()
    }

    /// The streams and then the flows.
    pub fn all(&self) -> impl Iterator<Item = (&String, &Settings)> {
        self.streams.iter().chain(&self.flows)
    }

    /// If `name` is that of a folder's stream, the stream with `tablePerFolder` that it stems from.
    pub fn parent_of(&self, name: &str) -> Option<String> {
        let mut streams = self.streams.iter();
        let (parent, _) = streams.find(|(parent, own)| {
            let has_folders = self
                .defaults
                .under(own)
                .differs_from_default("tablePerFolder");
            has_folders && folder_in_name(parent, name).is_some()
        })?;
        Some(parent.clone())
    }

    pub fn of_kind(&mut self, kind: Kind) -> &mut BTreeMap<String, Settings> {
        match kind {
            Kind::Stream => &mut self.streams,
            Kind::Flow => &mut self.flows,
        }
    }
}

/// The file's settings, overlaid with `LANDFALL_STREAMS__name__option`, `LANDFALL_FLOWS__name__option`
/// and `LANDFALL_DEFAULTS__option`.
pub fn load(file: Option<&Path>) -> Result<Configuration> {
    let mut configuration = Configuration::default();
    if let Some(path) = file.map(PathBuf::from).or_else(default_file) {
        configuration = read_text(&path)
            .and_then(|text| parse(&text))
            .map_err(|cause| Error::Usage(format!("{}: {cause}", path.display())))?;
        anchor_query_files(&mut configuration, path.parent().unwrap_or(&path))?;
    }
    overlay_variables(&mut configuration, &landfall_storage::environment())?;
    Ok(configuration)
}

/// A query's file is kept with the configuration, wherever the command is run.
fn anchor_query_files(configuration: &mut Configuration, folder: &Path) -> Result<()> {
    let flows = configuration.flows.values_mut();
    for settings in flows.chain([&mut configuration.defaults.of_flows]) {
        if let Some(file) = settings.given("queryFile") {
            let path = folder.join(file);
            settings.set_for(Kind::Flow, "queryFile", &path.to_string_lossy())?;
        }
    }
    Ok(())
}

fn default_file() -> Option<PathBuf> {
    if let Some(path) = std::env::var_os("LANDFALL_CONFIG") {
        return Some(path.into());
    }
    Some(PathBuf::from("landfall.toml")).filter(|path| path.exists())
}

/// The file is UTF-8, unless it starts with the byte-order mark of another encoding.
pub(super) fn read_text(path: &Path) -> Result<String, String> {
    let bytes = std::fs::read(path).map_err(|cause| cause.to_string())?;
    let decoded = DecodingReader::new(bytes.as_slice(), encoding_rs::UTF_8.new_decoder());
    std::io::read_to_string(decoded).map_err(|_| "the file must be saved as UTF-8".into())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    defaults: toml::Table,
    #[serde(default)]
    streams: BTreeMap<String, toml::Table>,
    #[serde(default)]
    flows: BTreeMap<String, toml::Table>,
}

fn parse(text: &str) -> Result<Configuration, String> {
    let file: File = toml::from_str(text).map_err(|error| describe(&error, text))?;
    let mut configuration = Configuration::default();
    for (option, value) in flatten("", file.defaults) {
        let set = configuration.defaults.set(&option, &value);
        set.map_err(|cause| format!("[defaults]: {cause}"))?;
    }
    for (kind, tables) in [(Kind::Stream, file.streams), (Kind::Flow, file.flows)] {
        for (name, table) in tables {
            let mut settings = Settings::default();
            for (option, value) in flatten("", table) {
                let set = settings.set_for(kind, &option, &value);
                set.map_err(|cause| format!("{kind} `{name}`: {cause}"))?;
            }
            configuration.of_kind(kind).insert(name, settings);
        }
    }
    Ok(configuration)
}

/// The parser's own message quotes the line, which may hold a secret. This gives its number.
fn describe(error: &toml::de::Error, text: &str) -> String {
    let offset = error.span().map_or(0, |span| span.start);
    let before = text.get(..offset).unwrap_or_default();
    let line = before.matches('\n').count() + 1;
    let message = format!("line {line}: {}", error.message());
    let line = text.lines().nth(line - 1).unwrap_or_default();
    if let Some(trace) = trace_of_pasting(line) {
        return format!("{message}. The line has {trace}");
    }
    match key_that_is_also_a_prefix(line, text) {
        Some(key) => format!(
            "{message}. TOML cannot have both `{key}` and a name that starts with `{key}.`: put the \
             longer name in quotes"
        ),
        None => message,
    }
}

/// The shorter of two keys such as `cleanSource` and `cleanSource.retentionDuration`, if `line` has
/// one of them and `text` the other.
fn key_that_is_also_a_prefix<'a>(line: &'a str, text: &'a str) -> Option<&'a str> {
    let key_of = |line: &'a str| Some(line.split_once('=')?.0.trim());
    let own = key_of(line)?;
    for other in text.lines().filter_map(key_of) {
        let (short, long) = (own.min(other), own.max(other));
        let rest = long.strip_prefix(short);
        if rest.is_some_and(|rest| rest.starts_with('.')) {
            return Some(short);
        }
    }
    None
}

/// What a line picks up in a web page or a word processor, and is easy to overlook.
fn trace_of_pasting(line: &str) -> Option<&'static str> {
    if line.trim_start().starts_with("```") {
        Some("a Markdown fence: remove it")
    } else if line.contains(['\u{201C}', '\u{201D}', '\u{2018}', '\u{2019}']) {
        Some("a curly quote: use a straight one")
    } else if line.contains(|c: char| !c.is_ascii() && (c.is_whitespace() || c == '\u{200B}')) {
        Some("a no-break or other special space: use a plain one")
    } else {
        None
    }
}

/// Each option's name and text. TOML reads `cloudFiles.format = "json"` as a table within a table.
fn flatten(prefix: &str, table: toml::Table) -> Vec<(String, String)> {
    let mut options = Vec::new();
    for (key, value) in table {
        let name = format!("{prefix}{key}");
        match value {
            toml::Value::Table(inner) => options.extend(flatten(&format!("{name}."), inner)),
            toml::Value::Array(items) => {
                let items: Vec<String> = items.iter().map(unquoted).collect();
                options.push((name, items.join(",")));
            }
            toml::Value::Datetime(time) => options.push((name, time.to_string())),
            other => options.push((name, unquoted(&other))),
        }
    }
    options
}

fn unquoted(value: &toml::Value) -> String {
    match value {
        toml::Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn overlay_variables(
    configuration: &mut Configuration,
    environment: &BTreeMap<String, String>,
) -> Result<()> {
    for (variable, value) in environment {
        if let Some(option) = variable.strip_prefix("LANDFALL_DEFAULTS__") {
            let set = configuration
                .defaults
                .set(&option.replace("__", "."), value);
            set.map_err(|cause| Error::Usage(format!("{variable}: {cause}")))?;
        }
    }
    for (kind, prefix) in [
        (Kind::Stream, "LANDFALL_STREAMS__"),
        (Kind::Flow, "LANDFALL_FLOWS__"),
    ] {
        for (variable, value) in environment {
            let Some(rest) = variable.strip_prefix(prefix) else {
                continue;
            };
            let Some((name, option)) = rest.split_once("__") else {
                return Err(Error::Usage(format!(
                    "{variable} must be {prefix}<{kind}>__<option>"
                )));
            };
            let mut given = Settings::default();
            given.set_for(kind, &option.replace("__", "."), value)?;

            // Variables are often written in capitals.
            let all = configuration.of_kind(kind);
            let known = all.keys().find(|known| known.eq_ignore_ascii_case(name));
            let name = known.cloned().unwrap_or_else(|| name.into());
            all.entry(name).or_default().overlay(&given);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dotted_keys_numbers_and_lists_become_the_text_that_a_command_line_would_give() {
        let text = r#"
            [streams.orders]
            cloudFiles.maxFilesPerTrigger = 5
            partitionBy = ["day", "region"]
        "#;
        let orders = &parse(text).unwrap().streams["orders"];
        assert_eq!(orders.text("maxFilesPerTrigger"), Some("5"));
        assert_eq!(orders.text("partitionBy"), Some("day,region"));
    }

    #[test]
    fn a_variable_overrides_the_file_in_any_letter_case() {
        let mut loaded = parse("[streams.orders]\nformat = 'csv'").unwrap();
        let variable = ("LANDFALL_STREAMS__ORDERS__FORMAT".into(), "json".into());
        overlay_variables(&mut loaded, &BTreeMap::from([variable])).unwrap();
        let streams = loaded.streams;
        assert_eq!(streams.len(), 1);
        assert_eq!(streams["orders"].text("format"), Some("json"));
    }

    #[test]
    fn only_the_first_part_of_a_rule_is_matched_loosely() {
        let mut loaded = parse("[flows.clean]\nEXPECT.not_null = 'a'\nexpect.Other = 'b'").unwrap();
        let variables = [
            ("LANDFALL_FLOWS__CLEAN__EXPECT__NOT_NULL".into(), "c".into()),
            (
                "LANDFALL_FLOWS__clean__expect_or_reject__a__b".into(),
                "d".into(),
            ),
        ];
        overlay_variables(&mut loaded, &BTreeMap::from(variables)).unwrap();
        let clean = &loaded.flows["clean"];
        assert_eq!(clean.family("expect"), [("Other", "b"), ("not_null", "c")]);
        assert_eq!(clean.family("expectOrReject"), [("a.b", "d")]);
    }

    #[test]
    fn an_error_says_how_to_set_an_option_beside_one_that_refines_it() {
        let (short, long) = ("cleanSource = 'DELETE'", "cleanSource.retentionDuration");
        for lines in [
            format!("{short}\n{long} = '1 day'"),
            format!("{long} = '1 day'\n{short}"),
        ] {
            let text = format!("[streams.orders]\n{lines}");
            let message = parse(&text).unwrap_err();
            assert!(message.contains("both `cleanSource` and"), "{message}");
            assert!(parse(&text.replace(long, &format!("'{long}'"))).is_ok());
        }
    }

    #[test]
    fn an_error_names_what_pasting_did_to_the_line_and_does_not_quote_it() {
        for (line, cause) in [
            ("source\u{A0}= 'secret'", "no-break"),
            ("source = \u{201C}secret\u{201D}", "curly quote"),
            ("```toml", "Markdown fence"),
        ] {
            let message = parse(&format!("[streams.orders]\n{line}")).unwrap_err();
            assert!(message.starts_with("line 2: "), "{message}");
            assert!(
                message.contains(cause) && !message.contains("secret"),
                "{message}"
            );
        }
    }
}

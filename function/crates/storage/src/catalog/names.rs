//! The names of Unity Catalog's tables and volumes, and the locations that spell them.

use std::fmt;

use crate::location::{Container, Location};

pub(crate) const TABLE_SCHEME: &str = "uc://";
pub(crate) const VOLUMES: &str = "dbfs:/Volumes/";

/// A table's or a volume's three names. They are in lower case, as the catalog keeps them.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct FullName {
    pub catalog: String,
    pub schema: String,
    pub name: String,
}

impl FullName {
    /// None unless there are three parts, each a name that the catalog allows.
    fn of<'a>(parts: impl Iterator<Item = &'a str>) -> Option<Self> {
        let names: Option<Vec<String>> = parts.map(name_of).collect();
        let [catalog, schema, name] = names?.try_into().ok()?;
        Some(Self {
            catalog,
            schema,
            name,
        })
    }

    pub(crate) fn with_suffix(&self, suffix: &str) -> Self {
        Self {
            name: format!("{}{suffix}", self.name),
            ..self.clone()
        }
    }

    /// Another table of this schema, with `_` for each character that its name may not hold.
    pub(crate) fn sibling(&self, name: &str) -> Self {
        Self {
            name: name.replace(is_forbidden, "_").to_lowercase(),
            ..self.clone()
        }
    }

    /// As SQL needs it.
    pub fn quoted(&self) -> String {
        format!("`{}`.`{}`.`{}`", self.catalog, self.schema, self.name)
    }
}

impl fmt::Display for FullName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}.{}", self.catalog, self.schema, self.name)
    }
}

fn is_forbidden(c: char) -> bool {
    c.is_control() || matches!(c, '.' | ' ' | '/' | '`' | '*')
}

/// Backticks change nothing, since no name may hold the dot that they would protect.
fn name_of(part: &str) -> Option<String> {
    let unquoted = part
        .strip_prefix('`')
        .and_then(|rest| rest.strip_suffix('`'));
    let name = unquoted.unwrap_or(part);
    (!name.is_empty() && !name.contains(is_forbidden)).then(|| name.to_lowercase())
}

fn without_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// None if the text is not meant for the catalog.
pub(crate) fn location(text: &str) -> Option<Result<Location, String>> {
    let text = text.trim();
    if let Some(name) = without_prefix(text, TABLE_SCHEME) {
        return Some(table(name).ok_or_else(|| {
            format!(
                "`{text}` is not {TABLE_SCHEME}CATALOG.SCHEMA.TABLE, with no dot, space or slash \
                 in a name"
            )
        }));
    }
    let path = without_prefix(text, "dbfs:/")?.trim_start_matches('/');
    let found = without_prefix(path, "Volumes/").and_then(folder_in_volume);
    Some(found.ok_or_else(|| {
        format!(
            "`{text}` is not {VOLUMES}CATALOG/SCHEMA/VOLUME/PATH, with no `.` or `..` in the path. \
             For anything else in DBFS, give the URL of the storage behind it"
        )
    }))
}

/// All the tables of a schema, as the table `*`. None if the text is not meant for the catalog.
pub(crate) fn schema(text: &str) -> Option<Result<Location, String>> {
    let name = without_prefix(text.trim(), TABLE_SCHEME)?.trim_end_matches('/');
    let Some(mut all) = FullName::of(name.split('.').chain(["all"])) else {
        return Some(Err(format!(
            "with `tablePerFolder` it is a folder or {TABLE_SCHEME}CATALOG.SCHEMA, and not `{text}`"
        )));
    };
    all.name = "*".into();
    Some(Ok(Location::of_table(all)))
}

fn table(name: &str) -> Option<Location> {
    let name = FullName::of(name.trim_end_matches('/').split('.'))?;
    Some(Location::of_table(name))
}

fn folder_in_volume(path: &str) -> Option<Location> {
    let mut segments = path.splitn(4, '/');
    let name = FullName::of(segments.by_ref().take(3))?;
    let path = segments.next().unwrap_or_default().trim_matches('/');
    // In a volume on disk, these would lead out of it.
    if path.split('/').any(|segment| matches!(segment, "." | "..")) {
        return None;
    }
    Some(Location {
        container: Some(Container::Volume(name)),
        path: path.into(),
    })
}

/// How to say to Landfall what this local path would mean to Databricks, if it means anything there.
pub(crate) fn probably_meant(path: &str) -> Option<String> {
    match path.strip_prefix("/Volumes/") {
        Some(rest) => folder_in_volume(rest).map(|_| format!("{VOLUMES}{rest}")),
        None => table(path).map(|table| table.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelling(text: &str) -> Result<String, String> {
        Location::parse(text, None).map(|location| location.to_string())
    }

    #[test]
    fn every_spelling_of_a_name_gives_one_location() {
        for text in ["uc://main.raw-eu.orders", "UC://Main.`raw-eu`.ORDERS/"] {
            assert_eq!(spelling(text).unwrap(), "uc://main.raw-eu.orders");
        }
        for text in ["dbfs:/Volumes/a/b/c/In/x", "dbfs:///volumes/A/b/c/In/x/"] {
            assert_eq!(spelling(text).unwrap(), "dbfs:/Volumes/a/b/c/In/x");
        }
    }

    #[test]
    fn a_name_that_could_change_a_request_is_refused() {
        for text in [
            "uc://a.b",
            "uc://a.b.c.d",
            "uc://a..c",
            "uc://a.b.c/../d",
            "uc://a.`b.x`.c",
            "dbfs:/Volumes/a/b",
            "dbfs:/Volumes/a/../c/d",
            "dbfs:/Volumes/a/b/c/../d",
            "dbfs:/mnt/landing",
        ] {
            assert!(spelling(text).is_err(), "{text}");
        }
    }

    #[test]
    fn only_what_databricks_would_understand_gets_a_suggestion() {
        assert_eq!(probably_meant("a.b.c").unwrap(), "uc://a.b.c");
        assert_eq!(
            probably_meant("/Volumes/a/b/c/*.csv").unwrap(),
            "dbfs:/Volumes/a/b/c/*.csv"
        );
        for path in ["orders", "./a.b", "lake/a.b.c", "/Volumes/Disk/orders"] {
            assert_eq!(probably_meant(path), None, "{path}");
        }
    }
}

//! Where something is: one spelling for each folder or blob, whichever URL named it.

use std::borrow::Cow;
use std::fmt;
use std::path::{Component, Path, PathBuf};

use percent_encoding::percent_decode_str;

use crate::catalog::{FullName, names};
use crate::{aws, azure};

/// What holds objects in a cloud, or names a folder in Unity Catalog.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Container {
    Azure(AzureContainer),
    S3 { bucket: String },
    Table(FullName),
    Volume(FullName),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct AzureContainer {
    pub account: String,
    pub name: String,
    /// What follows `ACCOUNT.blob.` in the host's name.
    pub domain: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Location {
    /// None for the local file system.
    pub container: Option<Container>,
    /// From the root of the container or the file system, with no slash at either end.
    pub path: String,
}

/// `scheme://authority/path`. It is split by hand, because the path can hold a raw `#` or `?`.
pub(crate) struct UrlParts<'a> {
    /// The whole of it, for messages.
    pub text: &'a str,
    pub scheme: &'a str,
    /// In lower case.
    pub authority: String,
    pub path: &'a str,
}

impl<'a> UrlParts<'a> {
    /// None if the text is not a URL.
    fn split(text: &'a str) -> Option<Self> {
        let (scheme, rest) = text.trim().split_once("://")?;
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        Some(Self {
            text,
            scheme,
            authority: authority.to_lowercase(),
            path,
        })
    }

    pub fn decoded_path(&self) -> Result<Cow<'a, str>, String> {
        percent_decode_str(self.path)
            .decode_utf8()
            .map_err(|_| format!("`{}` is not UTF-8", self.text))
    }

    /// The message for a URL that is of no known form.
    pub fn unsupported(&self) -> String {
        format!(
            "`{}://` is not supported: use a path, or an abfss://, az://, https://, s3:// or uc:// URL",
            self.scheme
        )
    }
}

impl Location {
    /// A local path, a URL, or a name in the catalog. A URL that names no account is in `signed_in_account`.
    pub fn parse(text: &str, signed_in_account: Option<&str>) -> Result<Self, String> {
        if let Some(in_catalog) = names::location(text) {
            return in_catalog;
        }
        let Some(url) = UrlParts::split(text) else {
            return Self::local(text);
        };
        if text.contains("?sig=") || text.contains("&sig=") {
            return Err(
                "a location must not hold a signature: put it in AZURE_STORAGE_SAS_TOKEN".into(),
            );
        }
        if text.contains("X-Amz-Signature=") {
            return Err("a location must not hold a signature: use s3://BUCKET/PATH".into());
        }
        match url.scheme.to_lowercase().as_str() {
            "file" => Self::local(&format!("/{}", url.decoded_path()?)),
            "abfss" | "abfs" | "wasbs" | "az" | "https" => {
                azure::urls::location(&url, signed_in_account)
            }
            "s3" | "s3a" => aws::urls::location(&url),
            _ => Err(url.unsupported()),
        }
    }

    /// The path that `rest` stands for where it follows `start` in the text of a location. Only
    /// `file` and `https` URLs are percent-encoded.
    pub fn path_after<'a>(start: &'a str, rest: &'a str) -> Result<Cow<'a, str>, String> {
        match UrlParts::split(start) {
            Some(url) if matches!(url.scheme.to_lowercase().as_str(), "file" | "https") => {
                let rest = UrlParts {
                    text: rest,
                    path: rest,
                    ..url
                };
                rest.decoded_path()
            }
            _ => Ok(rest.into()),
        }
    }

    /// Of a table, which cannot be in a volume.
    pub fn parse_table(text: &str, account: Option<&str>) -> Result<Self, String> {
        let location = Self::parse(text, account)?;
        if matches!(location.container, Some(Container::Volume(_))) {
            return Err(format!(
                "a volume holds files, and no table: in place of `{text}`, give uc://CATALOG.SCHEMA.TABLE"
            ));
        }
        Ok(location)
    }

    /// Of what holds tables: a folder, or a schema of the catalog. `child` gives each table.
    pub fn parse_tables(text: &str, account: Option<&str>) -> Result<Self, String> {
        names::schema(text).unwrap_or_else(|| Self::parse_table(text, account))
    }

    /// Of a folder of files, which a table's name is not.
    pub fn parse_folder(text: &str, account: Option<&str>) -> Result<Self, String> {
        let location = Self::parse(text, account)?;
        if location.is_table_name() {
            return Err(format!(
                "`{text}` is a table, and this must be a folder, such as {}CATALOG/SCHEMA/VOLUME/PATH",
                names::VOLUMES
            ));
        }
        Ok(location)
    }

    pub(crate) fn of_table(name: FullName) -> Self {
        Self {
            container: Some(Container::Table(name)),
            path: String::new(),
        }
    }

    pub fn is_table_name(&self) -> bool {
        matches!(self.container, Some(Container::Table(_)))
    }

    /// Resolves links as far as the path exists, so that one folder has one name.
    fn local(text: &str) -> Result<Self, String> {
        let absolute = std::path::absolute(text).map_err(|cause| format!("`{text}`: {cause}"))?;
        let mut resolved = PathBuf::new();
        for part in absolute.components() {
            if part == Component::ParentDir {
                resolved.pop();
            } else {
                resolved.push(part);
            }
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
        let path = resolved
            .to_str()
            .ok_or_else(|| format!("`{text}` is not UTF-8"))?;
        Ok(Self {
            container: None,
            path: path.trim_matches('/').into(),
        })
    }

    /// Splits a source into the folder above its first glob, and the rest.
    pub fn parse_with_glob(
        text: &str,
        account: Option<&str>,
    ) -> Result<(Self, Option<String>), String> {
        let mut location = Self::parse_folder(text, account)?;
        let Some(start) = location.start_of_glob() else {
            return Ok((location, None));
        };
        let (folder, glob) = location.path.split_at(start);
        let glob = glob.to_owned();
        location.path = folder.trim_end_matches('/').into();
        Ok((location, Some(glob)))
    }

    /// Where the first segment of the path that is a pattern starts.
    fn start_of_glob(&self) -> Option<usize> {
        let mut start = 0;
        for segment in self.path.split('/') {
            let end = start + segment.len();
            // A local folder that really has such a name is not a pattern.
            let is_real_folder =
                self.container.is_none() && Path::new("/").join(&self.path[..end]).is_dir();
            if segment.contains(['*', '?', '[', '{']) && !is_real_folder {
                return Some(start);
            }
            start = end + 1;
        }
        None
    }

    /// The full location of a file below this folder. It is the file's identity.
    pub fn file(&self, relative: &str) -> String {
        format!("{}/{relative}", self.to_string().trim_end_matches('/'))
    }

    /// The path of a file below this folder, from the root of the container.
    pub fn key(&self, relative: &str) -> String {
        if self.path.is_empty() {
            relative.into()
        } else {
            format!("{}/{relative}", self.path)
        }
    }

    /// The root of the container or the file system that this is in.
    pub fn root(&self) -> Self {
        Self {
            container: self.container.clone(),
            path: String::new(),
        }
    }

    /// Where `other` is below this folder: empty if they are the same.
    pub fn below<'a>(&self, other: &'a Self) -> Option<&'a str> {
        if self.container != other.container {
            return None;
        }
        let rest = other.path.strip_prefix(&self.path)?;
        if rest.is_empty() || self.path.is_empty() {
            Some(rest)
        } else {
            rest.strip_prefix('/')
        }
    }

    /// Whether one of the two folders is in the other, or is the same.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.below(other).or(other.below(self)).is_some()
    }

    /// The folder of this name in this one, or the table of this name in this schema.
    pub fn child(&self, name: &str) -> Self {
        match &self.container {
            Some(Container::Table(all)) => Self::of_table(all.sibling(name)),
            container => Self {
                container: container.clone(),
                path: self.key(name),
            },
        }
    }

    /// The folder or table beside this one whose name has `suffix` added. A root has none.
    pub fn with_suffix(&self, suffix: &str) -> Option<Self> {
        if let Some(Container::Table(name)) = &self.container {
            return Some(Self::of_table(name.with_suffix(suffix)));
        }
        if self.path.is_empty() {
            return None;
        }
        Some(Self {
            container: self.container.clone(),
            path: format!("{}{suffix}", self.path),
        })
    }

    /// The last segment of the path, or of a table's name.
    pub fn name(&self) -> &str {
        match &self.container {
            Some(Container::Table(table)) => &table.name,
            _ => self.path.rsplit('/').next().unwrap_or_default(),
        }
    }
}

/// Checkpoints and tables store this spelling.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.container {
            None => {}
            Some(Container::Azure(container)) => azure::urls::write_container(f, container)?,
            Some(Container::S3 { bucket }) => write!(f, "s3://{bucket}")?,
            Some(Container::Table(name)) => return write!(f, "{}{name}", names::TABLE_SCHEME),
            Some(Container::Volume(FullName {
                catalog,
                schema,
                name,
            })) => write!(f, "{}{catalog}/{schema}/{name}", names::VOLUMES)?,
        }
        write!(f, "/{}", self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::Location;

    #[test]
    fn every_url_of_a_folder_gives_one_identity() {
        for url in [
            "abfss://in@acme.dfs.core.windows.net/a b/",
            "https://ACME.blob.core.windows.net/in/a%20b",
            "https://acme.dfs.core.windows.net/in/a b/",
            "az://in/a b",
        ] {
            let location = Location::parse(url, Some("acme")).unwrap();
            assert_eq!(
                location.file("x#1.json"),
                "abfss://in@acme.dfs.core.windows.net/a b/x#1.json"
            );
        }
    }

    #[test]
    fn a_source_is_split_at_its_first_glob() {
        let (root, glob) =
            Location::parse_with_glob("az://in/a/20{25,26}/*.csv", Some("acme")).unwrap();
        assert_eq!(
            (root.path.as_str(), glob.as_deref()),
            ("a", Some("20{25,26}/*.csv"))
        );
    }

    #[test]
    fn a_folder_is_below_another_only_by_whole_segments_in_one_container() {
        let parse = |url| Location::parse(url, Some("acme")).unwrap();
        let folder = parse("az://in/a");
        assert_eq!(folder.below(&parse("az://in/a/b/c")), Some("b/c"));
        assert_eq!(folder.below(&folder), Some(""));
        assert_eq!(folder.root().below(&folder), Some("a"));
        assert_eq!(folder.below(&parse("az://in/ab")), None);
        assert_eq!(folder.below(&parse("az://out/a/b")), None);
    }
}

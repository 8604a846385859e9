//! What `alter` has settled: its merges and drops, which follow the options.
//!
//! An option's `a.b` means both the field `b` in `a` and a field named `a.b`. `alter` means only one
//! of them. They have the same [`Path`], and are told apart by [`Path::last_length`].

use landfall_base::error::Error;

use super::{Path, Shaping, Step};
use crate::schema::{Alterations, Field, Merge};

impl Path {
    pub(super) fn of_names(names: &[String]) -> Self {
        let mut path = Self::default();
        for name in names {
            path.push(name.as_bytes());
        }
        path
    }

    /// How much of a path the last of its names takes.
    fn last_length(names: &[String]) -> usize {
        names.last().map_or(0, |name| Self::of(name).length())
    }
}

/// What the fields at one path are renamed to.
#[derive(Debug, Clone)]
pub(super) struct NewName {
    column: String,
    /// Set if it is `alter` that renames, and so only the field of this [`Path::last_length`].
    merged_length: Option<usize>,
    /// For each [`Path::last_length`] whose `column` has been merged, the name that it gets instead.
    merged_into: Vec<(usize, String)>,
}

impl NewName {
    pub fn of_option(column: &str) -> Self {
        Self {
            column: column.into(),
            merged_length: None,
            merged_into: Vec::new(),
        }
    }

    pub fn of_merge(merge: &Merge) -> Self {
        Self {
            merged_length: Some(Path::last_length(&merge.field)),
            ..Self::of_option(&merge.into)
        }
    }

    /// None if the field of this [`Path::last_length`] keeps its name.
    pub fn column_for(&self, last_length: usize) -> Option<&str> {
        if self.merged_length.is_some_and(|it| it != last_length) {
            return None;
        }
        let merged = self.merged_into.iter().find(|(it, _)| *it == last_length);
        let column = merged.map_or(&self.column, |(_, into)| into);
        Some(column.as_str())
    }
}

impl Shaping {
    /// These options, followed by the merges and drops of `alter`.
    pub fn after(&self, altered: &Alterations) -> Result<Self, Error> {
        let mut lists = self.lists.clone();
        lists.removed.clone_from(&altered.dropped);
        let options_alone =
            Self::following(lists.clone(), &altered.merged).map_err(Error::Usage)?;
        let renamed_to = |names: &[String]| options_alone.column_of(names).map(String::from);
        for merge in &altered.merged {
            // A field that `renameColumns` takes elsewhere never reaches the merged column.
            if renamed_to(&merge.field).is_none() {
                lists.merged.push(Merge {
                    field: merge.field.clone(),
                    into: renamed_to(&merge.target()).unwrap_or_else(|| merge.into.clone()),
                });
            }
        }
        Self::following(lists, &altered.merged).map_err(|cause| {
            Error::Usage(format!(
                "`renameColumns` and the table's merged columns do not go together: {cause}"
            ))
        })
    }

    /// Notes in `name` where an option takes `field` into a merged column.
    pub(super) fn follow_merges(&self, field: &str, name: &mut NewName, merges: &[Merge]) {
        if name.merged_length.is_some() {
            return;
        }
        for old in self.spellings(field) {
            for parent in old.ancestors() {
                let new = parent.renamed_child(&name.column);
                let is_filled = |merge: &&Merge| {
                    Path::last_length(&merge.field) == new.length() - parent.length()
                        && self.paths_of(&merge.field).contains(&new)
                };
                if let Some(merge) = merges.iter().find(is_filled) {
                    let last_length = old.length() - parent.length();
                    name.merged_into.push((last_length, merge.into.clone()));
                }
            }
        }
    }

    /// One for each name of the field's parent.
    fn paths_of(&self, field: &[String]) -> Vec<Path> {
        let (name, parent) = match field.split_last() {
            Some((name, parent)) if !parent.is_empty() => (name, Path::of_names(parent)),
            _ => return vec![Path::of_names(field)],
        };
        let mut paths = self.spellings(parent.dotted());
        for path in &mut paths {
            path.push(name.as_bytes());
        }
        paths
    }

    /// What `field` is renamed to, if it is.
    fn column_of(&self, field: &[String]) -> Option<&str> {
        let step = self.step_at(&Path::of_names(field));
        step.column_for(Path::last_length(field))
    }

    /// The names beside `field` that are renamed to its own.
    pub(crate) fn other_names_of(&self, field: &[String]) -> Vec<String> {
        let parent = Path::of_names(field.split_last().map_or(&[], |(_, parent)| parent));
        let field = Path::of_names(field);
        let moves = self.moves.iter().filter(|(_, new)| *new == field);
        let names = moves.filter_map(|(old, _)| old.after(&parent)?.strip_prefix('.'));
        names.map(String::from).collect()
    }

    /// The column that `field` is renamed to, unless that is another spelling of its own name.
    pub(crate) fn takes_elsewhere(&self, field: &[String]) -> Option<&str> {
        let column = self.column_of(field)?;
        (Path::of(column) != Path::of(field.last()?)).then_some(column)
    }

    /// Whether what `alter` settles for one of these fields holds for the other too.
    pub(crate) fn confuses(one: &[String], other: &[String]) -> bool {
        Path::of_names(one) == Path::of_names(other)
            && Path::last_length(one) == Path::last_length(other)
    }

    /// Takes the fields that `alter` has merged or dropped out of `schema` or `schemaHints`.
    pub fn remove_altered(hints: &mut Vec<Field>, altered: &Alterations) {
        let mut without_them = Self::default();
        let merged = altered.merged.iter().map(|merge| &merge.field);
        for field in altered.dropped.iter().chain(merged) {
            without_them.add_removal(field);
        }
        without_them.remove_dropped(hints);
    }

    /// It copies the field's step, so the options must have been added.
    pub(super) fn add_removal(&mut self, field: &[String]) {
        let path = Path::of_names(field);
        self.mark_ancestors(&path, |step| step.changes_within = true);
        let step = self.step(path);
        let dropping = Step {
            is_dropped: true,
            removed: Vec::new(),
            ..step.clone()
        };
        step.removed.push((Path::last_length(field), dropping));
    }

    /// For the field at `path`, whose parent's path has the length `parent`.
    pub(super) fn step_of_field(&self, path: &Path, parent: usize) -> &Step {
        let step = self.step_at(path);
        let own_length = path.length() - parent;
        let removed = step.removed.iter().find(|(it, _)| *it == own_length);
        removed.map_or(step, |(_, dropping)| dropping)
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Lists, Rename};
    use super::*;

    /// A dot in a merged field stands between two names.
    fn shaping(renamed: &[(&str, &str)], merged: &[(&str, &str)]) -> Shaping {
        let mut lists = Lists::default();
        for (field, column) in renamed {
            lists.renamed.push(Rename {
                field: field.to_string(),
                column: column.to_string(),
            });
        }
        let mut altered = Alterations::default();
        for (field, into) in merged {
            let field: Vec<String> = field.split('.').map(String::from).collect();
            altered.merge_field(&field, into);
        }
        Shaping::new(lists).unwrap().after(&altered).unwrap()
    }

    fn destination(shaping: &Shaping, names: &[&str]) -> String {
        let mut path = Path::default();
        for name in names {
            shaping.enter(&mut path, name.as_bytes());
        }
        path.dotted().into()
    }

    #[test]
    fn a_renamed_field_follows_its_column_into_a_merge() {
        let shaping = shaping(&[("client", "customer")], &[("customer", "cust")]);
        for name in ["client", "customer", "cust"] {
            assert_eq!(destination(&shaping, &[name]), "cust");
        }
    }

    #[test]
    fn a_merge_at_the_top_leaves_a_nested_rename_alone() {
        let shaping = shaping(&[("user.mail", "email")], &[("email", "contact")]);
        assert_eq!(destination(&shaping, &["user", "mail"]), "user.email");
        assert_eq!(destination(&shaping, &["user.mail"]), "contact");
        assert_eq!(destination(&shaping, &["email"]), "contact");
    }

    #[test]
    fn a_nested_merge_leaves_a_rename_at_the_top_alone() {
        let shaping = shaping(&[("user.mail", "email")], &[("user.email", "contact")]);
        assert_eq!(destination(&shaping, &["user", "mail"]), "user.contact");
        assert_eq!(destination(&shaping, &["user.mail"]), "email");
    }

    #[test]
    fn a_merge_of_a_dotted_name_is_refused_where_a_nested_field_is_renamed_to_its_twin() {
        let mut altered = Alterations::default();
        altered.merge_field(&["user.email".into()], "contact");
        let refusal = shaping(&[("user.mail", "email")], &[]).after(&altered);
        let message = refusal.unwrap_err().to_string();
        assert!(message.contains("do not go together"), "{message}");
    }

    #[test]
    fn a_renamed_field_follows_a_merge_within_a_struct_that_is_merged_too() {
        let shaping = shaping(&[("old", "a"), ("old.x", "y")], &[("a.y", "z"), ("a", "b")]);
        assert_eq!(destination(&shaping, &["old", "x"]), "b.z");
    }
}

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
    pub(super) fn last_length(names: &[String]) -> usize {
        names.last().map_or(0, |name| Self::of(name).length())
    }
}

impl Shaping {
    /// These options, followed by the merges and drops of `alter`.
    pub fn after(&self, altered: &Alterations) -> Result<Self, Error> {
        let mut lists = self.lists.clone();
        lists.removed.clone_from(&altered.dropped);
        for rename in &mut lists.renamed {
            let olds = self.spellings(&rename.field);
            let fills = |merge: &&Merge| {
                let mut moves = self.moves.iter();
                moves.any(|(old, new)| olds.contains(old) && *new == Path::of_names(&merge.field))
            };
            if let Some(merge) = altered.merged.iter().find(fills) {
                rename.column.clone_from(&merge.into);
            }
        }
        let options_alone = Self::new(lists.clone()).map_err(Error::Usage)?;
        let renamed_to = |names: &[String]| {
            let step = options_alone.step_at(&Path::of_names(names));
            step.renamed_to.clone()
        };
        for merge in &altered.merged {
            // A field that `renameColumns` takes elsewhere never reaches the merged column.
            if renamed_to(&merge.field).is_none() {
                lists.merged.push(Merge {
                    field: merge.field.clone(),
                    into: renamed_to(&merge.target()).unwrap_or_else(|| merge.into.clone()),
                });
            }
        }
        Self::new(lists).map_err(|cause| {
            Error::Usage(format!(
                "`renameColumns` and the table's merged columns do not go together: {cause}"
            ))
        })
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
        let column = self.step_at(&Path::of_names(field)).renamed_to.as_deref()?;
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

//! What the shaping options say of each field, by the field's path.

mod altered;

use foldhash::{HashMap, HashSet};

use crate::schema::{Field, Merge, Type, common_spelling};
use altered::NewName;

/// How `schemaHints` names a list's items. A path here needs no such step, but may have one.
const ELEMENT: &str = ".element.";

/// The options, with each field as the user spelt it.
#[derive(Debug, Clone, Default)]
pub struct Lists {
    pub parsed: Vec<String>,
    pub dropped: Vec<String>,
    /// Columns that `alter` has dropped. Unlike `dropped`, they are no secret, and nothing is
    /// withheld for them. Each is named as it is after the renames.
    pub removed: Vec<Vec<String>>,
    pub renamed: Vec<Rename>,
    /// Fields that `alter` has merged.
    pub merged: Vec<Merge>,
    pub required: Vec<String>,
}

impl Lists {
    pub(super) fn renames_any(&self) -> bool {
        !self.renamed.is_empty() || !self.merged.is_empty()
    }
}

#[derive(Debug, Clone)]
pub struct Rename {
    pub field: String,
    pub column: String,
}

/// The names from a record's root down to a field, each after a dot. So `a.b` is the field `b` in
/// `a`, and also a field whose own name has the dot.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Path(String);

impl Path {
    fn of(dotted: &str) -> Self {
        let mut path = Self::default();
        path.push(dotted.as_bytes());
        path
    }

    /// Names that could fill one column are the same here.
    fn push(&mut self, name: &[u8]) {
        self.0.push('.');
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
        if name.iter().all(is_plain) {
            let lower_case = name.iter().map(u8::to_ascii_lowercase);
            self.0.extend(lower_case.map(char::from));
        } else {
            self.0 += &common_spelling(&String::from_utf8_lossy(name));
        }
    }

    pub fn dotted(&self) -> &str {
        self.0.strip_prefix('.').unwrap_or_default()
    }

    pub fn length(&self) -> usize {
        self.0.len()
    }

    pub fn truncate(&mut self, length: usize) {
        self.0.truncate(length);
    }

    /// From the root, which is empty, down to the parent.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        let dots = self.0.match_indices('.');
        dots.map(|(end, _)| Self(self.0[..end].into()))
    }

    /// What follows `ancestor`, if this is that path or one below it.
    pub fn after(&self, ancestor: &Self) -> Option<&str> {
        let rest = self.0.strip_prefix(&ancestor.0)?;
        (rest.is_empty() || rest.starts_with('.')).then_some(rest)
    }

    /// The name that `column` gives to a field of this parent. It may repeat the parent's path.
    fn name_within<'a>(&self, column: &'a str) -> &'a str {
        for (dot, _) in column.match_indices('.') {
            if Self::of(&column[..dot]) == *self {
                return &column[dot + 1..];
            }
        }
        column
    }

    /// The path of a field of this parent once it is renamed to `column`.
    fn renamed_child(&self, column: &str) -> Self {
        let mut child = self.clone();
        child.push(self.name_within(column).as_bytes());
        child
    }
}

/// What is done with the field at one path.
#[derive(Debug, Clone, Default)]
pub(super) struct Step {
    pub is_dropped: bool,
    /// Whether it is `dropColumns` that drops it, and not `alter`.
    is_secret: bool,
    pub is_parsed: bool,
    renamed_to: Option<NewName>,
    /// For each [`Path::last_length`] that `alter` has dropped, the step that is taken instead.
    removed: Vec<(usize, Step)>,
    /// Set if several names fill this column. It is the same number for all of them.
    pub shared_column: Option<usize>,
    /// The places in `requiredColumns` that name it.
    pub required_as: Vec<usize>,
    /// Whether any option names a field within it.
    pub leads_on: bool,
    pub changes_within: bool,
    pub drops_within: bool,
}

impl Step {
    /// Whether the value is handed on as it is, if it is handed on at all.
    pub fn keeps_value(&self) -> bool {
        !self.is_parsed && !self.changes_within
    }

    /// What the field of this [`Path::last_length`] is renamed to, if it is.
    fn column_for(&self, last_length: usize) -> Option<&str> {
        self.renamed_to.as_ref()?.column_for(last_length)
    }
}

/// A field that has been looked up.
#[derive(Clone, Copy)]
pub(super) struct Found<'a> {
    pub step: &'a Step,
    pub new_name: Option<&'a str>,
}

/// `parseJson`, `dropColumns`, `renameColumns` and `requiredColumns`.
#[derive(Debug, Clone, Default)]
pub struct Shaping {
    pub(super) lists: Lists,
    steps: HashMap<Path, Step>,
    /// For each field that no option names.
    no_step: Step,
    /// Each renamed path, with a path that it becomes.
    moves: Vec<(Path, Path)>,
}

impl Shaping {
    pub fn new(lists: Lists) -> Result<Self, String> {
        Self::following(lists, &[])
    }

    /// A field that `renameColumns` takes into a merged column goes where that column has gone.
    fn following(lists: Lists, merges: &[Merge]) -> Result<Self, String> {
        let mut shaping = Self::default();
        let mut renamed = Vec::new();
        for rename in &lists.renamed {
            renamed.push((rename.field.clone(), NewName::of_option(&rename.column)));
        }
        for merge in &lists.merged {
            let field = Path::of_names(&merge.field).dotted().to_owned();
            renamed.push((field, NewName::of_merge(merge)));
        }
        // A field may be named by way of its parent's old name, so parents come first.
        renamed.sort_by_key(|(field, _)| field.matches('.').count());
        for (number, (field, mut name)) in renamed.into_iter().enumerate() {
            shaping.follow_merges(&field, &mut name, merges);
            shaping.add_rename(&field, &name, number)?;
        }
        shaping.check_no_chain()?;

        for field in &lists.parsed {
            for path in shaping.spellings(field) {
                shaping.mark_ancestors(&path, |step| step.changes_within = true);
                shaping.step(path).is_parsed = true;
            }
        }
        for field in &lists.dropped {
            for path in shaping.spellings(field) {
                shaping.mark_ancestors(&path, |step| step.changes_within = true);
                shaping.mark_ancestors(&path, |step| step.drops_within = true);
                shaping.step(path.clone()).is_secret = true;
                shaping.step(path).is_dropped = true;
            }
        }
        for (place, field) in lists.required.iter().enumerate() {
            for path in shaping.spellings(field) {
                shaping.mark_ancestors(&path, |_| {});
                shaping.step(path).required_as.push(place);
            }
        }
        for field in &lists.removed {
            shaping.add_removal(field);
        }
        Ok(Self { lists, ..shaping })
    }

    fn step(&mut self, path: Path) -> &mut Step {
        self.steps.entry(path).or_default()
    }

    fn mark_ancestors(&mut self, path: &Path, mark: fn(&mut Step)) {
        for ancestor in path.ancestors() {
            let step = self.step(ancestor);
            step.leads_on = true;
            mark(step);
        }
    }

    fn add_rename(&mut self, field: &str, name: &NewName, number: usize) -> Result<(), String> {
        for old in self.spellings(field) {
            self.mark_ancestors(&old, |step| step.changes_within = true);
            let step = self.step(old.clone());
            if step.renamed_to.replace(name.clone()).is_some() {
                return Err(renamed_twice(field));
            }
            // Each dot may stand between two names, or within one.
            for parent in old.ancestors() {
                let Some(column) = name.column_for(old.length() - parent.length()) else {
                    continue;
                };
                let new = parent.renamed_child(column);
                self.step(new.clone()).shared_column.get_or_insert(number);
                self.moves.push((old.clone(), new));
            }
        }
        Ok(())
    }

    fn check_no_chain(&self) -> Result<(), String> {
        for (old, new) in &self.moves {
            let is_renamed_again = self.moves.iter().any(|(next, _)| next == new);
            if old != new && is_renamed_again {
                return Err(renamed_twice(&new.0[1..]));
            }
        }
        Ok(())
    }

    /// The paths that a field of an option has once the renames are made.
    pub(super) fn spellings(&self, field: &str) -> Vec<Path> {
        let given = Path::of(field);
        let without_elements = Path(given.0.replace(ELEMENT, "."));
        let mut paths = vec![given, without_elements];
        paths.dedup();
        for (old, new) in &self.moves {
            for path in paths.clone() {
                let moved = path.after(old).map(|rest| Path(format!("{}{rest}", new.0)));
                paths.extend(moved.filter(|moved| !paths.contains(moved)));
            }
        }
        paths
    }

    /// Whether none of the options is set.
    pub fn is_idle(&self) -> bool {
        self.steps.is_empty()
    }

    /// Whether text must be left out of rescued values and messages unless its field is known.
    #[inline]
    pub fn withholds(&self) -> bool {
        !self.lists.dropped.is_empty()
    }

    /// Whether a field of the record itself is dropped.
    pub fn drops(&self, name: &str) -> bool {
        let found = self.enter(&mut Path::default(), name.as_bytes());
        found.step.is_dropped
    }

    /// Whether `dropColumns` names a field of the record itself, or one within that.
    pub fn drops_any_of(&self, name: &str) -> bool {
        let found = self.enter(&mut Path::default(), name.as_bytes());
        found.step.is_secret || found.step.drops_within
    }

    /// Whether one of `texts` is a name that `drops_any_of`, and that the header lacks.
    pub fn finds_unheaded<'t>(
        &self,
        texts: impl Iterator<Item = &'t str>,
        header: &[String],
    ) -> bool {
        let is_in_header = |path: Path| header.iter().any(|name| Path::of(name) == path);
        let guarded = texts.filter(|text| self.drops_any_of(text));
        let paths: HashSet<Path> = guarded.map(Path::of).collect();
        !paths.into_iter().all(is_in_header)
    }

    /// Whether a name may be several that were not split, with a dropped one among them.
    pub fn may_join_dropped(&self, name: &str) -> bool {
        let may_separate = |c: char| !c.is_alphanumeric() && !"_.-".contains(c);
        if !self.withholds() || !name.contains(may_separate) || self.drops(name) {
            return false;
        }
        let joined = Path::of(name);
        let mut steps = self.steps.iter();
        steps.any(|(path, step)| step.is_dropped && joined.0.contains(&path.0[1..]))
    }

    /// Whether every record stays as it is.
    pub(super) fn only_requires(&self) -> bool {
        let lists = &self.lists;
        lists.parsed.is_empty()
            && lists.dropped.is_empty()
            && lists.removed.is_empty()
            && !lists.renames_any()
    }

    fn step_at(&self, path: &Path) -> &Step {
        self.steps.get(path).unwrap_or(&self.no_step)
    }

    /// Looks up a field of the value at `path`, which then leads to that field under its new name.
    pub(super) fn enter(&self, path: &mut Path, name: &[u8]) -> Found<'_> {
        let parent = path.length();
        path.push(name);
        let step = self.step_of_field(path, parent);
        if !step.is_dropped
            && self.withholds()
            && let Some(step) = self.enter_loosely(path, parent, name)
        {
            return Found {
                step,
                new_name: None,
            };
        }
        let own_length = path.length() - parent;
        let Some(column) = step.column_for(own_length) else {
            return Found {
                step,
                new_name: None,
            };
        };
        path.truncate(parent);
        let new_name = path.name_within(column);
        path.push(new_name.as_bytes());
        Found {
            step: self.step_of_field(path, parent),
            new_name: Some(new_name),
        }
    }

    /// Finds a dropped field that `name` stands for in another way: as a flattened `user.email` does
    /// for `user`, or as a heading does that is wrapped. If so, `path` then leads to that field.
    fn enter_loosely(&self, path: &mut Path, parent: usize, name: &[u8]) -> Option<&Step> {
        let is_gap = |pair: &[u8]| pair.iter().all(u8::is_ascii_whitespace);
        if !name.contains(&b'.') && !name.windows(2).any(is_gap) {
            return None;
        }
        let name = String::from_utf8_lossy(name);
        let mut tidied = Path(path.0[..parent].into());
        tidied.push(Vec::from_iter(name.split_whitespace()).join(" ").as_bytes());
        let mut meant = path
            .ancestors()
            .chain(tidied.ancestors())
            .chain([tidied.clone()]);
        let dropped =
            meant.find(|meant| meant.length() > parent && self.step_at(meant).is_secret)?;
        drop(meant);
        *path = dropped;
        Some(self.step_at(path))
    }

    /// Takes the dropped fields out of `schema` or `schemaHints`, so that they get no column.
    pub fn remove_dropped(&self, hints: &mut Vec<Field>) {
        self.remove_dropped_fields(hints, &Path::default());
    }

    fn remove_dropped_fields(&self, fields: &mut Vec<Field>, parent: &Path) {
        fields.retain_mut(|field| {
            let mut path = parent.clone();
            let found = self.enter(&mut path, field.name.as_bytes());
            let mut ty = &mut field.ty;
            while let Type::Array { item, .. } = ty {
                ty = item;
            }
            if let Type::Struct(inner) = ty {
                self.remove_dropped_fields(inner, &path);
            }
            !found.step.is_dropped
        });
    }
}

fn renamed_twice(field: &str) -> String {
    format!("`{field}` would be renamed twice. Give each field its last name, once")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::ddl;

    fn shaping(dropped: &[&str], renamed: &[(&str, &str)]) -> Result<Shaping, String> {
        let rename = |(field, column): &(&str, &str)| Rename {
            field: field.to_string(),
            column: column.to_string(),
        };
        Shaping::new(Lists {
            dropped: dropped.iter().map(|field| field.to_string()).collect(),
            renamed: renamed.iter().map(rename).collect(),
            ..Lists::default()
        })
    }

    fn is_dropped(shaping: &Shaping, names: &[&str]) -> bool {
        let mut path = Path::default();
        let mut names = names.iter();
        names.any(|name| shaping.enter(&mut path, name.as_bytes()).step.is_dropped)
    }

    #[test]
    fn a_field_is_found_by_any_name_that_would_fill_its_column() {
        let shaping = shaping(&["first_name", "Größe", "a.b", "items.element.pin"], &[]).unwrap();
        for names in [
            &[" First Name "][..],
            &["GRÖßE"],
            &["A", "b"],
            &["a.B"],
            &["items", "pin"],
        ] {
            assert!(is_dropped(&shaping, names), "{names:?}");
        }
        for names in [&["a"][..], &["b"], &["a", "bc"], &["x", "first_name"]] {
            assert!(!is_dropped(&shaping, names), "{names:?}");
        }
    }

    #[test]
    fn a_renamed_field_is_dropped_by_either_name() {
        let renamed = [("usr.mail", "email"), ("usr", "user")];
        for dropped in ["usr.mail", "user.mail", "usr.email", "user.email"] {
            let shaping = shaping(&[dropped], &renamed).unwrap();
            for names in [["usr", "mail"], ["user", "mail"], ["user", "email"]] {
                assert!(is_dropped(&shaping, &names), "{dropped} {names:?}");
            }
        }
    }

    #[test]
    fn a_field_cannot_be_renamed_twice() {
        for renamed in [
            [("a", "b"), ("A", "c")],
            [("a", "b"), ("b", "c")],
            [("a", "b"), ("b", "a")],
        ] {
            assert!(shaping(&[], &renamed).is_err(), "{renamed:?}");
        }
        assert!(shaping(&[], &[("a", "c"), ("b", "c"), ("ID", "id")]).is_ok());
    }

    #[test]
    fn a_dropped_field_is_taken_out_of_the_hints() {
        let mut hints = ddl::parse("a INT, b INT, l ARRAY<STRUCT<x: INT, y: INT>>").unwrap();
        let shaping = shaping(&["B", "l.x"], &[]).unwrap();
        shaping.remove_dropped(&mut hints);
        assert_eq!(hints, ddl::parse("a INT, l ARRAY<STRUCT<y: INT>>").unwrap());
    }
}

//! Wording that messages and settings share.

/// A number with its noun: `1 file`, `2,000 batches`.
pub fn count(count: u64, noun: &str) -> String {
    let plural = if count == 1 {
        ""
    } else if noun.ends_with("ch") {
        "es"
    } else {
        "s"
    };
    format!("{} {noun}{plural}", number(count))
}

/// With commas between its thousands.
pub fn number(number: u64) -> impl std::fmt::Display {
    indicatif::HumanCount(number)
}

/// `text` as one argument of a command that a message suggests. It is quoted only if it must be.
pub fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "_-./".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// The known name that `given` is most likely a slip for, in any letter case. It is None unless one
/// differs in at most a third of its letters, or else begins or ends with the whole of the other.
pub fn nearest<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    /// A shorter part is shared by chance.
    const SHORTEST_PART: usize = 4;

    let given = given.to_lowercase();
    let is_part = |part: &str, whole: &str| {
        let is_enough = part.len() >= SHORTEST_PART.max(whole.len() / 3);
        is_enough && (whole.starts_with(part) || whole.ends_with(part))
    };
    let mut candidates = Vec::new();
    for name in known {
        let lower = name.to_lowercase();
        let edits = strsim::damerau_levenshtein(&given, &lower);
        let is_slip = edits <= given.chars().count().max(lower.chars().count()) / 3;
        if is_slip || is_part(&given, &lower) || is_part(&lower, &given) {
            candidates.push((edits, name));
        }
    }
    let (_, name) = candidates.into_iter().min_by_key(|(edits, _)| *edits)?;
    Some(name)
}

/// The end of a message that suggests the [`nearest`] name. It is empty if none is near.
pub fn suggestion<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    match nearest(given, known) {
        Some(name) => format!("; the nearest name is `{name}`"),
        None => String::new(),
    }
}

/// A size as Spark spells it: `10g`, `512mb`, `2048MiB`. Every unit is a power of 1024.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let invalid = || format!("`{text}` is not a size such as 512m or 10g");
    let lower = text.trim().to_lowercase();
    let unit = lower.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = &lower[..lower.len() - unit.len()];
    let number: u64 = digits.parse().map_err(|_| invalid())?;
    let unit_bytes: u64 = match unit.trim().trim_end_matches('b').trim_end_matches('i') {
        "" => 1,
        "k" => 1 << 10,
        "m" => 1 << 20,
        "g" => 1 << 30,
        "t" => 1 << 40,
        _ => return Err(invalid()),
    };
    match number.checked_mul(unit_bytes) {
        Some(bytes) if bytes > 0 => Ok(bytes),
        _ => Err(invalid()),
    }
}

#[cfg(test)]
mod tests {
    use super::{nearest, shell_word};

    #[test]
    fn a_word_is_quoted_only_if_a_shell_would_change_it() {
        assert_eq!(shell_word("db.sales_2-b"), "db.sales_2-b");
        assert_eq!(shell_word("daily sales"), "'daily sales'");
        assert_eq!(shell_word("$a;b"), "'$a;b'");
        assert_eq!(shell_word("it's"), r"'it'\''s'");
        assert_eq!(shell_word(""), "''");
    }

    #[test]
    fn a_slip_or_a_part_is_near_and_another_word_is_not() {
        let known = ["id", "header", "customer_id", "qty"];
        assert_eq!(nearest("HAEDER", known), Some("header"));
        assert_eq!(nearest("qyt", known), Some("qty"));
        assert_eq!(nearest("cust", known), Some("customer_id"));
        for far in ["", "x", "ok", "banana", "idea_of_mine"] {
            assert_eq!(nearest(far, known), None, "{far}");
        }
    }
}

//! `LIKE`, and the functions of regular expressions.

use regex::Regex;

use super::call::{Compiled, function};
use super::java_regex::{JavaRegex, Match};
use super::maps::map_of;
use super::text::{char_count, characters};
use super::{Bound, Call, Function};
use crate::types::Type;
use crate::value::{Evaluated, Failure, Value};

pub const FUNCTIONS: &[Function] = &[
    function("like(text, pattern[, escape])", "`text LIKE pattern`", like),
    function(
        "ilike(text, pattern[, escape])",
        "`text ILIKE pattern`, which ignores the letter case",
        ilike,
    ),
    function(
        "rlike|regexp|regexp_like(text, regex)",
        "Whether the regex matches anywhere in the text",
        |call| {
            with_regex(call, Type::Boolean, |regex, args| {
                Ok(regex.is_match(args[0].text()).into())
            })
        },
    ),
    function(
        "regexp_count(text, regex)",
        "The number of matches",
        |call| {
            with_regex(call, Type::Int, |regex, args| {
                Ok(regex.matches(args[0].text())?.len().into())
            })
        },
    ),
    function(
        "regexp_substr(text, regex)",
        "The first match, or null if that is empty or there is none",
        |call| {
            with_regex(call, Type::String, |regex, args| {
                let first = regex
                    .first_match(args[0].text())
                    .filter(|found| !found.whole().is_empty());
                Ok(first
                    .map(|found| args[0].part(|text| found.group(0, text)))
                    .into())
            })
        },
    ),
    function(
        "regexp_extract(text, regex[, group])",
        "A group of the first match, by default group 1, or empty text",
        |call| {
            with_regex(
                with_number(call, 2, 1)?,
                Type::String,
                |regex, args| match regex.first_match(args[0].text()) {
                    Some(found) => extract(regex, &found, args),
                    None => Ok(String::new().into()),
                },
            )
        },
    ),
    function(
        "regexp_extract_all(text, regex[, group])",
        "That group of every match",
        |call| {
            with_regex(
                with_number(call, 2, 1)?,
                Type::array(Type::String),
                |regex, args| {
                    regex
                        .matches(args[0].text())?
                        .iter()
                        .map(|found| extract(regex, found, args))
                        .collect()
                },
            )
        },
    ),
    function(
        "regexp_replace(text, regex, new[, start])",
        "The text with each match replaced. `$1` in `new` is a group.",
        |call| {
            let call = with_number(call, 3, 1)?.taking_at(2, &Type::String)?;
            if *call.constant(3)? < Value::Int(1) {
                return Err("the start must be 1 or more".into());
            }
            with_regex(call, Type::String, replace)
        },
    ),
    function(
        "split(text, regex[, limit])",
        "The parts between the matches, at most `limit` of them",
        |call| {
            with_regex(
                with_number(call, 2, -1)?,
                Type::array(Type::String),
                |regex, args| {
                    Ok(split(regex, &args[0], args[1].text(), args[2].int())?
                        .into_iter()
                        .collect())
                },
            )
        },
    ),
    function(
        "str_to_map(text[, between_entries[, after_key]])",
        "A map from text such as `a:1,b:2`. Both separators are regexes.",
        str_to_map,
    ),
];

fn with_number(call: Call, place: usize, default: i64) -> Result<Call, String> {
    call.or_default(place, default, Type::Int)
        .taking_at(place, &Type::Int)
}

/// For a function whose first arguments are a text and a regex.
fn with_regex(
    call: Call,
    ty: Type,
    compute: for<'a> fn(&JavaRegex, &[Value<'a>]) -> Evaluated<'a>,
) -> Bound {
    let call = call.taking(&[Type::String, Type::String])?;
    let regex = Compiled::new(&call.args[1], JavaRegex::new)?;
    call.strict(ty, move |args| {
        regex.with(&args[1], |regex| compute(regex, args))
    })
}

fn check_group(regex: &JavaRegex, number: i64) -> Result<usize, Failure> {
    let group = usize::try_from(number)
        .ok()
        .filter(|group| *group <= regex.group_count());
    group.ok_or_else(|| Failure::Raised(format!("the regex has no group {number}")))
}

fn extract<'a>(regex: &JavaRegex, found: &Match, args: &[Value<'a>]) -> Evaluated<'a> {
    let group = check_group(regex, args[2].int())?;
    Ok(args[0].part(|text| found.group(group, text)))
}

fn replace<'a>(regex: &JavaRegex, args: &[Value<'a>]) -> Evaluated<'a> {
    let start = args[3].int() - 1;
    if start > 0 && start >= char_count(args[0].text()) {
        return Ok(args[0].clone());
    }
    let mut result = characters(args[0].text(), 0..start).to_owned();
    let text = &args[0].text()[result.len()..];
    let invalid = || Failure::Raised(format!("the replacement '{}' is not valid", args[2].text()));
    let mut copied = 0;
    for found in regex.matches(text)? {
        result += &text[copied..found.whole().start];
        push_replacement(&mut result, args[2].text(), regex, &found, text).ok_or_else(invalid)?;
        copied = found.whole().end;
    }
    Ok((result + &text[copied..]).into())
}

/// Adds the template, with the match's groups in place of `$1` and the like. None if it is not valid.
fn push_replacement(
    result: &mut String,
    mut template: &str,
    regex: &JavaRegex,
    found: &Match,
    text: &str,
) -> Option<()> {
    while let Some(offset) = template.find(['$', '\\']) {
        result.push_str(&template[..offset]);
        let rest = &template[offset + 1..];
        template = if template[offset..].starts_with('$') {
            let (group, rest) = group_reference(regex, rest)?;
            result.push_str(found.group(group, text));
            rest
        } else {
            let escaped = rest.chars().next()?;
            result.push(escaped);
            &rest[escaped.len_utf8()..]
        };
    }
    result.push_str(template);
    Some(())
}

/// Reads what follows a `$`: a name in braces, or as many digits as make a group's number.
fn group_reference<'t>(regex: &JavaRegex, text: &'t str) -> Option<(usize, &'t str)> {
    if let Some(braced) = text.strip_prefix('{') {
        let (name, rest) = braced.split_once('}')?;
        return Some((regex.group_named(name)?, rest));
    }
    let digit_count = text.bytes().take_while(u8::is_ascii_digit).count();
    (1..=digit_count).rev().find_map(|length| {
        let group = check_group(regex, text[..length].parse().ok()?).ok()?;
        Some((group, &text[length..]))
    })
}

fn split<'a>(
    regex: &JavaRegex,
    whole: &Value<'a>,
    pattern: &str,
    limit: i64,
) -> Result<Vec<Value<'a>>, Failure> {
    let most_cuts = if limit > 0 {
        limit as usize - 1
    } else {
        usize::MAX
    };
    let cuts: Vec<_> = match pattern {
        "" => whole
            .text()
            .char_indices()
            .map(|(offset, _)| offset..offset)
            .collect(),
        _ => regex
            .matches(whole.text())?
            .iter()
            .map(Match::whole)
            .collect(),
    };
    // An empty match at the start cuts nothing off.
    let cuts = cuts.into_iter().filter(|cut| cut.end > 0);
    let mut parts = Vec::new();
    let mut start = 0;
    for cut in cuts.take(most_cuts) {
        parts.push(whole.part(|text| &text[start..cut.start]));
        start = cut.end;
    }
    parts.push(whole.part(|text| &text[start..]));
    Ok(parts)
}

fn str_to_map(call: Call) -> Bound {
    let call = call
        .or_default(1, String::from(","), Type::String)
        .or_default(2, String::from(":"), Type::String);
    let call = call.taking_all(&Type::String)?;
    let between_entries = JavaRegex::new(call.constant_text(1)?)?;
    let after_key = JavaRegex::new(call.constant_text(2)?)?;
    call.strict(Type::map(Type::String, Type::String), move |args| {
        let mut entries = Vec::new();
        for entry in split(&between_entries, &args[0], args[1].text(), -1)? {
            let mut parts = split(&after_key, &entry, args[2].text(), 2)?.into_iter();
            entries.push((parts.next().into(), parts.next().into()));
        }
        map_of(entries)
    })
}

fn like(call: Call) -> Bound {
    let mut call = call
        .or_default(2, String::from("\\"), Type::String)
        .taking_all(&Type::String)?;
    if call.constant_text(2)?.chars().count() != 1 {
        return Err("the escape must be one character".into());
    }
    // The escape is put before the pattern, so that one text says all that is compiled.
    let escape_and_pattern = vec![call.args.remove(2), call.args.remove(1)];
    call.args.push(super::text::concat(Call::new(
        "concat",
        escape_and_pattern,
    ))?);
    let regex = Compiled::new(&call.args[1], like_regex)?;
    call.strict(Type::Boolean, move |args| {
        regex.with(&args[1], |regex| Ok(regex.is_match(args[0].text()).into()))
    })
}

fn ilike(call: Call) -> Bound {
    let mut call = call.taking_all(&Type::String)?;
    for arg in &mut call.args[..2] {
        *arg = Call::new("lower", vec![arg.clone()]).strict(Type::String, |args| {
            Ok(args[0].text().to_lowercase().into())
        })?;
    }
    like(call)
}

fn like_regex(escape_and_pattern: &str) -> Result<Regex, String> {
    let mut rest = escape_and_pattern.chars();
    let escape = rest.next();
    let pattern = rest.as_str();
    let mut regex = String::from(r"(?s)\A");
    while let Some(letter) = rest.next() {
        regex += &match letter {
            _ if Some(letter) == escape => {
                let escaped = rest
                    .next()
                    .filter(|next| matches!(next, '%' | '_') || *next == letter);
                let escaped = escaped.ok_or(format!(
                    "in the pattern '{pattern}', `{letter}` escapes no wildcard"
                ))?;
                regex::escape(&escaped.to_string())
            }
            '%' => ".*".into(),
            '_' => ".".into(),
            _ => regex::escape(&letter.to_string()),
        };
    }
    Regex::new(&(regex + r"\z")).map_err(|error| error.to_string())
}

//! The manual's page of functions, made from the allow-list.

use super::aggregates::AGGREGATES;
use super::generators::GENERATORS;
use super::rankings::RANKINGS;
use super::{Function, SECTIONS};

const INTRODUCTION: &str = include_str!("reference.md");

/// The text of `docs/sql-functions.md`.
pub fn function_reference() -> String {
    let mut page = String::from(INTRODUCTION);
    for (heading, lists) in SECTIONS {
        page += &section(heading, "", lists.iter().copied().flatten());
    }
    let usage = "A generator stands alone in a select list, or follows `LATERAL VIEW`.\n\n";
    page += &section("Generators", usage, GENERATORS);
    let usage = "These take `DISTINCT` and `FILTER (WHERE ...)`, or `OVER (...)`.\n\n";
    page += &section("Aggregates", usage, AGGREGATES);
    page + &section(
        "Window functions",
        "These need `OVER (... ORDER BY ...)`.\n\n",
        RANKINGS,
    )
}

fn section<'f, Planner: 'f>(
    heading: &str,
    preface: &str,
    functions: impl IntoIterator<Item = &'f Function<Planner>>,
) -> String {
    let mut text = format!(
        "\n## {heading}\n\n{preface}| Function | Gives | Other names |\n| --- | --- | --- |\n"
    );
    for function in functions {
        let others: Vec<String> = function
            .names()
            .skip(1)
            .map(|name| format!("`{name}`"))
            .collect();
        text += &format!(
            "| `{}{}` | {} | {} |\n",
            function.name(),
            function.parameters(),
            function.gives,
            others.join(", ")
        );
    }
    text
}

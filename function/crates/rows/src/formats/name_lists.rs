//! Lists of names, as people write them in options.

/// The items of a comma list that are not blank. A comma within backquotes is part of a name.
pub fn items(list: &str) -> Result<Vec<&str>, String> {
    let mut is_quoted = false;
    let ends_item = |character: char| {
        is_quoted ^= character == '`';
        character == ',' && !is_quoted
    };
    let mut items: Vec<&str> = list.split(ends_item).map(str::trim).collect();
    items.retain(|item| !item.is_empty());
    if is_quoted {
        return Err("a backquote is not closed".into());
    }
    Ok(items)
}

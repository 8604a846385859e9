//! The `dataAddress` option: a sheet, a range of cells, or both, as in `'My sheet'!B3:F20`.

use std::fmt;

use landfall_base::error::{Error, Result};

const WHOLE_SHEET: &str = "A1";

/// Both count from 0.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Position {
    pub row: u32,
    pub column: u32,
}

impl Position {
    /// From a cell's name, such as `B3` or `$B$3`.
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().replace('$', "").to_uppercase();
        let (letters, digits) = text.split_at(text.find(|c: char| !c.is_ascii_uppercase())?);
        if !(1..=3).contains(&letters.len()) {
            return None;
        }
        let mut column_number = 0;
        for letter in letters.bytes() {
            column_number = column_number * 26 + u32::from(letter - b'A') + 1;
        }
        Some(Self {
            row: digits.parse::<u32>().ok()?.checked_sub(1)?,
            column: column_number - 1,
        })
    }
}

impl From<(u32, u32)> for Position {
    fn from((row, column): (u32, u32)) -> Self {
        Self { row, column }
    }
}

/// The cell's name, such as `B3`.
impl fmt::Display for Position {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut letters = String::new();
        let mut column_number = u64::from(self.column) + 1;
        while column_number > 0 {
            column_number -= 1;
            letters.insert(0, char::from(b'A' + (column_number % 26) as u8));
            column_number /= 26;
        }
        write!(out, "{letters}{}", u64::from(self.row) + 1)
    }
}

/// A rectangle of cells, which includes both corners.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Area {
    first: Position,
    last: Position,
}

impl Area {
    /// From `B3:F20`, or from `B3`, which reaches to the end of the sheet.
    fn parse(text: &str) -> Option<Self> {
        let Some((first, last)) = text.split_once(':') else {
            return Some(Self {
                first: Position::parse(text)?,
                last: Position {
                    row: u32::MAX,
                    column: u32::MAX,
                },
            });
        };
        Some(Self::between(
            Position::parse(first)?,
            Position::parse(last)?,
        ))
    }

    /// As in Excel, any two opposite corners will do, in either order.
    fn between(one: Position, other: Position) -> Self {
        Self {
            first: Position {
                row: one.row.min(other.row),
                column: one.column.min(other.column),
            },
            last: Position {
                row: one.row.max(other.row),
                column: one.column.max(other.column),
            },
        }
    }

    pub fn without_first_rows(mut self, count: usize) -> Self {
        let count = u32::try_from(count).unwrap_or(u32::MAX);
        self.first.row = self.first.row.saturating_add(count);
        self
    }

    pub fn first_column(&self) -> usize {
        self.first.column as usize
    }

    /// None if it reaches to the end of the sheet.
    pub fn width(&self) -> Option<usize> {
        let after_last = self.last.column.checked_add(1)?;
        Some(after_last.saturating_sub(self.first.column) as usize)
    }

    pub fn contains(&self, position: Position) -> bool {
        (self.first.row..=self.last.row).contains(&position.row)
            && (self.first.column..=self.last.column).contains(&position.column)
    }
}

#[derive(Debug, PartialEq)]
pub struct Address {
    pub sheet: String,
    pub area: Area,
}

impl Address {
    /// None if `range` is not one. Without it, the address is all of the sheet.
    pub fn on_sheet(sheet: &str, range: Option<&str>) -> Option<Self> {
        Some(Self {
            sheet: sheet.into(),
            area: Area::parse(range.unwrap_or(WHOLE_SHEET))?,
        })
    }

    /// What the option leaves out is the first of `sheets`, and all of a sheet.
    pub fn resolve(option: Option<&str>, sheets: &[String]) -> Result<Self> {
        let text = option.unwrap_or_default();
        let (sheet, area) = if option.is_none() {
            (sheets.first(), WHOLE_SHEET)
        } else if let Some(sheet) = find_sheet(text, sheets) {
            (Some(sheet), WHOLE_SHEET)
        } else if let Some((name, area)) = text.rsplit_once('!') {
            (find_sheet(name, sheets), area)
        } else {
            (sheets.first(), text)
        };
        match (sheet.cloned(), Area::parse(area)) {
            (Some(sheet), Some(area)) => Ok(Self { sheet, area }),
            _ => Err(Error::Quarantine(format!(
                "`dataAddress` names no sheet or range of this workbook, whose sheets are {}",
                sheets.join(", ")
            ))),
        }
    }
}

/// The name may be in any letter case, and quoted as in a formula.
fn find_sheet<'a>(name: &str, sheets: &'a [String]) -> Option<&'a String> {
    let name = name
        .trim()
        .trim_matches('\'')
        .replace("''", "'")
        .to_lowercase();
    sheets.iter().find(|sheet| sheet.to_lowercase() == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(option: &str) -> Option<Address> {
        Address::resolve(Some(option), &["First".into(), "Jo's".into(), "B2".into()]).ok()
    }

    #[test]
    fn an_address_names_a_sheet_and_two_corners() {
        let address = resolve("'jo''s'!$b$3:AA10").unwrap();
        assert_eq!(address.sheet, "Jo's");
        assert_eq!(address.area.first, Position { row: 2, column: 1 });
        assert_eq!(address.area.last, Position { row: 9, column: 26 });
    }

    #[test]
    fn the_corners_may_come_in_any_order() {
        for range in ["F20:B3", "B20:F3", "F3:B20"] {
            assert_eq!(resolve(range).unwrap(), resolve("B3:F20").unwrap());
        }
    }

    #[test]
    fn a_position_is_shown_as_it_is_written() {
        for name in ["A1", "Z9", "AA10", "AZ1", "XFD1048576"] {
            assert_eq!(Position::parse(name).unwrap().to_string(), name);
        }
    }

    #[test]
    fn a_name_alone_is_a_sheet_before_it_is_a_cell() {
        assert_eq!(resolve("B2").unwrap().sheet, "B2");
        assert_eq!(resolve("B3").unwrap().sheet, "First");
        assert_eq!(resolve("Other"), None);
        assert_eq!(resolve("A0"), None);
    }
}

//! A row that the reader offers to its sink as text, before it has been split.

use std::cell::OnceCell;

use super::splitter::{Cell, Splitter, Window, row_length};
use crate::formats::grid::Grid;
use crate::schema::record::Tape;

/// For each name of the header, the index of the table's column that it fills, if there is one.
pub type Placement = Vec<Option<usize>>;

/// The row is no comment, and its first cell is filled.
pub struct Cells<'a> {
    /// It may end before the row does, or after it.
    pub(super) window: Window<'a>,
    pub(super) splitter: &'a Splitter<'a>,
    pub(super) grid: &'a Grid<'a>,
    /// The sink works it out at the first row, and the reader keeps it for as long as the header
    /// holds. None if the sink can take no row under this header.
    pub(crate) placement: &'a OnceCell<Option<Placement>>,
}

impl<'a> Cells<'a> {
    /// What the cells' spans point into.
    #[inline(always)]
    pub(crate) fn text(&self) -> &'a [u8] {
        self.window.bytes
    }

    /// How many names the header has.
    pub(crate) fn width(&self) -> usize {
        self.grid.names()
    }

    pub(crate) fn name(&self, position: usize) -> &'a [u8] {
        self.grid.name(position)
    }

    #[inline(always)]
    pub(crate) fn is_null(&self, content: &[u8]) -> bool {
        self.grid.is_null(content)
    }

    /// None if it is broken, or would give a warning.
    #[inline(always)]
    pub(crate) fn cell_at(&self, start: usize, tape: &mut Tape) -> Option<Cell> {
        let cell = self.splitter.cell(self.window, start, tape).ok()?;
        (!cell.has_stray_quotes).then_some(cell)
    }

    /// Where the next cell starts. None after the last.
    #[inline(always)]
    pub(crate) fn start_after(&self, cell: &Cell) -> Option<usize> {
        self.splitter.start_after(self.window.bytes, cell)
    }

    /// With its line break. None if the row may go on past the window.
    #[inline(always)]
    pub(crate) fn row_length(&self, last: &Cell) -> Option<usize> {
        row_length(self.window, last.end).ok()
    }
}

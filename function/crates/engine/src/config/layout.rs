//! Refuses locations that would feed a stream its own output, or let upkeep delete what is not its own.

use landfall_base::error::Result;
use landfall_rows::formats::is_hidden_folder;
use landfall_storage::Location;

use super::{CleanSource, FlowConfig, Kind, StreamConfig, folder_in_name};
use crate::discovery::Selector;

/// The folders that a stream or a flow writes.
struct Writer<'a> {
    kind: Kind,
    name: &'a str,
    table: &'a Location,
    rejects_table: Option<&'a Location>,
    checkpoint: &'a Location,
    /// Whether `table` and `checkpoint` are one folder, which holds those of many streams.
    has_checkpoints_among_tables: bool,
}

impl<'a> Writer<'a> {
    fn of_stream(stream: &'a StreamConfig) -> Self {
        Self {
            kind: Kind::Stream,
            name: &stream.name,
            table: &stream.table,
            rejects_table: None,
            checkpoint: &stream.checkpoint,
            has_checkpoints_among_tables: stream.has_checkpoints_among_tables(),
        }
    }

    fn of_flow(flow: &'a FlowConfig) -> Self {
        Self {
            kind: Kind::Flow,
            name: &flow.name,
            table: &flow.table,
            rejects_table: Some(&flow.rejects_table),
            checkpoint: &flow.checkpoint,
            has_checkpoints_among_tables: false,
        }
    }

    fn tables(&self) -> impl Iterator<Item = &'a Location> {
        [self.table].into_iter().chain(self.rejects_table)
    }
}

/// Each is compared with itself too.
pub(super) fn check(streams: &[StreamConfig], flows: &[FlowConfig]) -> Result<()> {
    let mut writers: Vec<Writer> = streams.iter().map(Writer::of_stream).collect();
    writers.extend(flows.iter().map(Writer::of_flow));
    for stream in streams {
        let selector = Selector::new(stream)?;
        let refuse = |cause| Kind::Stream.refuse(&stream.name, cause);
        check_move_destination(stream).map_err(refuse)?;
        for writer in &writers {
            check_source(stream, &selector, writer).map_err(refuse)?;
        }
        if stream.options.table_per_folder {
            check_room_for_folders(stream, streams, &writers).map_err(refuse)?;
        }
    }
    for writer in writers.iter().filter(|it| !it.has_checkpoints_among_tables) {
        let refuse = |cause| writer.kind.refuse(writer.name, cause);
        for other in &writers {
            check_checkpoint(writer, other).map_err(refuse)?;
        }
        for table in flows.iter().flat_map(FlowConfig::tables_read) {
            check_apart(writer.checkpoint, table).map_err(refuse)?;
        }
    }
    for flow in flows {
        for other in &writers {
            check_tables(flow, other).map_err(|cause| Kind::Flow.refuse(&flow.name, cause))?;
        }
    }
    Ok(())
}

/// Checks that no folder which may come to `whole`, a stream with `tablePerFolder`, can meet another's.
fn check_room_for_folders(
    whole: &StreamConfig,
    streams: &[StreamConfig],
    writers: &[Writer],
) -> Result<(), String> {
    for writer in writers {
        for folder in writer.tables().chain([writer.checkpoint]) {
            let in_source = whole.source.below(folder);
            if in_source.is_some_and(|path| !path.split('/').any(is_hidden_folder)) {
                return Err(format!("{folder} is inside the source. Move it out"));
            }
            let is_in_the_way = folder.overlaps(&whole.checkpoint)
                || (folder.overlaps(&whole.table) && !folder.is_table_name());
            if is_in_the_way && writer.name != whole.name {
                return Err(format!(
                    "with `tablePerFolder`, its `table` and `checkpoint` are its own, and `{}` \
                     writes {folder}. Keep them apart",
                    writer.name
                ));
            }
        }
    }
    for other in streams.iter().filter(|other| other.name != whole.name) {
        if other.cleans_its_source() && other.source.overlaps(&whole.source) {
            return Err(format!(
                "`{}` would clean the files of a new folder before this stream has found it. Keep \
                 their sources apart",
                other.name
            ));
        }
        if folder_in_name(&whole.name, &other.name).is_some() {
            return Err(format!(
                "`{}` has the name of one of its folders' streams",
                other.name
            ));
        }
        if other.options.table_per_folder && other.table == whole.table {
            return Err(format!(
                "`{}` has its tables in the same schema",
                other.name
            ));
        }
    }
    Ok(())
}

fn check_move_destination(stream: &StreamConfig) -> Result<(), String> {
    let CleanSource::Move(destination) = &stream.options.clean_source else {
        return Ok(());
    };
    for folder in [&stream.source, &stream.table, &stream.checkpoint] {
        if folder.below(destination).is_some() {
            return Err(format!(
                "`cleanSource.moveDestination` is inside {folder}. Choose a folder outside the \
                 source, the table and the checkpoint"
            ));
        }
    }
    Ok(())
}

/// Checks that `stream` would not read what `writer` writes.
fn check_source(stream: &StreamConfig, selector: &Selector, writer: &Writer) -> Result<(), String> {
    let source = &stream.source;
    let tables = writer.tables().map(|table| ("table", table));
    for (kind, folder) in tables.chain([("checkpoint", writer.checkpoint)]) {
        if folder.below(source).is_some() {
            return Err(format!(
                "the source {source} is inside the {kind} {folder}. Keep them apart"
            ));
        }
        if selector.would_read(folder) {
            return Err(format!(
                "the {kind} {folder} is inside the source {source}, and would be read as source \
                 files. Move it out"
            ));
        }
    }
    Ok(())
}

/// Checks that the checkpoint of `writer` is apart from the tables and the checkpoint of `other`.
fn check_checkpoint(writer: &Writer, other: &Writer) -> Result<(), String> {
    let checkpoint = writer.checkpoint;
    for table in other.tables() {
        check_apart(checkpoint, table)?;
    }
    if other.name != writer.name && other.checkpoint == checkpoint {
        return Err(format!(
            "it shares the checkpoint {checkpoint} with `{}`. Give each {} a `checkpoint` of \
             its own",
            other.name, other.kind
        ));
    }
    Ok(())
}

fn check_apart(checkpoint: &Location, table: &Location) -> Result<(), String> {
    if table.below(checkpoint).is_some() {
        return Err(format!(
            "the checkpoint {checkpoint} is inside the table's folder, where VACUUM would delete \
             it. Put it beside the table"
        ));
    }
    if checkpoint.below(table).is_some() {
        return Err(format!(
            "the table {table} is inside the checkpoint {checkpoint}. Keep them apart"
        ));
    }
    Ok(())
}

/// Checks that the tables of `flow` are its own, and are apart from those of `other`.
fn check_tables(flow: &FlowConfig, other: &Writer) -> Result<(), String> {
    let rejects = &flow.rejects_table;
    // `rebuild` empties the rejects table, and asks first only if the table has others' rows.
    let is_shared = other.rejects_table == Some(rejects) && *other.table != flow.table;
    if is_shared || other.table == rejects {
        return Err(format!(
            "its rejects table {rejects} is a table of `{}` too. Give it a `rejectsTable` of its own",
            other.name
        ));
    }
    for own in [&flow.table, rejects] {
        for table in other.tables().chain(flow.tables_read()) {
            if own != table && own.below(table).or(table.below(own)).is_some() {
                return Err(format!(
                    "one of the tables {own} and {table} is inside the other, where VACUUM would \
                     delete it. Keep them apart"
                ));
            }
        }
    }
    Ok(())
}

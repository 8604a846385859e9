//! Catching up with the source, a batch at a time.

use chrono::DateTime;
use landfall_base::error::{Error, Result};
use landfall_base::text::shell_word;
use landfall_delta::Snapshot;
use landfall_rows::schema::Schema;
use landfall_sql::TableName;
use tracing::{Instrument, debug_span};

use super::batch::{Drafts, FlowBatch};
use super::plan::Plan;
use super::source::{Portion, next_portion};
use super::table_rules::FlowRules;
use super::{Flow, scan};
use crate::checkpoint::{FlowState, Position, SourcePosition};
use crate::deadline::Deadline;
use crate::protocol::Outcome;
use crate::table_rules::TableRules;

/// After this many batches in a row that another writer has spoilt, trying at once will not help.
const MOST_RESTARTS: u32 = 100;

/// How far a flow has got.
#[derive(Debug, Clone, PartialEq)]
pub enum Progress {
    CaughtUp,
    OutOfTime,
    /// A table that it reads does not exist yet.
    Waiting(String),
}

/// Where a flow that has a checkpoint stands.
pub(super) struct Standing {
    pub last_batch: Position,
    pub table: Snapshot,
    /// None before its first batch.
    pub state: Option<FlowState>,
}

/// What a flow would do next.
pub(super) enum Next {
    Wait(String),
    Read(Box<Reading>),
}

pub(super) struct Reading {
    pub source: Snapshot,
    pub plan: Plan,
    pub start: SourcePosition,
    pub portion: Portion,
}

/// The tables that a flow reads, with its query planned on them.
pub(super) enum Inputs {
    Absent(String),
    Present(Box<(Snapshot, Plan)>),
}

impl Inputs {
    /// For a command, which does not wait for a table that is absent.
    pub fn into_plan(self) -> Result<Plan> {
        match self {
            Self::Absent(reason) => Err(Error::Stop(reason)),
            Self::Present(inputs) => Ok(inputs.1),
        }
    }
}

enum Step {
    Ended(Progress),
    /// It committed a batch, and the source has more.
    Advanced,
    StartAgain,
}

impl Flow {
    /// Reads all that is new in the source, or as much as it can begin by the deadline.
    pub async fn catch_up(&self, deadline: &Deadline) -> Result<Progress> {
        let mut restarts = 0;
        while restarts < MOST_RESTARTS {
            let standing = self.standing().await?;
            let began_at = standing.as_ref().map(|standing| standing.last_batch);
            let step = self.step(standing, deadline);
            match step
                .instrument(debug_span!("batch", flow = self.name()))
                .await
            {
                Ok(Step::Ended(progress)) => return Ok(progress),
                Ok(Step::Advanced) => restarts = 0,
                Ok(Step::StartAgain) => restarts += 1,
                // What another instance has read meanwhile may rightly be gone.
                Err(Error::Stop(_)) if self.has_moved_on_from(began_at).await? => restarts += 1,
                Err(error) => return Err(error),
            }
            if deadline.has_passed() {
                return Ok(Progress::OutOfTime);
            }
        }
        Err(Error::Retry(
            "other writers keep changing the flow's table".into(),
        ))
    }

    /// None if the flow has not begun.
    pub(super) async fn standing(&self) -> Result<Option<Standing>> {
        let Some(view) = self.views.latest().await? else {
            return Ok(None);
        };
        if view.metadata().adopted && view.summary().flow.is_none() {
            return Err(Error::Stop(format!(
                "its checkpoint was made anew, and `landfall rebuild --flow {}` has yet to finish",
                shell_word(self.name())
            )));
        }
        Ok(Some(Standing {
            last_batch: view.position(),
            table: view.snapshot().clone(),
            state: view.summary().flow.clone(),
        }))
    }

    pub(super) async fn has_moved_on_from(&self, batch: Option<Position>) -> Result<bool> {
        Ok(self.views.latest().await?.map(|view| view.position()) != batch)
    }

    async fn step(&self, standing: Option<Standing>, deadline: &Deadline) -> Result<Step> {
        // The next batch's state takes the place of the one that names these rejects.
        self.rejects.finish().await?;
        let reading = match self.next(standing.as_ref()).await? {
            Next::Wait(reason) => return Ok(Step::Ended(Progress::Waiting(reason))),
            Next::Read(reading) => *reading,
        };
        let Some(standing) = standing else {
            let table = self.table.open().await?;
            let schema = reading
                .plan
                .schema_for(&self.config, table.as_ref().map(|it| &*it.schema))?;
            if !reading.portion.has_rows() {
                return Ok(Step::Ended(Progress::CaughtUp));
            }
            // The version to begin with is chosen anew, now that the source's upkeep knows of this flow.
            self.begin(table.is_none().then_some(&schema)).await?;
            return Ok(Step::StartAgain);
        };
        let note_settings = || self.checkpoint.note_settings(&self.config.settings);
        self.settings_noted.get_or_try_init(note_settings).await?;
        if !reading.portion.is_worth_a_commit(self.clock().now()) {
            return Ok(Step::Ended(Progress::CaughtUp));
        }
        self.run_batch(&standing, reading, deadline).await
    }

    /// Creates the checkpoint, and first the table if it is given a schema.
    pub(super) async fn begin(&self, schema: Option<&Schema>) -> Result<()> {
        if let Some(schema) = schema {
            self.table
                .create(schema, &self.config.table_properties)
                .await?;
        }
        self.views.begin().await
    }

    /// Reads no rows, and writes nothing. It fails wherever the flow would stop before its first row.
    pub(super) async fn next(&self, standing: Option<&Standing>) -> Result<Next> {
        let (source, plan) = match self.inputs().await? {
            Inputs::Absent(reason) => return Ok(Next::Wait(reason)),
            Inputs::Present(inputs) => *inputs,
        };
        if let Some(standing) = standing {
            self.check_method(standing)?;
            let schema = plan.schema_for(&self.config, Some(&standing.table.schema))?;
            let rules = TableRules::of(&standing.table);
            FlowRules::new(&self.config, &plan, &rules, &schema, DateTime::default())?;
        }
        let start = match standing.and_then(|standing| standing.state.as_ref()) {
            None => SourcePosition::whole(source.version),
            Some(state) if state.source_id == source.id() => state.position.clone(),
            Some(_) => {
                return Err(Error::Stop(format!(
                    "the source {} is another table than the one that the flow has read. Correct \
                     `from`, or run `landfall rebuild --flow {}`",
                    self.config.source,
                    shell_word(self.name())
                )));
            }
        };
        let portion =
            next_portion(&self.source.table, &start, source.version, &self.config).await?;
        portion.check_is_after_alter(&source, &self.config)?;
        Ok(Next::Read(Box::new(Reading {
            source,
            plan,
            start,
            portion,
        })))
    }

    fn check_method(&self, standing: &Standing) -> Result<()> {
        let Some(state) = &standing.state else {
            return Ok(());
        };
        if state.keyed.as_ref().map(|keyed| &keyed.method) == self.config.method() {
            return Ok(());
        }
        Err(Error::Stop(format!(
            "its table was written with another `write`, `keys` or `sequenceBy`, or `exceptColumns` \
             has gained or lost the sequence. Change that back, or run `landfall rebuild --flow {}`",
            shell_word(self.name())
        )))
    }

    pub(super) async fn inputs(&self) -> Result<Inputs> {
        let Some(source) = self.source.latest().await? else {
            let location = &self.config.source;
            return Ok(Inputs::Absent(format!(
                "its source {location} does not exist yet"
            )));
        };
        let mut lookups = Vec::new();
        for (name, lookup) in &self.lookups {
            let Some(snapshot) = lookup.latest().await? else {
                let location = &lookup.table.location;
                return Ok(Inputs::Absent(format!(
                    "its lookup `{name}`, {location}, does not exist yet"
                )));
            };
            lookups.push(scan::without_rows(TableName::Name(name.clone()), &snapshot));
        }
        let plan = Plan::new(&self.config, &source, &lookups)?;
        Ok(Inputs::Present(Box::new((source, plan))))
    }

    async fn run_batch(
        &self,
        standing: &Standing,
        reading: Reading,
        deadline: &Deadline,
    ) -> Result<Step> {
        let drafts = Drafts::default();
        let batch = FlowBatch {
            flow: self,
            follows: standing.last_batch,
            state: standing.state.as_ref(),
            source: reading.source,
            portion: reading.portion,
            deadline,
            drafts: &drafts,
        };
        let outcome = self.protocol.run(batch).await;
        drafts.delete(self).await;
        let Outcome::Committed(prepared, committed) = outcome? else {
            return Ok(Step::StartAgain);
        };

        let FlowBatch {
            portion, source, ..
        } = &prepared.batch;
        self.warn_about(portion);
        if standing.state.is_none() {
            self.warn_of_ties(portion, &prepared.written);
        }
        if portion.has_rows() {
            self.announce(&prepared.written, committed, prepared.started);
        }
        self.after_commit().await?;
        if portion.end.version > source.version {
            return Ok(Step::Ended(Progress::CaughtUp));
        }
        Ok(Step::Advanced)
    }

    pub(super) async fn after_commit(&self) -> Result<()> {
        self.upkeep.steps.followers.wake();
        self.rejects.finish().await?;
        self.upkeep.after_commit().await;
        Ok(())
    }
}

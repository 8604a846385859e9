//! The poison queue, where the host puts a message whose invocations failed too often.

use std::time::Duration;

use futures::future::try_join_all;
use landfall_base::error::Result;
use landfall_storage::queue::{Message, Queues};
use tracing::info;

use super::consumer::Consumer;
use crate::deadline::Deadline;
use crate::discovery::events;

/// So many of the messages that stay are made visible again at once. The rest show by themselves.
const MOST_SHOWN_AGAIN: usize = 100;

impl Consumer {
    /// Moves storage events from the poison queue back to the queue. They got there through no fault
    /// of their own, in an outage or beside a file that killed the process.
    pub async fn revive_poisoned(&self, deadline: &Deadline) -> Result<()> {
        let Some(queues) = &self.queues else {
            return Ok(());
        };
        let mut left = queues.poison.length().await?;
        let mut revived = 0;
        let mut not_events = Vec::new();
        while left > 0 && !deadline.has_passed() {
            let messages = queues.poison.receive(self.settings.visibility).await?;
            if messages.is_empty() {
                break;
            }
            left = left.saturating_sub(messages.len() as u64);
            let (events, others): (Vec<_>, Vec<_>) = messages
                .into_iter()
                .partition(|message| events::parse(&message.text).is_some());
            not_events.extend(others);
            try_join_all(events.iter().map(|message| move_back(queues, message))).await?;
            revived += events.len() as u64;
        }
        // They are there to be read by someone, so they do not stay hidden.
        for message in not_events.iter().take(MOST_SHOWN_AGAIN) {
            let _ = queues.poison.renew(message, Duration::ZERO).await;
        }
        if revived > 0 {
            info!(
                event = "poison_revived",
                numMessages = revived,
                "moved {revived} storage events from the poison queue back to the queue"
            );
        }
        Ok(())
    }
}

async fn move_back(queues: &Queues, message: &Message) -> Result<()> {
    queues.main.send(&message.text).await?;
    queues.poison.delete(message).await
}

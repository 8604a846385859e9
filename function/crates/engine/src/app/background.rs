//! The upkeep after a commit, in a task of its own, so that the next batch does not wait for it.

use std::sync::Arc;

use landfall_base::memory::MIB;
use parking_lot::Mutex;
use tokio::sync::MutexGuard;
use tokio::task::JoinHandle;

use crate::discovery::Candidate;
use crate::permit::permit_to_work;
use crate::upkeep::Upkeep;

/// A batch of up to this many bytes may run beside any upkeep.
const SMALL_BATCH: u64 = 8 * MIB as u64;

pub(super) struct BackgroundUpkeep {
    upkeep: Arc<Upkeep>,
    work: Mutex<Work>,
    /// Held by a large batch, and by upkeep that writes a generation or a log checkpoint. That takes
    /// as much memory as a batch, and the budget does not count it.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Work {
    /// Whether a batch has ended since upkeep last began.
    is_wanted: bool,
    is_running: bool,
    /// The task, until someone waits for it.
    unclaimed: Option<JoinHandle<()>>,
}

/// The task while someone waits for it. If that one is cancelled, it is left for the next.
struct Claim<'a> {
    work: &'a Mutex<Work>,
    task: Option<JoinHandle<()>>,
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        if let Some(task) = self.task.take_if(|task| !task.is_finished()) {
            self.work.lock().unclaimed.get_or_insert(task);
        }
    }
}

impl BackgroundUpkeep {
    pub fn new(upkeep: Arc<Upkeep>) -> Arc<Self> {
        Arc::new(Self {
            upkeep,
            work: Mutex::default(),
            turn: Default::default(),
        })
    }

    /// Waits until these files may be loaded. The result is to be held while they are.
    pub async fn make_room_for(&self, files: &[Candidate]) -> Option<MutexGuard<'_, ()>> {
        let bytes = files
            .iter()
            .try_fold(0_u64, |sum, file| sum.checked_add(file.size?));
        if bytes.is_some_and(|bytes| bytes <= SMALL_BATCH) {
            return None;
        }
        Some(self.turn.lock().await)
    }

    /// Starts upkeep or, if it is running, has it look once more before it ends.
    pub fn request(self: &Arc<Self>) {
        let mut work = self.work.lock();
        work.is_wanted = true;
        if !work.is_running {
            work.is_running = true;
            work.unclaimed = Some(tokio::spawn(self.clone().run()));
        }
    }

    /// Waits for the upkeep, unless another caller does. One invocation is enough to keep the instance
    /// alive, and if all waited, the host would hand over no more messages.
    pub async fn wait_unless_claimed(&self) {
        let task = self.work.lock().unclaimed.take();
        let mut claim = Claim {
            work: &self.work,
            task,
        };
        if let Some(task) = &mut claim.task {
            let _ = task.await;
        }
    }

    async fn run(self: Arc<Self>) {
        while self.take_request() {
            let _permit = permit_to_work().await;
            let _turn = match self.upkeep.has_long_history().await {
                true => Some(self.turn.lock().await),
                false => None,
            };
            // In a task of its own, so that a panic does not end upkeep for good.
            let upkeep = self.upkeep.clone();
            let _ = tokio::spawn(async move { upkeep.after_commit().await }).await;
        }
    }

    fn take_request(&self) -> bool {
        let mut work = self.work.lock();
        work.is_running = std::mem::take(&mut work.is_wanted);
        work.is_running
    }
}

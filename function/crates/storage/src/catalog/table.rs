//! One name of a table: finding what it stands for, and changing that table.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use landfall_base::error::{Error, Result};
use parking_lot::Mutex;
use reqwest::StatusCode;
use serde_json::{Value, json};

use super::client::{Call, Purpose, Reply};
use super::credentials::Scope;
use super::names::FullName;
use super::registration::{Commits, LoadedTable, Registration, TableInfo};
use super::vendor::Vendor;
use crate::location::Location;
use crate::place::Place;

/// A table of the catalog, and the way to its files.
#[derive(Clone)]
pub struct Found {
    pub registration: Arc<Registration>,
    pub folder: Place,
}

/// How the catalog took an update.
pub enum Updated {
    Applied,
    /// It did not apply this request. It may have applied an earlier copy of it.
    Declined(Error),
    /// The table has as many unpublished commits as it may have, or the catalog throttles.
    Throttled(Error),
    /// It may be applied, now or later.
    Unknown(Error),
}

impl Updated {
    pub fn into_result(self) -> Result<()> {
        match self {
            Self::Applied => Ok(()),
            Self::Declined(cause) | Self::Throttled(cause) | Self::Unknown(cause) => Err(cause),
        }
    }
}

/// All who use one name in a process share this, and so know of the same commits.
pub struct CatalogTable {
    pub name: FullName,
    pub(super) vendor: Arc<Vendor>,
    found: Mutex<Option<Found>>,
    /// Held during a request whose answer is noted, so that an older answer never replaces a newer.
    request_lock: tokio::sync::Mutex<()>,
    first_folder: Mutex<Option<Location>>,
    has_moved: AtomicBool,
}

/// Of the Delta API.
pub(super) fn schema_path<'a>(name: &'a FullName, rest: &[&'a str]) -> Vec<&'a str> {
    let (catalog, schema) = (&name.catalog, &name.schema);
    [
        &["delta", "v1", "catalogs", catalog, "schemas", schema],
        rest,
    ]
    .concat()
}

pub(super) fn table_path<'a>(name: &'a FullName, rest: &[&'a str]) -> Vec<&'a str> {
    schema_path(name, &[&["tables", &name.name], rest].concat())
}

/// For the refusal of a write to a managed table. A catalog may admit only the clients that it knows.
pub(super) fn offering_an_external_table(refusal: Error) -> Error {
    match refusal {
        Error::Stop(cause) => Error::Stop(format!(
            "{cause}. If the catalog does not admit Landfall to managed tables, name an external \
             table"
        )),
        other => other,
    }
}

impl CatalogTable {
    pub(super) fn new(name: FullName, vendor: Arc<Vendor>) -> Self {
        Self {
            name,
            vendor,
            found: Mutex::default(),
            request_lock: Default::default(),
            first_folder: Mutex::default(),
            has_moved: AtomicBool::new(false),
        }
    }

    /// Asks the catalog. None if it has no such table.
    pub async fn load(&self) -> Result<Option<Arc<Registration>>> {
        let _guard = self.request_lock.lock().await;
        match self.ask().await? {
            Some(registration) => Ok(Some(self.note(registration)?)),
            None => {
                *self.found.lock() = None;
                Ok(None)
            }
        }
    }

    /// The catalog's last answer. It is asked if it has given none.
    pub async fn known(&self) -> Result<Arc<Registration>> {
        Ok(self.found().await?.registration)
    }

    /// Where its files are. None if there is no such table.
    pub async fn folder(&self) -> Result<Option<Location>> {
        Ok(self.find().await?.map(|found| found.folder.location))
    }

    /// Whether the name has stood for more than one folder, so that files may have gone to another.
    pub fn has_moved(&self) -> bool {
        self.has_moved.load(Ordering::SeqCst)
    }

    async fn find(&self) -> Result<Option<Found>> {
        if self.found.lock().is_none() {
            self.load().await?;
        }
        Ok(self.found.lock().clone())
    }

    /// The catalog's last answer with the folder, which stays that table's whatever the name comes to stand for.
    pub async fn found(&self) -> Result<Found> {
        let absent = || Error::Retry(format!("the catalog has no table {}", self.name));
        self.find().await?.ok_or_else(absent)
    }

    async fn ask(&self) -> Result<Option<Registration>> {
        let (client, name) = (&self.vendor.client, &self.name);
        let purpose = Purpose {
            action: format!("find the table {name}"),
            grants: "SELECT",
        };
        if client.has_delta_api(&name.catalog).await? {
            let reply = client.send(&Call::get(&table_path(name, &[]))).await?;
            if reply.says_absent() {
                return Ok(None);
            }
            if !reply.is("UnsupportedTableFormatException") {
                let loaded: LoadedTable = reply.expect_json(&purpose)?;
                let registration = loaded.into_registration(name)?;
                self.check_if_new(&registration, &purpose).await?;
                return Ok(Some(registration));
            }
        }
        let reply = self.ask_older_api().await?;
        if reply.says_absent() {
            return Ok(None);
        }
        let info = TableInfo(reply.expect_json(&purpose)?);
        Ok(Some(info.into_registration(name)?))
    }

    async fn ask_older_api(&self) -> Result<Reply> {
        // Unless it is told not to, the catalog shows these two kinds as managed tables.
        let call = Call::get(&["tables", &self.name.to_string()])
            .with("read_streaming_table_as_managed", "false")
            .with("read_materialized_view_as_managed", "false");
        self.vendor.client.send(&call).await
    }

    /// Names an obstacle that the Delta API is silent about. One that comes later makes the catalog
    /// refuse the next credential.
    async fn check_if_new(&self, registration: &Registration, purpose: &Purpose) -> Result<()> {
        if self.folder_if_same(registration).is_some() {
            return Ok(());
        }
        match self.ask_older_api().await? {
            reply if reply.status.is_success() => TableInfo(reply.json()?).check(&self.name),
            reply if reply.is_passing() => Err(reply.failure(purpose)),
            _ => Ok(()),
        }
    }

    fn folder_if_same(&self, registration: &Registration) -> Option<Place> {
        let found = self.found.lock().clone()?;
        let known = &found.registration;
        let is_same = known.id == registration.id && known.location == registration.location;
        is_same.then_some(found.folder)
    }

    fn note(&self, registration: Registration) -> Result<Arc<Registration>> {
        let folder = match self.folder_if_same(&registration) {
            Some(folder) => folder,
            None => {
                let scope = Scope::Table {
                    name: self.name.clone(),
                    id: registration.id.clone(),
                    is_managed: matches!(registration.commits, Commits::InCatalog(_)),
                };
                self.vendor.place_at(&registration.location, &scope)?
            }
        };
        let mut first_folder = self.first_folder.lock();
        if *first_folder.get_or_insert_with(|| folder.location.clone()) != folder.location {
            self.has_moved.store(true, Ordering::SeqCst);
        }
        let registration = Arc::new(registration);
        *self.found.lock() = Some(Found {
            registration: registration.clone(),
            folder,
        });
        Ok(registration)
    }

    /// Sends the Delta API's updates once, for the table with this id alone. An error is a refusal
    /// that trying again will not mend.
    pub async fn update(&self, id: &str, updates: &[Value]) -> Result<Updated> {
        let client = &self.vendor.client;
        let body = json!({
            "requirements": [{"type": "assert-table-uuid", "uuid": id}],
            "updates": updates,
        });
        let call = Call::post(&table_path(&self.name, &[]), body);
        let guard = self.request_lock.lock().await;
        let reply = match client.send_once(&call).await {
            Ok(reply) => reply,
            Err(cause @ Error::Retry(_)) => return Ok(Updated::Unknown(cause)),
            Err(cause) => return Err(cause),
        };
        if reply.status.is_success() {
            let loaded = reply.json::<LoadedTable>();
            let registration = loaded.and_then(|loaded| loaded.into_registration(&self.name));
            return Ok(match registration.and_then(|it| self.note(it)) {
                Ok(_) => Updated::Applied,
                Err(cause) => Updated::Unknown(cause),
            });
        }
        drop(guard);
        let failure = reply.failure(&Purpose {
            action: format!("commit to the table {}", self.name),
            grants: "MODIFY",
        });
        client.pause(Duration::ZERO, Some(&reply)).await;
        match reply.status {
            StatusCode::CONFLICT | StatusCode::NOT_FOUND => Ok(Updated::Declined(failure)),
            StatusCode::TOO_MANY_REQUESTS => Ok(Updated::Throttled(failure)),
            _ if reply.is_passing() => Ok(Updated::Unknown(failure)),
            _ if updates.iter().any(|it| it["action"] == "add-commit") => {
                Err(offering_an_external_table(failure))
            }
            _ => Err(failure),
        }
    }

    /// Tells the catalog what a commit did, so that it can plan the table's upkeep.
    pub async fn report_metrics(&self, id: &str, commit_report: Value) -> Result<()> {
        let body = json!({"table-id": id, "report": {"commit-report": commit_report}});
        let call = Call::post(&table_path(&self.name, &["metrics"]), body);
        match self.vendor.client.send_once(&call).await? {
            reply if reply.status.is_success() => Ok(()),
            reply => Err(Error::Retry(format!("the catalog answered {reply}"))),
        }
    }
}

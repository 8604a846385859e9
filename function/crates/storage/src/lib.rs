//! Folders, blobs and queues, behind one face.
//!
//! [`Storage`] turns a [`Location`] into a [`Place`], which lists, reads and deletes the files of a
//! source, and gives a table or a checkpoint its [`Store`].
//!
//! A new cloud is a folder like `azure/` and `aws/`. It implements `Backend` and [`queue::Queue`].
//! `docs/contributing.md` lists where it is then named.

mod aws;
mod azure;
mod backend;
pub mod catalog;
mod children;
mod clock;
#[cfg(test)]
mod conformance;
mod disk;
pub mod events;
mod http;
mod if_absent;
mod listing;
mod location;
mod objects;
mod place;
pub mod queue;
mod store;
mod upload;

use std::collections::BTreeMap;
use std::sync::Arc;

use landfall_base::error::{Error, Result};
use object_store::client::HttpClient;

use crate::aws::Aws;
use crate::azure::Azure;
use crate::backend::Backend;
use crate::catalog::{Catalog, Clouds, SignedStore};
pub use crate::children::Children;
pub use crate::clock::{Clock, SystemClock};
use crate::disk::Disk;
pub use crate::if_absent::{ignores_the_condition, put_failure};
pub use crate::listing::{Listed, Page, Readiness, SkipCause, Skipped};
pub use crate::location::{AzureContainer, Container, Location};
use crate::objects::PlainStore;
pub use crate::place::{Place, SMALL_FILE};
use crate::queue::Queues;
pub use crate::store::{Store, delete_all, list, optional, read};
pub use crate::upload::{Upload, Uploads};

/// All the storage that this process can reach.
pub struct Storage {
    pub clock: Arc<dyn Clock>,
    azure: Arc<Azure>,
    aws: Arc<Aws>,
    catalog: Catalog,
    /// What stands in for every container, in tests.
    replacement: Option<Store>,
}

impl Storage {
    pub fn from_environment() -> Result<Self> {
        Self::from_variables(&environment())
    }

    fn from_variables(environment: &BTreeMap<String, String>) -> Result<Self> {
        let (azure, aws) = (Azure::new(environment)?, Aws::new(environment));
        Ok(Self::new(environment, azure, aws, Arc::new(SystemClock)))
    }

    fn new(
        environment: &BTreeMap<String, String>,
        azure: Azure,
        aws: Aws,
        clock: Arc<dyn Clock>,
    ) -> Self {
        let (azure, aws) = (Arc::new(azure), Arc::new(aws));
        let clouds = Clouds::Real(azure.clone(), aws.clone());
        Self {
            catalog: Catalog::new(environment, clock.clone(), clouds, None),
            clock,
            azure,
            aws,
            replacement: None,
        }
    }

    /// Storage in which every container is `store`. Tests inject faults, delays and time this way.
    pub fn over(store: Store, clock: Arc<dyn Clock>) -> Self {
        Self {
            replacement: Some(store),
            ..Self::new(&BTreeMap::new(), Azure::default(), Aws::default(), clock)
        }
    }

    /// For tests too: `network` answers for the catalog, and `store` takes its credentials.
    pub fn with_catalog(mut self, network: HttpClient, store: SignedStore) -> Self {
        let environment = [("DATABRICKS_HOST".into(), "http://localhost".into())].into();
        let clouds = Clouds::Replaced(store);
        self.catalog = Catalog::new(&environment, self.clock.clone(), clouds, Some(network));
        self
    }

    /// The storage account that the sign-in names, which `az://` locations take.
    pub fn account(&self) -> Option<&str> {
        self.azure.account()
    }

    /// The way to reach a location. It makes no request.
    pub fn place(&self, location: &Location) -> Result<Place> {
        if let Some(place) = self.catalog.in_volume(location) {
            return Ok(place);
        }
        let backend: Arc<dyn Backend> = match (&location.container, &self.replacement) {
            (Some(Container::Table(name)), _) => return self.catalog.table(name, location),
            (Some(Container::Volume(_)), _) => {
                return Err(Error::Usage(format!(
                    "{location} is in a volume, which cannot be used here"
                )));
            }
            (None, _) => Arc::new(Disk::new()),
            (Some(_), Some(store)) => Arc::new(PlainStore(store.clone())),
            (Some(Container::Azure(container)), None) => self.azure.blobs(container)?,
            (Some(Container::S3 { bucket }), None) => self.aws.bucket(bucket)?,
        };
        Ok(Place::new(location.clone(), backend, self.clock.clone()))
    }

    /// Where a location in a volume is in storage. From then on, [`Storage::place`] reaches all of
    /// that volume with the catalog's credentials. Any other location stays as it is.
    pub async fn resolve(&self, location: &Location) -> Result<Location> {
        match &location.container {
            Some(Container::Volume(name)) => self.catalog.resolve(name, &location.path).await,
            _ => Ok(location.clone()),
        }
    }

    /// The same with no request, for a location in a volume that has been resolved.
    pub fn resolved(&self, location: &Location) -> Option<Location> {
        match &location.container {
            Some(Container::Volume(name)) => self.catalog.resolved(name, &location.path),
            _ => None,
        }
    }

    /// Whether the catalog gives the credentials for a location.
    pub fn is_in_catalog(&self, location: &Location) -> bool {
        location.is_table_name() || self.catalog.in_volume(location).is_some()
    }

    /// The catalog's spelling of a local path that does not exist, if a workspace is set and
    /// Databricks would take the path for a table or a volume.
    pub fn probably_meant(&self, text: &str) -> Option<String> {
        let is_in_doubt = self.catalog.has_workspace() && !std::path::Path::new(text).exists();
        catalog::names::probably_meant(text).filter(|_| is_in_doubt)
    }

    /// A queue by its URL, or by its name: beside a container, or else in the app's own account.
    pub fn queues(&self, name_or_url: &str, beside: Option<&Container>) -> Result<Queues> {
        match beside {
            _ if is_sqs(name_or_url, beside) => self.aws.queues(name_or_url),
            Some(Container::Azure(container)) => self.azure.queues(name_or_url, Some(container)),
            _ => self.azure.queues(name_or_url, None),
        }
    }

    /// What tells that queue from others, however it is spelt. Only a request could tell whether a
    /// name and a URL are one queue of SQS.
    pub fn queue_id(&self, name_or_url: &str, beside: Option<&Container>) -> Result<String> {
        match beside {
            _ if is_sqs(name_or_url, beside) => Ok(name_or_url.trim_end_matches('/').into()),
            Some(Container::Azure(container)) => self.azure.queue_id(name_or_url, Some(container)),
            _ => self.azure.queue_id(name_or_url, None),
        }
    }
}

/// Whether [`Storage::queues`] takes this for a queue of SQS.
pub fn is_sqs(name_or_url: &str, beside: Option<&Container>) -> bool {
    if name_or_url.contains('/') {
        aws::urls::QueueUrl::parse(name_or_url).is_some()
    } else {
        matches!(beside, Some(Container::S3 { .. }))
    }
}

/// The environment's variables, without those that are not UTF-8.
pub fn environment() -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for (name, value) in std::env::vars_os() {
        if let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) {
            variables.insert(name, value);
        }
    }
    variables
}

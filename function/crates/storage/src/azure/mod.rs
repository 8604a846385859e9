//! Azure Storage: its URLs, sign-in, blobs, queues and events.

mod blobs;
mod connection_string;
pub(crate) mod event_grid;
mod http;
mod listing;
mod queue;
mod refusal;
mod sign_in;
pub(crate) mod urls;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use landfall_base::error::Result;
use object_store::azure::AzureCredentialProvider;
use parking_lot::Mutex;

use self::blobs::Blobs;
use self::sign_in::SignIn;
use crate::backend::Backend;
use crate::location::AzureContainer;
use crate::queue::Queues;

#[derive(Default)]
pub(crate) struct Azure {
    sign_in: SignIn,
    /// Each container's client is built once, because it holds the token.
    containers: Mutex<HashMap<AzureContainer, Arc<Blobs>>>,
}

impl Azure {
    pub fn new(environment: &BTreeMap<String, String>) -> Result<Self> {
        Ok(Self {
            sign_in: SignIn::new(environment)?,
            containers: Mutex::default(),
        })
    }

    pub fn account(&self) -> Option<&str> {
        self.sign_in.account()
    }

    pub fn blobs(&self, container: &AzureContainer) -> Result<Arc<dyn Backend>> {
        let mut containers = self.containers.lock();
        if let Some(blobs) = containers.get(container) {
            return Ok(blobs.clone());
        }
        let blobs = Arc::new(Blobs::new(&self.sign_in, container, None)?);
        containers.insert(container.clone(), blobs.clone());
        Ok(blobs)
    }

    /// A container, with credentials from elsewhere. The environment gives only the endpoint.
    pub fn blobs_with(
        &self,
        container: &AzureContainer,
        credentials: AzureCredentialProvider,
    ) -> Result<Arc<dyn Backend>> {
        Ok(Arc::new(Blobs::new(
            &self.sign_in,
            container,
            Some(credentials),
        )?))
    }

    pub fn queues(&self, name_or_url: &str, beside: Option<&AzureContainer>) -> Result<Queues> {
        queue::open(
            &self.sign_in,
            queue::locate(&self.sign_in, name_or_url, beside)?,
        )
    }

    pub fn queue_id(&self, name_or_url: &str, beside: Option<&AzureContainer>) -> Result<String> {
        let address = queue::locate(&self.sign_in, name_or_url, beside)?;
        Ok(format!("{}/{}", address.account, address.name))
    }
}

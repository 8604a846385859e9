//! Signing in to Azure storage: one way, for blobs and queues alike.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use landfall_base::error::{Error, Result};
use landfall_base::secrets;
use object_store::ClientOptions;
use object_store::azure::{
    AzureConfigKey as Key, AzureCredentialProvider, MicrosoftAzure, MicrosoftAzureBuilder,
};
use object_store::client::HttpClient;
use parking_lot::Mutex;

use super::connection_string::Connection;
use super::http;
use super::urls::{PUBLIC_CLOUD, account_of_endpoint};
use crate::http::{SharedClient, retries};
use crate::location::AzureContainer;

/// Any one of these is a way to sign in.
const CREDENTIALS: [Key; 6] = [
    Key::AccessKey,
    Key::SasKey,
    Key::Token,
    Key::ClientSecret,
    Key::FederatedTokenFile,
    Key::MsiEndpoint,
];

const SECRETS: [Key; 4] = [Key::AccessKey, Key::SasKey, Key::Token, Key::ClientSecret];

type Environment = BTreeMap<String, String>;

/// object_store's settings, in the order in which they were given.
type Settings = Vec<(Key, String)>;

#[derive(Default)]
pub(super) struct SignIn {
    /// The account that the environment names, in lower case.
    own_account: Option<String>,
    /// Its key, SAS and blob endpoint. They are never used for another account.
    for_own_account: Settings,
    own_queue_endpoint: Option<String>,
    for_any_account: Settings,
    /// By their idle timeout.
    clients: Mutex<HashMap<Duration, HttpClient>>,
}

impl SignIn {
    pub fn new(environment: &Environment) -> Result<Self> {
        let mut sign_in = Self::default();
        let mut implied_connection = None;
        for (key, value) in azure_variables(environment) {
            match key {
                Key::AccountName => sign_in.own_account = Some(value.to_lowercase()),
                Key::UseEmulator if value.eq_ignore_ascii_case("true") || value == "1" => {
                    implied_connection = Some("UseDevelopmentStorage=true");
                }
                Key::UseEmulator => {}
                Key::AccessKey | Key::SasKey | Key::Endpoint => {
                    sign_in.for_own_account.push((key, value));
                }
                _ => sign_in.for_any_account.push((key, value)),
            }
        }

        let variable = |name: &str| {
            let value = environment.get(name).map(String::as_str);
            value.filter(|value| !value.is_empty())
        };
        // This is how App Service and Functions offer a managed identity.
        if let Some(endpoint) = variable("IDENTITY_ENDPOINT") {
            let setting = (Key::MsiEndpoint, endpoint.into());
            sign_in.for_any_account.push(setting);
        }
        let connection = variable("AZURE_STORAGE_CONNECTION_STRING")
            .or(variable("LANDFALL_STORAGE"))
            .or(implied_connection);
        if let Some(text) = connection {
            let azurite_url = variable("AZURITE_BLOB_STORAGE_URL");
            sign_in.use_connection(Connection::parse(text, azurite_url)?);
        }
        if let Some(endpoint) = variable("LANDFALL_STORAGE__queueServiceUri") {
            sign_in.own_queue_endpoint = Some(endpoint.into());
        }

        sign_in.remember_secrets(environment);
        Ok(sign_in)
    }

    /// A connection string replaces all that other variables said of the account.
    fn use_connection(&mut self, connection: Connection) {
        self.own_account = Some(connection.account);
        self.own_queue_endpoint = Some(connection.queue_endpoint);
        self.for_own_account = vec![(Key::Endpoint, connection.blob_endpoint)];
        if let Some(key) = connection.key {
            self.for_own_account.push((Key::AccessKey, key));
        }
        if let Some(sas) = connection.sas {
            self.for_own_account.push((Key::SasKey, sas));
        }
    }

    fn remember_secrets(&self, environment: &Environment) {
        for (key, value) in self.for_any_account.iter().chain(&self.for_own_account) {
            if SECRETS.contains(key) {
                secrets::remember(value);
            }
        }
        if let Some(header) = environment.get("IDENTITY_HEADER") {
            secrets::remember(header);
        }
    }

    pub fn account(&self) -> Option<&str> {
        self.own_account.as_deref()
    }

    /// If the environment names no account, its key, SAS and endpoint are for whichever is asked.
    fn is_own(&self, account: &str) -> bool {
        self.account().is_none_or(|own| own == account)
    }

    fn settings(&self, account: &str) -> impl Iterator<Item = &(Key, String)> {
        let own: &[_] = if self.is_own(account) {
            &self.for_own_account
        } else {
            &[]
        };
        self.for_any_account.iter().chain(own)
    }

    fn setting(&self, account: &str, wanted: Key) -> Option<&str> {
        let (_, value) = self.settings(account).find(|(key, _)| *key == wanted)?;
        Some(value)
    }

    pub fn access_key(&self, account: &str) -> Option<&str> {
        self.setting(account, Key::AccessKey)
    }

    pub fn blob_endpoint(&self, container: &AzureContainer) -> String {
        match self.setting(&container.account, Key::Endpoint) {
            Some(endpoint) => endpoint.trim_end_matches('/').into(),
            None => format!("https://{}.blob.{}", container.account, container.domain),
        }
    }

    /// The queue service beside a container, or else the app's own.
    pub fn queue_endpoint(&self, beside: Option<&AzureContainer>) -> Option<String> {
        // The app's queue can be in another account than the one that the environment names.
        let queue_account = self
            .own_queue_endpoint
            .as_deref()
            .and_then(account_of_endpoint);
        let wants_own =
            beside.is_none_or(|container| queue_account.as_ref() == Some(&container.account));
        if wants_own && self.own_queue_endpoint.is_some() {
            return self.own_queue_endpoint.clone();
        }
        let (account, domain) = match beside {
            Some(container) => (container.account.as_str(), container.domain.as_str()),
            None => (self.account()?, PUBLIC_CLOUD),
        };
        Some(format!("https://{account}.queue.{domain}"))
    }

    /// Endpoints share a client where they can: building one reads the system's certificates.
    pub fn http(&self, endpoint: &str) -> Result<HttpClient> {
        let idle_timeout = http::idle_timeout(endpoint);
        let mut clients = self.clients.lock();
        if let Some(client) = clients.get(&idle_timeout) {
            return Ok(client.clone());
        }
        let mut options = ClientOptions::new()
            .with_allow_http(true)
            .with_pool_idle_timeout(idle_timeout);
        for (key, value) in &self.for_any_account {
            if let Key::Client(key) = key {
                options = options.with_config(*key, value);
            }
        }
        let client = http::client(&options)?;
        clients.insert(idle_timeout, client.clone());
        Ok(client)
    }

    /// object_store's client for a container, with the environment's credential unless it is given
    /// one. It makes no request yet.
    pub fn store(
        &self,
        container: &AzureContainer,
        given: Option<AzureCredentialProvider>,
    ) -> Result<Arc<MicrosoftAzure>> {
        let builder = match given {
            Some(credentials) => MicrosoftAzureBuilder::new().with_credentials(credentials),
            None => self.signed_in_builder(&container.account)?,
        };
        let endpoint = self.blob_endpoint(container);
        let store = builder
            .with_retry(retries())
            .with_http_connector(SharedClient(self.http(&endpoint)?))
            .with_account(&container.account)
            .with_container_name(&container.name)
            .with_endpoint(endpoint)
            .build()
            .map_err(|cause| Error::Usage(Error::from(cause).to_string()))?;
        Ok(Arc::new(store))
    }

    fn signed_in_builder(&self, account: &str) -> Result<MicrosoftAzureBuilder> {
        let mut builder = MicrosoftAzureBuilder::new();
        for (key, value) in self.settings(account) {
            builder = builder.with_config(*key, value);
        }
        self.check_service_principal(account)?;
        // Left with no credential, object_store would ask the VM metadata address and hang.
        if !CREDENTIALS.into_iter().any(|key| self.has(account, key)) {
            require_azure_cli(account)?;
            builder = builder.with_use_azure_cli(true);
        }
        Ok(builder)
    }

    fn has(&self, account: &str, key: Key) -> bool {
        self.setting(account, key).is_some()
    }

    /// object_store would pass over half a service principal, and ask the VM metadata address.
    fn check_service_principal(&self, account: &str) -> Result<()> {
        let has = |key| self.has(account, key);
        let has_secret = has(Key::ClientSecret) || has(Key::FederatedTokenFile);
        let has_ids = has(Key::ClientId) && has(Key::AuthorityId);
        if has_secret && !has_ids {
            return Err(Error::Usage(
                "a service principal or workload identity needs both AZURE_CLIENT_ID and \
                 AZURE_TENANT_ID"
                    .into(),
            ));
        }
        Ok(())
    }
}

/// The `AZURE_*` variables that object_store knows, and that are not empty.
fn azure_variables(environment: &Environment) -> Settings {
    let mut settings = Settings::new();
    for (name, value) in environment {
        if name.starts_with("AZURE_")
            && !value.is_empty()
            && let Ok(key) = name.to_lowercase().parse()
        {
            settings.push((key, value.clone()));
        }
    }
    settings
}

fn require_azure_cli(account: &str) -> Result<()> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    if std::env::split_paths(&path).any(|folder| folder.join("az").is_file()) {
        return Ok(());
    }
    Err(Error::Usage(format!(
        "there is no way to sign in to the storage account `{account}`: run `az login`, or set \
         AZURE_STORAGE_CONNECTION_STRING or the AZURE_* variables of a service principal"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sign_in(variables: &[(&str, &str)]) -> SignIn {
        let mut environment = Environment::new();
        for (name, value) in variables {
            environment.insert(name.to_string(), value.to_string());
        }
        SignIn::new(&environment).unwrap()
    }

    fn container_of(account: &str) -> AzureContainer {
        AzureContainer {
            account: account.into(),
            name: "in".into(),
            domain: PUBLIC_CLOUD.into(),
        }
    }

    #[test]
    fn an_empty_variable_counts_as_not_set() {
        let sign_in = sign_in(&[
            ("AZURE_STORAGE_CONNECTION_STRING", ""),
            ("IDENTITY_ENDPOINT", ""),
            ("LANDFALL_STORAGE", "AccountName=acme;AccountKey=a2V5"),
        ]);

        assert_eq!(sign_in.account(), Some("acme"));
        assert!(!sign_in.has("acme", Key::MsiEndpoint));
    }

    #[test]
    fn a_connection_string_holds_for_its_own_account_only() {
        let text = "AccountName=acme;AccountKey=a2V5;EndpointSuffix=example.net";
        let sign_in = sign_in(&[("AZURE_STORAGE_CONNECTION_STRING", text)]);

        assert_eq!(sign_in.access_key("acme"), Some("a2V5"));
        assert_eq!(
            sign_in.blob_endpoint(&container_of("acme")),
            "https://acme.blob.example.net"
        );
        assert_eq!(
            sign_in.queue_endpoint(None).unwrap(),
            "https://acme.queue.example.net"
        );

        let other = container_of("other");
        assert_eq!(sign_in.access_key("other"), None);
        assert_eq!(
            sign_in.queue_endpoint(Some(&other)).unwrap(),
            "https://other.queue.core.windows.net"
        );
    }
}

//! Storage queues. Only this file knows `azure_storage_queues`, which is frozen upstream.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use azure_core::auth::{AccessToken, TokenCredential};
use azure_core::error::ErrorKind;
use azure_core::{ExponentialRetryOptions, RetryOptions, StatusCode, TransportOptions};
use azure_storage::{CloudLocation, StorageCredentials};
use azure_storage_queues::{
    MessageTTL, PopReceipt, PopReceiptClient, QueueClient, QueueServiceClientBuilder,
};
use landfall_base::error::{Error, OrRetry, Result};
use landfall_base::secrets;
use object_store::azure::{AzureCredential, AzureCredentialProvider};
use tokio::sync::OnceCell;

use super::http::idle_timeout;
use super::refusal::Refusal;
use super::sign_in::SignIn;
use super::urls::{PUBLIC_CLOUD, account_of_endpoint};
use crate::location::AzureContainer;
use crate::queue::{MESSAGES_AT_ONCE, Message, Queue, Queues};

/// The library cannot say "never expires". Sixty years is within what the service counts.
const MESSAGE_LIFETIME: Duration = Duration::from_secs(60 * 365 * 86_400);

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Address<'a> {
    endpoint: String,
    pub account: String,
    pub name: &'a str,
}

/// By URL, or by name in the account of `beside` or else in the app's own.
pub(super) fn locate<'a>(
    sign_in: &SignIn,
    name_or_url: &'a str,
    beside: Option<&AzureContainer>,
) -> Result<Address<'a>> {
    let unknown_account = || {
        Error::Usage(format!(
            "the account of the queue `{name_or_url}` is unknown: \
             set AZURE_STORAGE_CONNECTION_STRING"
        ))
    };
    let (endpoint, name) = match name_or_url.trim_end_matches('/').rsplit_once('/') {
        Some((endpoint, name)) => (Some(endpoint.to_owned()), name),
        None => (sign_in.queue_endpoint(beside), name_or_url),
    };
    let endpoint = endpoint.ok_or_else(unknown_account)?;
    let account = account_of_endpoint(&endpoint).ok_or_else(unknown_account)?;
    Ok(Address {
        endpoint,
        account,
        name,
    })
}

pub(super) fn open(sign_in: &SignIn, address: Address) -> Result<Queues> {
    let Address {
        endpoint,
        account,
        name,
    } = address;
    let service = Arc::new(Service::new(sign_in, account, &endpoint)?);
    Ok(Queues {
        main: Arc::new(AzureQueue::new(service.clone(), name.into())),
        // The Functions host gives a poison queue this name too.
        poison: Arc::new(AzureQueue::new(service, format!("{name}-poison"))),
    })
}

/// An account's queue service, and the way to sign in to it.
struct Service {
    account: String,
    endpoint: String,
    access_key: Option<String>,
    provider: AzureCredentialProvider,
    http: reqwest::Client,
}

impl Service {
    fn new(sign_in: &SignIn, account: String, endpoint: &str) -> Result<Self> {
        // object_store gives out its credentials only from a container's client. Any name will do.
        let any_container = AzureContainer {
            account: account.clone(),
            name: "queues".into(),
            domain: PUBLIC_CLOUD.into(),
        };
        let provider = sign_in.store(&any_container, None)?.credentials().clone();
        let http = reqwest::Client::builder()
            .pool_idle_timeout(idle_timeout(endpoint))
            .timeout(REQUEST_TIMEOUT);
        Ok(Self {
            access_key: sign_in.access_key(&account).map(String::from),
            account,
            endpoint: endpoint.trim_end_matches('/').into(),
            provider,
            http: http.build().or_retry()?,
        })
    }

    /// The credential that object_store chose for blobs, in the queue library's terms.
    async fn credentials(&self) -> Result<StorageCredentials> {
        match self.provider.get_credential().await?.as_ref() {
            // object_store does not give the key back.
            AzureCredential::AccessKey(_) => {
                let key = self.access_key.clone().unwrap_or_default();
                Ok(StorageCredentials::access_key(self.account.clone(), key))
            }
            AzureCredential::SASToken(pairs) => {
                let query = url::form_urlencoded::Serializer::new(String::new())
                    .extend_pairs(pairs)
                    .finish();
                StorageCredentials::sas_token(query).or_retry()
            }
            AzureCredential::BearerToken(_) => {
                let tokens = Arc::new(Tokens(self.provider.clone()));
                Ok(StorageCredentials::token_credential(tokens))
            }
        }
    }

    async fn connect(&self, queue: &str) -> Result<QueueClient> {
        let credentials = self.credentials().await?;
        let location = CloudLocation::Custom {
            account: self.account.clone(),
            uri: self.endpoint.clone(),
        };
        let retries = ExponentialRetryOptions::default().max_retries(3u32);
        let service = QueueServiceClientBuilder::with_location(location, credentials)
            .retry(RetryOptions::exponential(retries))
            .transport(TransportOptions::new(Arc::new(self.http.clone())))
            .build();
        Ok(service.queue_client(queue))
    }
}

/// Tokens come from object_store's provider, which renews them before they expire.
struct Tokens(AzureCredentialProvider);

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Tokens")
    }
}

#[async_trait]
impl TokenCredential for Tokens {
    async fn get_token(&self, _: &[&str]) -> azure_core::Result<AccessToken> {
        let credential = self
            .0
            .get_credential()
            .await
            .map_err(|cause| azure_core::Error::new(ErrorKind::Credential, cause))?;
        let AzureCredential::BearerToken(token) = credential.as_ref() else {
            return Err(azure_core::Error::message(
                ErrorKind::Credential,
                "the sign-in gave no token",
            ));
        };
        secrets::remember(token);
        Ok(AccessToken::new(token.clone(), SystemTime::now().into()))
    }

    async fn clear_cache(&self) -> azure_core::Result<()> {
        Ok(())
    }
}

struct AzureQueue {
    service: Arc<Service>,
    name: String,
    /// It is built at first use, because that may need a request for a token.
    client: OnceCell<QueueClient>,
}

impl AzureQueue {
    fn new(service: Arc<Service>, name: String) -> Self {
        Self {
            service,
            name,
            client: OnceCell::new(),
        }
    }

    async fn client(&self) -> Result<&QueueClient> {
        let connect = || self.service.connect(&self.name);
        self.client.get_or_try_init(connect).await
    }

    async fn client_for(&self, message: &Message) -> Result<PopReceiptClient> {
        let receipt = PopReceipt::new(&message.id, &message.receipt);
        Ok(self.client().await?.pop_receipt_client(receipt))
    }

    /// Makes the request. If the queue turns out to be missing, creates it and asks again.
    async fn creating_if_missing<T, R>(&self, request: impl Fn(&QueueClient) -> R) -> Result<T>
    where
        R: IntoFuture<Output = azure_core::Result<T>>,
    {
        let client = self.client().await?;
        match request(client).await {
            Err(error) if is_not_found(&error) => {}
            outcome => return outcome.map_err(|error| self.failure(&error)),
        }
        client
            .create()
            .await
            .map_err(|error| self.failure(&error))?;
        request(client).await.map_err(|error| self.failure(&error))
    }

    /// The library's own words for a refusal quote its whole body and its headers.
    fn failure(&self, error: &azure_core::Error) -> Error {
        let cause = match error.as_http_error() {
            Some(answer) => {
                let status = answer.status();
                let refusal = Refusal::new(answer.error_code(), answer.error_message());
                format!("{status} {}: {refusal}", status.canonical_reason())
            }
            None => Error::retry(error).to_string(),
        };
        let (endpoint, name) = (&self.service.endpoint, &self.name);
        Error::Retry(secrets::redact(&format!(
            "using the queue {endpoint}/{name}: {cause}"
        )))
    }
}

#[async_trait]
impl Queue for AzureQueue {
    async fn receive(&self, hide_for: Duration) -> Result<Vec<Message>> {
        let request = |client: &QueueClient| {
            client
                .get_messages()
                .number_of_messages(MESSAGES_AT_ONCE as u8)
                .visibility_timeout(at_least_a_second(hide_for))
        };
        let response = self.creating_if_missing(request).await?;
        let messages = response.messages.into_iter().map(|received| Message {
            id: received.message_id,
            receipt: received.pop_receipt,
            text: received.message_text,
        });
        Ok(messages.collect())
    }

    async fn renew(&self, message: &Message, hide_for: Duration) -> Result<String> {
        let client = self.client_for(message).await?;
        let request = client.update(&message.text, at_least_a_second(hide_for));
        let renewed = request.await.map_err(|error| self.failure(&error))?;
        Ok(renewed.pop_receipt)
    }

    async fn delete(&self, message: &Message) -> Result<()> {
        let client = self.client_for(message).await?;
        match client.delete().await {
            Ok(_) => Ok(()),
            Err(error) if is_not_found(&error) => Ok(()),
            Err(error) => Err(self.failure(&error)),
        }
    }

    async fn send(&self, text: &str) -> Result<()> {
        let lifetime = || MessageTTL::new(MESSAGE_LIFETIME);
        let request = |client: &QueueClient| client.put_message(text).ttl(lifetime());
        self.creating_if_missing(request).await?;
        Ok(())
    }

    async fn length(&self) -> Result<u64> {
        match self.client().await?.get_metadata().await {
            Ok(metadata) => Ok(metadata.approximate_messages_count as u64),
            Err(error) if is_not_found(&error) => Ok(0),
            Err(error) => Err(self.failure(&error)),
        }
    }
}

fn is_not_found(error: &azure_core::Error) -> bool {
    match error.kind() {
        ErrorKind::HttpResponse { status, .. } => *status == StatusCode::NotFound,
        _ => false,
    }
}

/// The service counts in whole seconds.
fn at_least_a_second(duration: Duration) -> Duration {
    duration.max(Duration::from_secs(1))
}

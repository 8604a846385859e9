//! `landfall doctor`: tries each thing that a stream or a flow needs of storage, and names what is missing.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use landfall_base::error::{Error, Result};
use landfall_delta::Table;
use landfall_engine::app::AppSettings;
use landfall_engine::config::{CleanSource, Discovery, Kind};
use landfall_engine::discovery::Choice;
use landfall_engine::flow::Flow;
use landfall_engine::stream::{Backlog, Stream, StreamState};
use landfall_storage::catalog::offering_table_location;
use landfall_storage::{
    Container, Location, Place, Readiness, Storage, events, ignores_the_condition, is_sqs,
    put_failure,
};
use object_store::path::Path;
use object_store::{ObjectStoreExt, PutMode};
use serde::Serialize;

use super::args::ToRun;
use super::print::{OfFlow, OfStream};
use super::{Exit, Session, print};

/// What each cloud calls the right to do something in a folder.
struct Right {
    azure_role: &'static str,
    aws_actions: &'static str,
}

const READ: Right = Right {
    azure_role: "Storage Blob Data Reader",
    aws_actions: "s3:ListBucket and s3:GetObject",
};
const WRITE: Right = Right {
    azure_role: "Storage Blob Data Contributor",
    aws_actions: "s3:ListBucket, s3:GetObject, s3:PutObject and s3:DeleteObject",
};
const SQS_ACTIONS: &str = "sqs:GetQueueUrl, sqs:GetQueueAttributes, sqs:SendMessage, \
                           sqs:ReceiveMessage, sqs:ChangeMessageVisibility and sqs:DeleteMessage";
const QUEUE_CONTRIBUTOR: &str = "Storage Queue Data Contributor";

/// How far into a listing a check looks for a file.
const MOST_PAGES: usize = 100;

impl Session {
    pub(super) async fn doctor(&self, given: ToRun) -> Result<Exit> {
        let mut doctor = Doctor {
            session: self,
            kind: Kind::Stream,
            exit: Exit::Done,
        };
        let streams = match self.streams_to_run(&given).await {
            Ok(streams) => streams,
            Err(error @ Error::Usage(_)) => return Err(error),
            Err(error) => {
                doctor.report_unresolved(&given, error).await?;
                return Ok(doctor.exit);
            }
        };
        doctor.exit = streams.exit();
        for stream in &streams.chosen {
            doctor.check_stream(stream).await?;
        }
        if let Some(queue) = AppSettings::from_environment()?.queue {
            doctor.check_queue("app", &queue, None).await?;
        }
        doctor.kind = Kind::Flow;
        for flow in streams.flows.all() {
            doctor.check_flow(flow).await?;
        }
        Ok(doctor.exit)
    }
}

/// Prints each check's verdict as it comes. A failed check does not stop the others.
struct Doctor<'a> {
    session: &'a Session,
    /// What is being checked.
    kind: Kind,
    exit: Exit,
}

impl Doctor<'_> {
    /// Finding the streams asks the catalog and, for a table alone, its checkpoint.
    async fn report_unresolved(&mut self, given: &ToRun, error: Error) -> Result<()> {
        let session = self.session;
        if let (Some(table), None) = (&given.source, &given.table)
            && let Ok(checkpoint) = session.checkpoint_of(table, &given.overrides)
            && let Err(error) = session.settings_of_last_run(&checkpoint).await
        {
            let access = self.access(&checkpoint, WRITE);
            return self.report("checkpoint", "read the last options", &access, Err(error));
        }
        let check = "find the volumes and tables";
        self.report("catalog", check, &Access::Catalog, Err(error))
    }

    async fn check_stream(&mut self, stream: &Stream) -> Result<()> {
        let name = stream.name();
        let config = &stream.config;

        let access = self.access(&config.source, READ);
        self.report(name, "list the source", &access, list_source(stream).await)?;
        self.report(name, "read the source", &access, read_a_file(stream).await)?;

        self.check_table(
            name,
            "write the table",
            &config.table,
            config.table_location.clone(),
        )
        .await?;
        self.check_write(name, "write the checkpoint", &config.checkpoint)
            .await?;
        if config.options.clean_source != CleanSource::Off {
            self.check_write(name, "delete from the source", &config.source)
                .await?;
        }
        if let CleanSource::Move(destination) = &config.options.clean_source {
            self.check_write(name, "write the move destination", destination)
                .await?;
        }

        let access = self.access(&config.checkpoint, WRITE);
        self.report(name, "open the stream", &access, open_stream(stream).await)?;

        if let Discovery::Notifications(Some(queue)) = &config.options.discovery {
            self.check_queue(name, queue, config.source.container.as_ref())
                .await?;
        }
        Ok(())
    }

    async fn check_flow(&mut self, flow: &Flow) -> Result<()> {
        let name = flow.name();
        let config = &flow.config;
        flow.bypass_shortcut().await;
        self.check_read(name, "read the source", &config.source)
            .await?;
        for (lookup, table) in &config.lookups {
            self.check_read(name, &format!("read the lookup {lookup}"), table)
                .await?;
        }
        self.check_table(
            name,
            "write the table",
            &config.table,
            config.table_location.clone(),
        )
        .await?;
        self.check_table(
            name,
            "write the rejects table",
            &config.rejects_table,
            config.rejects_location(),
        )
        .await?;
        self.check_write(name, "write the checkpoint", &config.checkpoint)
            .await?;
        let opened = flow
            .status()
            .await
            .and_then(|status| judge_state(status.state, status.reason));
        let access = self.access(&config.checkpoint, WRITE);
        self.report(name, "open the flow", &access, opened)
    }

    async fn check_read(&mut self, flow: &str, check: &str, table: &Location) -> Result<()> {
        let outcome = open_table(&self.session.storage, table).await;
        self.report(flow, check, &self.access(table, READ), outcome)
    }

    /// `planned` is where a table that the catalog lacks is to be created, if it is external.
    async fn check_table(
        &mut self,
        owner: &str,
        check: &str,
        table: &Location,
        planned: Option<Location>,
    ) -> Result<()> {
        if !table.is_table_name() {
            return self.check_write(owner, check, table).await;
        }
        let outcome = write_in_named_table(self.session.storage.place(table)?, planned).await;
        self.report(owner, check, &Access::Catalog, outcome)
    }

    fn access(&self, folder: &Location, right: Right) -> Access {
        match self.session.storage.is_in_catalog(folder) {
            true => Access::Catalog,
            false => Access::to_folder(folder, right),
        }
    }

    async fn check_write(&mut self, owner: &str, check: &str, folder: &Location) -> Result<()> {
        let outcome = match self.session.storage.place(folder) {
            Ok(place) => write_a_probe(&place).await,
            Err(error) => Err(error),
        };
        let access = self.access(folder, WRITE);
        self.report(owner, check, &access, outcome)
    }

    async fn check_queue(
        &mut self,
        owner: &str,
        queue: &str,
        beside: Option<&Container>,
    ) -> Result<()> {
        let outcome = self.send_a_probe(queue, beside).await;
        let access = if is_sqs(queue, beside) {
            Access::Aws {
                actions: SQS_ACTIONS,
                scope: format!("the queue {queue} and its dead-letter queue"),
            }
        } else {
            Access::Azure {
                role: QUEUE_CONTRIBUTOR,
                scope: format!("the queues {queue} and {queue}-poison"),
            }
        };
        self.report(owner, "use the queue", &access, outcome)
    }

    /// Sends an event that every handler ignores. What else it receives comes back within a second.
    async fn send_a_probe(&self, queue: &str, beside: Option<&Container>) -> Result<String> {
        let queues = self.session.storage.queues(queue, beside)?;
        queues.main.send(events::PROBE).await?;
        for message in queues.main.receive(Duration::from_secs(1)).await? {
            if message.text == events::PROBE {
                queues.main.delete(&message).await?;
            }
        }
        let waiting = queues.main.length().await?;
        let poisoned = queues.poison.length().await?;
        Ok(format!(
            "sent and received; {waiting} messages wait, and {poisoned} in the poison queue"
        ))
    }

    /// `owner` names the stream or the flow that is checked, or else what they share.
    fn report(
        &mut self,
        owner: &str,
        check: &str,
        access: &Access,
        outcome: Result<String>,
    ) -> Result<()> {
        let ok = outcome.is_ok();
        if !ok {
            self.exit = Exit::Failed;
        }
        let (detail, remedy) = match outcome {
            Ok(detail) => (detail, None),
            Err(error) => (error.to_string(), access.remedy(&error)),
        };
        let verdict = Verdict {
            check,
            ok,
            detail,
            remedy,
        };
        match self.kind {
            _ if !self.session.json => verdict.print(owner),
            Kind::Stream => print::json(&OfStream {
                stream: owner,
                fields: verdict,
            })?,
            Kind::Flow => print::json(&OfFlow {
                flow: owner,
                fields: verdict,
            })?,
        }
        Ok(())
    }
}

#[derive(Serialize)]
struct Verdict<'a> {
    check: &'a str,
    ok: bool,
    detail: String,
    remedy: Option<String>,
}

impl Verdict<'_> {
    fn print(&self, name: &str) {
        let mark = if self.ok { "ok" } else { "FAILED" };
        print::line(format!("{mark:<7}{name}: {}: {}", self.check, self.detail));
        if let Some(remedy) = &self.remedy {
            print::line(format!("       To mend it, {remedy}."));
        }
    }
}

/// What a check needs to be allowed to do.
enum Access {
    /// Its refusals name the grant that is missing.
    Catalog,
    Local {
        folder: String,
    },
    Azure {
        role: &'static str,
        scope: String,
    },
    Aws {
        actions: &'static str,
        scope: String,
    },
}

impl Access {
    fn to_folder(folder: &Location, right: Right) -> Self {
        match folder.container {
            None => Self::Local {
                folder: folder.to_string(),
            },
            Some(Container::Table(_) | Container::Volume(_)) => Self::Catalog,
            Some(Container::Azure(_)) => Self::Azure {
                role: right.azure_role,
                scope: folder.to_string(),
            },
            Some(Container::S3 { .. }) => Self::Aws {
                actions: right.aws_actions,
                scope: folder.to_string(),
            },
        }
    }

    /// What to do about a failure. None if its own message says so.
    fn remedy(&self, error: &Error) -> Option<String> {
        if matches!(error, Error::Stop(_) | Error::Usage(_)) {
            return None;
        }
        Some(match self {
            Self::Catalog => "give the grant that is named, if one is. Otherwise check DATABRICKS_HOST, and that the storage's firewall admits this machine".into(),
            Self::Local { folder } => format!("check that {folder} exists, and its permissions"),
            Self::Azure { role, scope } => azure_remedy(&error.to_string(), role, scope),
            Self::Aws { actions, scope } => aws_remedy(&error.to_string(), actions, scope),
        })
    }
}

fn aws_remedy(failure: &str, actions: &str, scope: &str) -> String {
    if failure.contains("AccessDenied") {
        format!("allow the identity {actions} on {scope}")
    } else if failure.contains("NoSuchBucket") {
        format!("create the bucket of {scope}")
    } else if failure.contains("does not exist") {
        format!("create {scope}")
    } else if failure.contains("AWS_ACCESS_KEY_ID") {
        "sign in with keys that are valid and have not expired".into()
    } else {
        "check AWS_REGION, AWS_ENDPOINT_URL and the network".into()
    }
}

/// Azure's error codes reach us only inside a failure's text.
fn azure_remedy(failure: &str, role: &str, scope: &str) -> String {
    const SIGN_IN_REFUSED: &[&str] = &[
        "AuthenticationFailed",
        "InvalidAuthenticationInfo",
        "Unauthorized",
        "token request",
    ];
    let mentions_any = |signs: &[&str]| signs.iter().any(|sign| failure.contains(sign));
    if failure.contains("KeyBasedAuthenticationNotPermitted") {
        "the account has shared keys turned off: unset the key or connection string, and sign in \
         with an identity"
            .into()
    } else if failure.contains("ContainerNotFound") {
        format!("create the container of {scope}")
    } else if mentions_any(SIGN_IN_REFUSED) {
        "the sign-in was refused: check AZURE_STORAGE_CONNECTION_STRING, the SAS and its expiry, \
         AZURE_CLIENT_ID and AZURE_TENANT_ID, or run `az login`"
            .into()
    } else if mentions_any(&["Forbidden", "Authorization"]) {
        format!(
            "give the identity the role {role} on {scope}. With a key or SAS, check it and its \
             permissions, and the account's firewall"
        )
    } else {
        "check the account's name or endpoint (AZURE_STORAGE_CONNECTION_STRING, \
         AZURE_STORAGE_ENDPOINT), and the network"
            .into()
    }
}

async fn list_source(stream: &Stream) -> Result<String> {
    // A local folder that does not exist would list as empty.
    if stream.source.place.is_local() {
        std::fs::read_dir(stream.config.source.to_string())?;
    }
    // Azure can answer with empty pages before the first that has a file.
    let mut pages = stream.source.place.list(None, None).take(MOST_PAGES);
    let mut files = 0;
    while files == 0
        && let Some(page) = pages.try_next().await?
    {
        files = page.files.len() as u64;
    }
    Ok(format!("{} on the first page", print::count(files, "file")))
}

async fn read_a_file(stream: &Stream) -> Result<String> {
    let source = &stream.source;
    let mut pages = source.place.list(None, None);
    for _ in 0..MOST_PAGES {
        let Some(page) = pages.try_next().await? else {
            return Ok("not tried: there is no file to read yet".into());
        };
        for file in page.files {
            let is_wanted = source.selector.choose(&file.relative) == Choice::Wanted;
            if is_wanted && file.readiness == Readiness::Ready {
                source.place.open(&file.relative).await?;
                return Ok(format!("read {}", file.relative));
            }
        }
    }
    Ok(format!(
        "not tried: the listing's first {MOST_PAGES} pages have no file to read"
    ))
}

async fn open_table(storage: &Storage, location: &Location) -> Result<String> {
    let table = Table::new(&storage.place(location)?)?;
    Ok(match table.open().await? {
        Some(snapshot) => format!("it is at version {}", snapshot.version),
        None => "not tried: there is no table yet".into(),
    })
}

async fn write_in_named_table(place: Place, planned: Option<Location>) -> Result<String> {
    let Some(named) = place.catalog_table() else {
        return write_a_probe(&place).await;
    };
    match (named.load().await?, planned) {
        (Some(registration), _) => {
            registration.check_may_be_written(&named.name)?;
            write_a_probe(&place).await
        }
        (None, Some(folder)) => write_a_probe(&named.external_folder(&folder)?).await,
        // Only this shows that the catalog would create it. The folder gets no name, and stays empty.
        (None, None) => {
            let (_, folder) = named.stage().await.map_err(offering_table_location)?;
            write_a_probe(&folder).await
        }
    }
}

/// Writes a hidden file, sees that a second put-if-absent is refused, and deletes it.
async fn write_a_probe(place: &Place) -> Result<String> {
    let store = place.store()?;
    let id = uuid::Uuid::new_v4().simple();
    let path = Path::from(format!("_landfall_doctor_{id}"));
    let put_if_absent = || store.put_opts(&path, "probe".into(), PutMode::Create.into());
    put_if_absent().await.map_err(|cause| put_failure(&cause))?;
    let second_put = put_if_absent().await;
    store.delete(&path).await?;
    match second_put {
        Err(object_store::Error::AlreadyExists { .. }) => {
            Ok("wrote and deleted a file, and a conditional put was refused as it must be".into())
        }
        Err(cause) => Err(cause.into()),
        Ok(_) => Err(ignores_the_condition()),
    }
}

async fn open_stream(stream: &Stream) -> Result<String> {
    stream.views.bypass_shortcut().await;
    let status = stream.status(Backlog::Skip).await?;
    judge_state(status.state, status.reason)
}

fn judge_state(state: StreamState, reason: Option<String>) -> Result<String> {
    match state {
        StreamState::Stopped => Err(Error::Stop(reason.unwrap_or_default())),
        state => Ok(format!("its state is `{state}`")),
    }
}

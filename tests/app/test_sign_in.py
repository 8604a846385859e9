"""Each way to sign in serves blobs and queues alike, and no secret gets out."""

import contextlib
import json
import os
import time
from datetime import timedelta
from urllib.parse import parse_qs, quote

import pytest

from localdev import events
from localdev.handler_process import InvocationError
from localdev.proxy import Proxy, storage_error
from support.uploads import Uploads, logged

TRACE = {"LANDFALL_LOG": "trace", "RUST_LOG": "trace"}


def wake_up(stack, host):
    """Invoke `ingest` with an event that needs nothing, so that the handler receives by itself."""
    event = events.blob_deleted(stack.account.name, stack.landing.container_name, "old")
    host.invoke("ingest", {"Data": {"message": event}, "Metadata": {}})


def use_blobs_and_queues(stack, uploads, host, prefix):
    """Have a handler that the host does not feed receive, delete, send, list, read and write."""
    uploads.add(f"{prefix}-notified.json")
    uploads.add(f"{prefix}-listed.json", notify=0)
    stack.upload(uploads.blob(f"{prefix}-damaged.parquet"), "no Parquet")
    stack.queue.send_message(prefix)
    stack.grid.flush()

    wake_up(stack, host)
    assert stack.queue_length() == 0
    assert prefix in stack.poisoned()

    host.fire_timer()
    uploads.audit()


def spellings(sas):
    [signature] = parse_qs(sas)["sig"]
    return [signature, quote(signature), quote(signature, safe="")]


def assert_hidden(secrets, texts):
    assert secrets and texts
    for text in texts:
        for secret in secrets:
            assert secret.rstrip("=") not in text


def all_that_is_stored_or_shown(stack, uploads, host):
    blobs = [stack.lake.download_blob(name).readall() for name in stack.lake.list_blob_names()]
    commands = ["run"], ["doctor"], ["status"], ["files", uploads.table], ["head", uploads.table]
    results = [stack.cli(*command, "--json", env=TRACE) for command in commands]
    host.close()
    return [
        *(blob.decode("latin-1") for blob in blobs),
        *(result.stdout + result.stderr for result in results),
        *host.output,
    ]


def test_the_host_and_the_handler_load_with_no_key(keyless_stack, identity, read_table):
    stack, uploads = keyless_stack, Uploads(keyless_stack, read_table)
    assert stack.account.key not in str(stack.sign_in)
    host = stack.start_host(env={"AZURE_CLIENT_ID": "user-assigned"})

    uploads.add_many("order", 3)
    stack.drain()
    host.fire_timer()
    tokens_at_first = len(identity.tokens)
    uploads.add_many("later", 3)
    stack.drain()
    host.fire_timer()

    uploads.audit()
    assert host.failures == []
    assert {query["client_id"] for query in identity.queries} == {"user-assigned"}
    assert len(identity.tokens) == tokens_at_first


def test_tokens_are_renewed_for_blobs_and_queues(keyless_stack, identity, read_table):
    stack, uploads = keyless_stack, Uploads(keyless_stack, read_table)
    identity.lifetime = 4
    host = stack.start_host(poll=False)
    use_blobs_and_queues(stack, uploads, host, "first")

    time.sleep(identity.lifetime + 1)  # Azurite now refuses every token so far.

    use_blobs_and_queues(stack, uploads, host, "second")


@pytest.mark.parametrize("way", ["managed", "service principal", "workload", "az login"])
def test_an_identity_signs_in_and_its_tokens_appear_nowhere(
    keyless_stack, identity, read_table, tmp_path, way
):
    stack, uploads = keyless_stack, Uploads(keyless_stack, read_table)
    entra = {"AZURE_AUTHORITY_HOST": identity.url, "AZURE_CLIENT_ID": "c", "AZURE_TENANT_ID": "t"}
    if way != "managed":
        del stack.sign_in["IDENTITY_ENDPOINT"], stack.sign_in["IDENTITY_HEADER"]
    if way == "service principal":
        stack.sign_in |= {**entra, "AZURE_CLIENT_SECRET": identity.secret}
    elif way == "workload":
        (tmp_path / "token").write_text(identity.secret)
        stack.sign_in |= {**entra, "AZURE_FEDERATED_TOKEN_FILE": str(tmp_path / "token")}
    elif way == "az login":
        answer = {
            "accessToken": identity.issue("https://storage.azure.com")["access_token"],
            "expiresOn": time.strftime("%F %T.000000", time.localtime(time.time() + 3600)),
            "tokenType": "Bearer",
        }
        (tmp_path / "az").write_text(f"#!/bin/sh\necho '{json.dumps(answer)}'\n")
        (tmp_path / "az").chmod(0o755)
        stack.sign_in |= {
            "AZURE_USE_AZURE_CLI": "true",
            "PATH": f"{tmp_path}:{os.environ['PATH']}",
        }
    host = stack.start_host(poll=False, env=TRACE)

    use_blobs_and_queues(stack, uploads, host, "a")

    texts = all_that_is_stored_or_shown(stack, uploads, host)
    assert_hidden([identity.secret, *identity.tokens], texts)


@pytest.mark.parametrize("way", ["key", "SAS connection string", "SAS variable"])
def test_a_key_or_signature_signs_in_and_appears_nowhere(stack, read_table, way):
    uploads, account, sas = Uploads(stack, read_table), stack.account, stack.account.sas()
    if way == "SAS connection string":
        stack.sign_in = account.sas_settings(sas)
    elif way == "SAS variable":
        stack.sign_in = {
            "AZURE_STORAGE_ACCOUNT_NAME": account.name,
            "AZURE_STORAGE_ENDPOINT": account.blob_endpoint,
            "AZURE_STORAGE_SAS_TOKEN": f"?{sas}",
            "LANDFALL_STORAGE__queueServiceUri": account.queue_endpoint,
        }
    host = stack.start_host(poll=False, env=TRACE)

    use_blobs_and_queues(stack, uploads, host, "a")

    texts = all_that_is_stored_or_shown(stack, uploads, host)
    assert_hidden([account.key, *spellings(sas)], texts)


@pytest.mark.parametrize(
    ("way", "failure"),
    [("key", "refused"), ("SAS", "refused"), ("SAS", "cut"), ("token", "refused")],
)
def test_a_failed_request_shows_no_secret(stack, identity, way, failure):
    stack.add_stream("orders")
    stack.upload("orders/a.json", '{"id": 1}', notify=0)
    event, sas = stack.grid.created("orders/a.json"), stack.account.sas()
    answer = storage_error(403, "AuthorizationFailure") if failure == "refused" else None

    with Proxy(stack.account) as proxy, proxy.intercept(lambda *_: answer):
        stack.sign_in = (
            TRACE
            | {
                "key": proxy.account.key_settings(),
                "SAS": proxy.account.sas_settings(sas),
                "token": identity.settings(proxy.account),
            }[way]
        )
        host = stack.start_host(poll=False)
        with stack.cli.spawn("run") as run:
            with pytest.raises(InvocationError):
                host.invoke("ingest", {"Data": {"message": event}, "Metadata": {}})
            with contextlib.suppress(InvocationError):
                host.fire_timer()
            texts = list(run.communicate())
        if failure == "refused":
            texts.append(stack.cli("doctor", status=1).stdout)
        host.close()

    assert run.returncode == 1 and len(logged(host, "invocation_failed")) == 2
    assert {request.service for request in proxy.requests} == {"blob", "queue"}
    secrets = [stack.account.key, *spellings(sas), identity.secret, *identity.tokens]
    assert_hidden(secrets, [*texts, *host.output, *host.failures])


def test_a_secret_in_the_wrong_place_is_refused_and_not_repeated(stack):
    account, sas = stack.account, stack.account.sas()
    source, table = stack.source("orders"), stack.table("orders")
    signed_queue = f"queueUrl={account.queue_endpoint}/{stack.queue.queue_name}?{sas}"
    mangled = {"AZURE_STORAGE_CONNECTION_STRING": f"{account.connection_string}Nonsense"}

    results = [
        stack.cli("run", f"{source}?{sas}", table, status=2),
        stack.cli("run", source, f"{table}?{sas}", status=2),
        stack.cli(
            "run", source, table, "-o", "useNotifications=true", "-o", signed_queue, status=2
        ),
        stack.cli("run", source, table, env=mangled, status=2),
    ]

    assert_hidden([account.key, *spellings(sas)], [it.stdout + it.stderr for it in results])
    assert all("AZURE_STORAGE_SAS_TOKEN" in result.stderr for result in results[:3])


# landfall doctor


def remedies(stack, **env):
    checks = stack.cli("doctor", "--json", status=1, env=env).json()
    return {
        check["check"]: check["remedy"] or check["detail"] for check in checks if not check["ok"]
    }


@pytest.fixture
def patient(stack):
    stack.add_stream("orders")
    stack.upload("orders/a.json", '{"id": 1}')
    stack.grid.flush()
    return stack


def test_doctor_passes_a_good_set_up_and_leaves_nothing_behind(patient):
    checks = patient.cli("doctor", "--json").json()

    assert {check["check"] for check in checks if check["ok"]} >= {
        "list the source",
        "read the source",
        "write the table",
        "write the checkpoint",
        "use the queue",
    }
    assert (list(patient.lake.list_blob_names()), patient.queue_length()) == ([], 1)


@pytest.mark.parametrize(
    ("method", "part", "check", "role", "scope"),
    [
        ("GET", "landing-", "list the source", "Blob Data Reader", "landing-"),
        ("GET", "/a.json", "read the source", "Blob Data Reader", "landing-"),
        ("PUT", "/orders/", "write the table", "Blob Data Contributor", "/orders"),
        ("PUT", "_checkpoint/", "write the checkpoint", "Blob Data Contributor", "_checkpoint"),
        ("POST", "/messages", "use the queue", "Queue Data Contributor", "landfall-"),
        ("GET", "-poison", "use the queue", "Queue Data Contributor", "-poison"),
    ],
)
def test_doctor_names_the_missing_role_and_its_scope(
    patient, proxy, method, part, check, role, scope
):
    def refuse(request, forward):
        if request.method == method and part in request.path:
            return storage_error(403, "AuthorizationPermissionMismatch")
        return forward()

    with proxy.intercept(refuse):
        found = remedies(patient)

    assert found.keys() - {"read the source"} == {check} - {"read the source"}
    assert f"role Storage {role} on" in found[check] and scope in found[check]


def test_doctor_says_when_shared_keys_are_off(patient, proxy):
    with proxy.intercept(lambda *_: storage_error(403, "KeyBasedAuthenticationNotPermitted")):
        found = remedies(patient)

    assert {"list the source", "write the table", "use the queue"} <= found.keys()
    assert all("shared keys" in remedy for remedy in found.values()), found


def test_doctor_names_the_role_that_a_table_alone_needs_for_its_checkpoint(stack, proxy):
    table = f"az://{stack.lake.container_name}/orders"
    with proxy.intercept(lambda *_: storage_error(403, "AuthorizationPermissionMismatch")):
        [check] = stack.cli("doctor", table, "--json", status=1).json()

    assert "Storage Blob Data" in check["remedy"] and "orders_checkpoint" in check["remedy"]


def test_doctor_names_a_missing_container(patient):
    found = remedies(patient, LANDFALL_STREAMS__orders__source="az://absent/orders/")

    assert "create the container" in found["list the source"]


def test_doctor_points_to_a_signature_that_has_expired(patient):
    patient.sign_in = patient.account.sas_settings(patient.account.sas(lifetime=-timedelta(1)))

    found = remedies(patient)

    assert {"list the source", "write the table", "use the queue"} <= found.keys()
    assert all("SAS" in remedy for remedy in found.values()), found


def test_doctor_points_to_an_identity_that_is_refused(keyless_stack):
    keyless_stack.add_stream("orders")

    found = remedies(keyless_stack, IDENTITY_HEADER="not the secret")

    assert {"list the source", "write the table", "use the queue"} <= found.keys()
    assert all("AZURE_CLIENT_ID" in remedy for remedy in found.values()), found


def test_doctor_finds_storage_that_ignores_conditional_puts(patient, proxy):
    def always_succeed(request, forward):
        response = forward()
        if request.method == "PUT" and response.status in {409, 412}:
            response.status, response.headers, response.body = 201, {"etag": '"0x1"'}, b""
        return response

    with proxy.intercept(always_succeed):
        found = remedies(patient)

    assert "If-None-Match" in found["write the table"]

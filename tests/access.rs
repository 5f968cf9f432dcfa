//! Who may call what, and whom a client believes.

use std::{collections::BTreeSet, fs};

use http::uri::PathAndQuery;
use interlock_core::roster::{Duty, Role};
use interlock_proto::{LedgerActionRequest, StatusRequest, daemon_client::DaemonClient};
use interlock_runtime::client::Remote;
use prost::Message as _;
use prost_types::FileDescriptorSet;
use tonic::{Code, Request, Status, client::Grpc, transport::Channel};
use tonic_prost::ProstCodec;

use crate::harness::{Gate, PAY, Who, eventually, request, soon};

const OBSERVER: Who = Who::Daemon(Role::Observer);
const GOVERNOR: Who = Who::Daemon(Role::Governor);
const EXECUTOR: Who = Who::Daemon(Role::Executor);
const LEDGER: Who = Who::Daemon(Role::Ledger);
const NOTIFIER: Who = Who::Issued("notifier");
const AGENT: Who = Who::Named("alice");
const HOST: Who = Who::Named("host");
const PERSON: Who = Who::ADMIN;

const TABLE: &[(&str, &[Who])] = &[
    ("/interlock.v1.Observer/Submit", &[AGENT]),
    ("/interlock.v1.Observer/Proceed", &[AGENT]),
    ("/interlock.v1.ObserverStream/Submit", &[AGENT]),
    ("/interlock.v1.Observer/Check", &[AGENT]),
    ("/interlock.v1.Observer/ListTools", &[AGENT]),
    ("/interlock.v1.Observer/CheckText", &[AGENT]),
    ("/interlock.v1.Observer/Report", &[AGENT]),
    ("/interlock.v1.Observer/GetAction", &[AGENT]),
    ("/interlock.v1.Observer/WatchAction", &[AGENT]),
    ("/interlock.v1.Observer/ListActions", &[AGENT]),
    ("/interlock.v1.Observer/GetReceipt", &[AGENT]),
    ("/interlock.v1.Sessions/Open", &[HOST]),
    ("/interlock.v1.Sessions/SetGoal", &[HOST]),
    ("/interlock.v1.Sessions/Reset", &[HOST]),
    ("/interlock.v1.Sessions/Close", &[AGENT, HOST]),
    ("/interlock.v1.Sessions/Get", &[AGENT, HOST]),
    ("/interlock.v1.Sessions/HandOff", &[AGENT]),
    ("/interlock.v1.Ledger/GetSession", &[OBSERVER, PERSON]),
    ("/interlock.v1.Ledger/Recall", &[GOVERNOR]),
    ("/interlock.v1.Mcp/Exchange", &[AGENT]),
    ("/interlock.v1.Governor/Decide", &[OBSERVER]),
    ("/interlock.v1.Governor/Check", &[OBSERVER]),
    ("/interlock.v1.Governor/ListProspects", &[OBSERVER]),
    ("/interlock.v1.Governor/CheckText", &[OBSERVER]),
    ("/interlock.v1.Amendments/Propose", &[PERSON]),
    ("/interlock.v1.Amendments/Sign", &[PERSON]),
    ("/interlock.v1.Amendments/List", &[PERSON]),
    ("/interlock.v1.Approvals/ListRequests", &[AGENT, PERSON]),
    ("/interlock.v1.Approvals/GetRequest", &[AGENT, PERSON]),
    ("/interlock.v1.Approvals/Vote", &[AGENT, PERSON]),
    ("/interlock.v1.Servers/ListServers", &[PERSON]),
    ("/interlock.v1.Servers/Accept", &[PERSON]),
    ("/interlock.v1.Resolutions/ListUnknown", &[PERSON]),
    ("/interlock.v1.Resolutions/Resolve", &[PERSON]),
    ("/interlock.v1.Ledger/ListUnknown", &[GOVERNOR]),
    ("/interlock.v1.Ledger/ListOpenClaims", &[EXECUTOR]),
    ("/interlock.v1.Ledger/GetOpenClaim", &[EXECUTOR]),
    ("/interlock.v1.Executor/Execute", &[GOVERNOR]),
    ("/interlock.v1.Ledger/Append", &[OBSERVER, GOVERNOR, EXECUTOR]),
    ("/interlock.v1.Ledger/FollowControl", &[OBSERVER, GOVERNOR, EXECUTOR, NOTIFIER, PERSON]),
    ("/interlock.v1.Ledger/GetAction", &[OBSERVER, PERSON]),
    ("/interlock.v1.Ledger/WatchAction", &[OBSERVER, PERSON]),
    ("/interlock.v1.Ledger/ListActions", &[OBSERVER, PERSON]),
    ("/interlock.v1.Ledger/GetReceipt", &[OBSERVER, PERSON]),
    ("/interlock.v1.Ledger/Backup", &[PERSON]),
    ("/interlock.v1.Ledger/ListDecidedCalls", &[PERSON]),
    ("/interlock.v1.Ledger/ListGrounds", &[PERSON]),
    ("/interlock.v1.Ledger/Search", &[PERSON]),
    ("/interlock.v1.Ledger/ListAccounts", &[PERSON]),
    ("/interlock.v1.Ledger/Export", &[PERSON]),
    ("/interlock.v1.Ledger/CheckCharges", &[GOVERNOR]),
    ("/interlock.v1.Ledger/GetWitnesses", &[PERSON]),
    ("/interlock.v1.Ledger/Prove", &[GOVERNOR, EXECUTOR]),
    ("/interlock.v1.Ledger/Reopen", &[OBSERVER]),
    ("/interlock.v1.Ledger/FindSpent", &[OBSERVER]),
    ("/interlock.v1.Erasures/Preview", &[PERSON]),
    ("/interlock.v1.Erasures/Erase", &[PERSON]),
    ("/interlock.v1.Erasures/ListErasures", &[PERSON]),
    ("/interlock.v1.Brake/Halt", &[GOVERNOR, EXECUTOR, PERSON]),
    ("/interlock.v1.Brake/Resume", &[PERSON]),
    ("/interlock.v1.Ledger/Tail", &[NOTIFIER, PERSON]),
    ("/interlock.v1.Ledger/GetCheckpoint", &[NOTIFIER, PERSON]),
    ("/interlock.v1.Ledger/ListRequests", &[GOVERNOR]),
    ("/interlock.v1.Ledger/GetRequest", &[GOVERNOR]),
    ("/interlock.v1.Daemon/Status", &[OBSERVER, PERSON]),
    ("/grpc.health.v1.Health/Check", &[AGENT, HOST, PERSON]),
    ("/grpc.health.v1.Health/Watch", &[AGENT, HOST, PERSON]),
    ("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", &[AGENT, HOST, PERSON]),
    ("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", &[AGENT, HOST, PERSON]),
    ("/interlock.v1.Observer/NoSuchMethod", &[]),
];

#[test]
fn table_lists_every_method() {
    let mut missing = BTreeSet::new();
    for descriptors in [
        interlock_proto::DESCRIPTORS,
        tonic_health::pb::FILE_DESCRIPTOR_SET,
        tonic_reflection::pb::v1::FILE_DESCRIPTOR_SET,
        tonic_reflection::pb::v1alpha::FILE_DESCRIPTOR_SET,
    ] {
        for file in FileDescriptorSet::decode(descriptors).unwrap().file {
            for service in &file.service {
                let path = |method: &str| format!("/{}.{}/{method}", file.package(), service.name());
                missing.extend(service.method.iter().map(|method| path(method.name())));
            }
        }
    }
    for (method, callers) in TABLE {
        assert!(missing.remove(*method) || callers.is_empty(), "{method} does not exist");
    }
    assert_eq!(missing, BTreeSet::new());
}

#[tokio::test]
async fn every_pair_is_admitted_inside_the_table_and_refused_outside_it() {
    let gate = Gate::standard().await;
    for &server in Role::ALL {
        for who in [OBSERVER, GOVERNOR, EXECUTOR, LEDGER, NOTIFIER, AGENT, HOST, PERSON] {
            let channel = gate.channel(who, server);
            for (method, callers) in TABLE {
                let status = knock(&channel, method).await;
                let case = format!("{who:?} calls {method} at {server}: {status:?}");
                let refused = status.code() == Code::PermissionDenied && status.message().contains("may not call");
                assert_eq!(refused, !callers.contains(&who), "{case}");
                if !refused {
                    assert_eq!(status.code() != Code::Unimplemented, serves(server, method), "{case}");
                    assert!(![Code::Unavailable, Code::Unknown].contains(&status.code()), "{case}");
                }
            }
        }
    }
}

#[tokio::test]
async fn unenrolled_identity_is_refused_and_counted_but_not_recorded() {
    let gate = Gate::standard().await;
    let before = gate.lines().await;
    let strangers = ["agent/acme/eve", "agent/globex/alice", "host/eve", "person/eve"];
    for stranger in strangers {
        let status = knock(&gate.channel(Who::Issued(stranger), Role::Observer), "/grpc.health.v1.Health/Check").await;
        assert_eq!(status.code(), Code::PermissionDenied, "{stranger}");
        assert!(status.message().contains("is not in the roster"), "{status:?}");
    }
    let refusal = gate.caller(Who::Issued("agent/acme/eve")).submit(request("pay", PAY)).await;
    assert_eq!(refusal.unwrap_err().code(), Code::PermissionDenied);
    assert_eq!(gate.status(Role::Observer).await.refused_requests, strangers.len() as u64 + 1);
    assert_eq!((gate.lines().await, gate.provider.count()), (before, 0));
    assert_eq!(gate.caller(Who::Issued("agent/acme/alice")).call("pay", PAY).await.status, "done");
}

#[tokio::test]
async fn certificate_of_a_foreign_authority_is_refused_and_counted_but_not_recorded() {
    let gate = Gate::standard().await;
    let (lines, failed) = (gate.lines().await, gate.status(Role::Observer).await.failed_handshakes);
    gate.caller(Who::Foreign("agent/acme/alice")).submit(request("pay", PAY)).await.unwrap_err();
    let counted = async || (gate.status(Role::Observer).await.failed_handshakes > failed).then_some(());
    eventually("the handshake is counted", counted).await;
    assert_eq!((gate.lines().await, gate.provider.count()), (lines, 0));
}

#[tokio::test]
async fn revoked_certificate_is_refused_on_a_connection_that_is_already_open() {
    let gate = Gate::standard().await;
    let alice = gate.agent("alice");
    assert_eq!(alice.call("noop", "").await.status, "done");
    gate.amend_roster(|roster| roster.revoked.extend([gate.credentials(AGENT).own.serial])).await;
    let refusal = eventually("the Observer refuses", async || alice.submit(request("noop", "")).await.err()).await;
    assert!(refusal.code() == Code::PermissionDenied && refusal.message().contains("revoked"), "{refusal:?}");
    assert_eq!(gate.agent("bob").call("noop", "").await.status, "done");
}

#[tokio::test]
async fn person_who_is_no_auditor_reads_no_payload() {
    let gate = Gate::standard().await;
    let action = gate.agent("alice").call("pay", PAY).await.action;
    let payloads = async || {
        let read = gate.ledger(PERSON).get_action(LedgerActionRequest { action: action.clone(), scope: None }).await;
        read.map(|action| action.into_inner().trail.iter().map(|step| step.payloads.len()).sum::<usize>())
    };
    assert_eq!(payloads().await.unwrap(), 3);
    gate.amend_roster(|roster| roster.people.get_mut("admin").unwrap().roles = [Duty::Admin].into()).await;
    assert_eq!(payloads().await.unwrap(), 0);
}

#[tokio::test]
async fn clients_refuse_a_server_of_the_wrong_role() {
    let gate = Gate::standard().await;
    let (mut config, admin) = (gate.config.clone(), gate.credentials(PERSON));
    for &actual in Role::ALL {
        for place in [&mut config.observer, &mut config.governor, &mut config.executor, &mut config.ledger] {
            place.clone_from(gate.config.place(actual));
        }
        for &expected in Role::ALL {
            let remote = Remote::new(&config, expected, &admin);
            match DaemonClient::new(remote.channel()).status(StatusRequest {}).await {
                Ok(_) => assert_eq!(expected, actual),
                Err(status) => {
                    let status = remote.explain(status);
                    assert!(expected != actual && status.message().contains("not valid for name"), "{status:?}");
                }
            }
        }
    }

    let text = fs::read_to_string(gate.home.config_file()).unwrap();
    let misdirected = text.replace(&gate.config.observer.address, &gate.config.governor.address);
    fs::write(gate.home.config_file(), misdirected).unwrap();
    gate.cli(&["--as", "alice", "call", "noop"]).await.says("not valid for name");
    assert_eq!(gate.status(Role::Governor).await.refused_requests, 0);
}

/// Sends one empty message, which is valid for every method, and returns how the call opened.
async fn knock(channel: &Channel, method: &'static str) -> Status {
    let mut grpc = Grpc::new(channel.clone());
    grpc.ready().await.unwrap();
    let (request, codec) = (Request::new(tokio_stream::once(())), ProstCodec::<(), ()>::default());
    soon(grpc.streaming(request, PathAndQuery::from_static(method), codec)).await.err().unwrap_or(Status::ok(""))
}

fn serves(server: Role, method: &str) -> bool {
    let method = method.replace("v1.Approvals/", "v1.Governor/").replace("v1.Resolutions/", "v1.Governor/");
    let method = method.replace(".Amendments/", ".Governor/").replace(".Servers/", ".Executor/");
    if let Some(method) = method.strip_prefix("/interlock.v1.Brake/") {
        return server == Role::Governor || (server != Role::Observer && method == "Halt");
    }
    let method = method
        .replace(".Sessions/", ".Observer/")
        .replace(".Mcp/", ".Observer/")
        .replace(".ObserverStream/", ".Observer/")
        .replace(".Erasures/", ".Ledger/");
    Role::ALL
        .iter()
        .all(|&role| role == server || !method.to_lowercase().starts_with(&format!("/interlock.v1.{role}/")))
}

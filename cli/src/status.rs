//! `interlock status`.

use futures_util::future::join_all;
use interlock_core::roster::Role;
use interlock_proto::DaemonStatus;
use serde_json::{Value, json};
use tonic::Status;

use crate::{
    Global, amend,
    call::or_null,
    caller::Caller,
    error::{Exit, Result},
    halt::standing,
    ledger::{Reader, cosigned},
    terminal::{self, visible},
};

type Report = (Role, Result<DaemonStatus, Status>);

pub async fn run(global: &Global) -> Result<Exit> {
    let caller = &Caller::person(&global.home(), global.identity.as_ref())?;
    let reports: Vec<Report> = join_all(Role::ALL.iter().map(async |&role| (role, caller.status(role).await))).await;
    let ledger_is_up = reports.iter().any(|(role, status)| *role == Role::Ledger && status.is_ok());
    let size = if ledger_is_up { Reader::new(caller).size().await.ok() } else { None };
    let constitution = if ledger_is_up { amend::drift(&global.home(), caller).await } else { None };
    let control = if ledger_is_up { caller.control().await.ok() } else { None };
    let halts = control.as_ref().map(standing::all);
    let report = if ledger_is_up { Reader::new(caller).witnesses().await.ok() } else { None };
    let witnesses = report.map(|report| report.witnesses);
    let origin = &caller.config.origin;
    if global.json {
        let daemons: Vec<_> = reports.iter().map(|report| as_json(caller, report)).collect();
        terminal::print_json(&json!({
            "daemons": daemons, "constitution": constitution, "halts": halts,
            "ledger": { "origin": origin, "size": size },
            "witnesses": witnesses.map(|all| all.iter().map(cosigned::as_json).collect::<Value>()),
        }))?;
    } else {
        reports.iter().try_for_each(|report| terminal::print(visible(&as_line(caller, report))))?;
        reports
            .iter()
            .filter_map(fault)
            .try_for_each(|fault| terminal::print(format_args!("fault: {}", visible(fault))))?;
        size.map_or(Ok(()), |size| terminal::print(format_args!("{size} entries in {origin}")))?;
        witnesses.iter().flatten().try_for_each(|witness| terminal::print(visible(&cosigned::as_line(witness))))?;
        constitution.and_then(|drift| drift.warning()).map_or(Ok(()), terminal::print)?;
        halts.iter().flatten().try_for_each(terminal::print)?;
    }
    Ok(if reports.iter().all(|report| report.1.is_ok() && fault(report).is_none()) { Exit::Done } else { Exit::Error })
}

/// The Observer's fault is only a late echo of the Ledger's.
fn fault((role, status): &Report) -> Option<&str> {
    or_null(&status.as_ref().ok().filter(|_| *role != Role::Observer)?.fault)
}

fn as_json(caller: &Caller, report @ (role, status): &Report) -> Value {
    let address = &caller.config.place(*role).address;
    match status {
        Ok(status) => json!({
            "role": role, "up": true, "address": address, "pid": status.pid, "uid": status.uid,
            "shared_uid": status.shared_uid, "version": status.version, "fault": fault(report),
            "failed_handshakes": status.failed_handshakes, "refused_requests": status.refused_requests,
        }),
        Err(status) => json!({
            "role": role, "up": false, "address": address, "pid": null, "uid": null, "error": status.message(),
        }),
    }
}

fn as_line(caller: &Caller, (role, status): &Report) -> String {
    match status {
        Ok(DaemonStatus { pid, uid, shared_uid, failed_handshakes, refused_requests, .. }) => format!(
            "{role:<9} up    {}  pid {pid}  uid {uid}{}  {failed_handshakes} failed handshakes  \
             {refused_requests} refused requests",
            caller.config.place(*role).address,
            if *shared_uid { " (shared)" } else { "" },
        ),
        Err(status) if status.code() == tonic::Code::Unavailable => format!("{role:<9} down  {}", status.message()),
        Err(status) => format!("{role:<9} ?     {}", status.message()),
    }
}

//! Enrolling and revoking.

use std::{fs, path::Path};

use interlock_core::roster::{Duty, Role};
use interlock_proto::{ActionRequest, FollowControlRequest, TailRequest};
use serde_json::{Value, json};
use tonic::{Code, Status, Streaming};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::harness::{Gate, PAY, Ran, Who, eventually, request, run, soon};

impl Gate {
    /// Runs a command whose words hold no spaces.
    pub async fn run_line(&self, line: &str) -> Ran {
        self.cli(&line.split_whitespace().collect::<Vec<_>>()).await
    }

    pub async fn shown_roster(&self) -> Value {
        self.run_line("roster show --json").await.exits(0).json()["roster"].take()
    }

    /// Repeats a command until the daemons have heard of an amendment.
    async fn comes_to(&self, code: i32, line: &str) -> Ran {
        eventually(line, async || Some(self.run_line(line).await).filter(|ran| ran.code == Some(code))).await
    }

    async fn in_bundle(&self, bundle: &str, line: &str) -> Ran {
        run(crate::harness::interlock().arg("--home").arg(self.path(bundle)).args(line.split(' '))).await
    }
}

fn files(dir: &Path) -> Vec<String> {
    let mut paths: Vec<_> = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let inside = |path: &Path| if path.is_dir() { files(path) } else { Vec::new() };
    paths.iter().flat_map(|path| [path.display().to_string()].into_iter().chain(inside(path))).collect()
}

async fn end_of<T>(mut stream: Streaming<T>) -> Status {
    loop {
        match soon(stream.message()).await {
            Ok(message) => assert!(message.is_some(), "the stream ended as if it were complete"),
            Err(status) => return status,
        }
    }
}

#[tokio::test]
async fn one_command_enrols_an_agent_a_validator_a_person_or_a_host() {
    let gate = Gate::standard().await;
    for line in [
        "person dana --role auditor --role approver --group finance --tenant acme",
        "agent eve --tenant acme --attribute level=3 --attribute team=ops --owner dana",
        "agent judge --validator --group panel",
        "host laptop",
    ] {
        gate.run_line(&format!("roster add {line} --yes")).await.exits(0).says("is in force");
    }
    gate.comes_to(0, "call noop --as eve").await;
    gate.run_line("ledger verify --as dana").await.exits(0);
    let roster = gate.shown_roster().await;
    let key = |name: &str| {
        json!(interlock_runtime::home::signing_key(&gate.home.identity_dir(&name.parse().unwrap())).unwrap().public())
    };
    assert_eq!(
        roster["agents"]["eve"],
        json!({"tenant": "acme", "attributes": {"level": 3, "team": "ops"}, "owner": "dana"})
    );
    assert_eq!(
        roster["agents"]["judge"],
        json!({"tenant": "default", "attributes": {}, "key": key("judge"), "groups": ["panel"]})
    );
    assert_eq!(
        roster["people"]["dana"],
        json!({"key": key("dana"), "roles": ["approver", "auditor"], "groups": ["finance"], "tenants": ["acme"]})
    );
    gate.run_line("roster show").await.exits(0).says("laptop").says("owner dana");
    gate.run_line("roster revoke dana --yes").await.exits(0);
    assert_eq!(gate.shown_roster().await["agents"]["eve"], Value::Null);
}

#[tokio::test]
async fn an_admin_on_another_host_signs_with_keys_that_never_left_it() {
    let gate = Gate::standard().await;
    let key = gate.run_line("key new mine").await.exits(0).stdout;
    // The daemons' own file names a host that the bundle must not take over.
    let (config, (host, _)) =
        (fs::read_to_string(gate.home.config_file()).unwrap(), gate.config.ledger.address.split_once(':').unwrap());
    gate.run_line("certs export admin far --host gate.invalid").await.exits(0);
    let far = fs::read_to_string(gate.path("far/config/interlock.yaml")).unwrap();
    assert_eq!((far.matches("gate.invalid:").count(), config.matches(host).count()), (5, 5));

    gate.run_line(&format!("roster add person dana --role admin --key {key} --csr mine/tls.csr --host {host} -y"))
        .await
        .exits(0)
        .says("dana.bundle");
    for file in ["signing.key", "tls.key"] {
        fs::rename(gate.path("mine").join(file), gate.path("dana.bundle/identities/dana").join(file)).unwrap();
    }
    let proposed = gate.run_line("roster add agent eve --yes --json").await.exits(0).json();
    assert_eq!(proposed["enacted"], false);
    gate.run_line("call noop --as eve").await.exits(1).says("not in the roster");
    // Without the CA key it can enrol, and says what is left. Eve's proposal is overtaken.
    let other = gate
        .in_bundle("dana.bundle", "roster add host laptop --yes --json")
        .await
        .exits(0)
        .says("certs export host/laptop");
    gate.run_line(&format!("amend sign {} --yes", other.json()["id"].as_str().unwrap()))
        .await
        .exits(0)
        .says("is in force");
    gate.in_bundle("dana.bundle", "roster rotate ledger --yes").await.exits(1).says("on the host of the Ledger");

    let again = gate.run_line("roster add agent eve --yes --json").await.exits(0).says("keeps the keys").json();
    gate.in_bundle("dana.bundle", &format!("amend sign {} --yes", again["id"].as_str().unwrap())).await.exits(0);
    gate.comes_to(0, "call noop --as eve").await;
    gate.in_bundle("dana.bundle", "status").await.exits(0);
}

#[tokio::test]
async fn declining_or_failing_leaves_nothing_behind() {
    let mut gate = Gate::standard().await;
    let key = gate.run_line("key new mine").await.exits(0).stdout;
    let (before, roster) = (files(&gate.path("")), gate.shown_roster().await);
    for (line, code, why) in [
        ("add agent eve", 2, "add --yes"),
        ("rotate governor", 2, "add --yes"),
        ("add host alice -y", 1, "already has `alice`"),
        ("add agent eve --owner nobody -y", 1, "no such person"),
        ("add agent eve --validator -y", 2, "--group"),
        ("add person dana --csr mine/tls.csr -y", 2, "add --key"),
        ("add person dana --key 12 -y", 2, "64 hex digits"),
        (&format!("add person dana --key {key} --csr token -y"), 1, "not a certificate request"),
        ("add agent eve --bundle mine -y", 1, "never overwrites"),
        ("revoke admin -y", 1, "names no admin"),
        ("revoke nobody -y", 1, "has no `nobody`"),
        ("revoke --serial xyz -y", 2, "hex digits"),
    ] {
        gate.run_line(&format!("roster {line}")).await.exits(code).says(why);
    }
    gate.stop(Role::Governor).await;
    gate.run_line("roster add agent eve -y").await.exits(1).says("the Governor");
    assert_eq!((files(&gate.path("")), gate.shown_roster().await), (before, roster));
}

#[tokio::test]
async fn enrolling_a_name_again_revives_none_of_its_certificates() {
    let gate = Gate::standard().await;
    let first = gate.agent("alice");
    gate.run_line("certs export alice bundle").await.exits(0);
    gate.run_line("certs issue alice").await.exits(0);
    let second = gate.agent("alice");
    gate.run_line("roster revoke alice -y").await.exits(0);
    gate.run_line("roster add agent alice --tenant acme -y").await.exits(1).says("a revoked certificate");
    fs::remove_dir_all(gate.home.identity_dir(&"alice".parse().unwrap())).unwrap();
    gate.run_line("roster add agent alice --tenant acme -y").await.exits(0);
    gate.comes_to(0, "call noop --as alice").await;
    for old in [first, second] {
        assert!(old.submit(request("pay", PAY)).await.unwrap_err().message().contains("revoked"));
    }
    gate.in_bundle("bundle", "call noop").await.exits(1).says("revoked");
}

#[tokio::test]
async fn revocation_ends_open_streams() {
    let gate = Gate::standard().await;
    gate.run_line("roster add person dana --role auditor -y").await.exits(0);
    let slow = gate.agent("alice");
    let running = tokio::spawn(async move { slow.call("slow", "").await });
    gate.provider.reach(1).await;
    let mut alice = gate.agent("alice").0;
    let action = alice
        .list_actions(interlock_proto::ListActionsRequest::default())
        .await
        .unwrap()
        .into_inner()
        .actions
        .remove(0)
        .action;
    let watch = alice.watch_action(ActionRequest { action }).await.unwrap().into_inner();
    let health = async |name| {
        HealthClient::new(gate.channel(Who::Named(name), Role::Observer))
            .watch(HealthCheckRequest::default())
            .await
            .unwrap()
            .into_inner()
    };
    let (host, bob) = (health("host").await, health("bob").await);
    let tail = gate.ledger(Who::Named("dana")).tail(TailRequest { from: 0, follow: true }).await.unwrap().into_inner();
    let daemon = Who::Issued("daemon/observer");
    let spare = gate.credentials(daemon);
    let mut ledger = interlock_proto::ledger_client::LedgerClient::new(
        interlock_runtime::client::Remote::new(&gate.config, Role::Ledger, &spare).channel(),
    );
    let feed = ledger.follow_control(FollowControlRequest { position: 0 }).await.unwrap().into_inner();

    let serial = gate.credentials(Who::Named("alice")).own.serial.to_uppercase();
    for what in [&format!("--serial 00{serial}"), "host", "dana", &format!("--serial {}", spare.own.serial)] {
        gate.run_line(&format!("roster revoke {what} -y")).await.exits(0);
    }
    for (status, why) in [
        (end_of(watch).await, "revoked"),
        (end_of(host).await, "not in the roster"),
        (end_of(tail).await, "not in the roster"),
    ] {
        assert!(status.code() == Code::PermissionDenied && status.message().contains(why), "{status:?}");
    }
    end_of(feed).await;
    // Bob's stream outlived all that, and a call that was under way still gets its true answer.
    gate.run_line("roster revoke bob -y").await.exits(0);
    assert!(end_of(bob).await.message().contains("bob is not in the roster"));
    gate.provider.release();
    assert_eq!(soon(running).await.unwrap().status, "done");
}

#[tokio::test]
async fn a_person_who_loses_the_role_stops_tailing() {
    let gate = Gate::standard().await;
    gate.run_line("roster add person dana --role auditor -y").await.exits(0);
    let tail = async || gate.ledger(Who::Named("dana")).tail(TailRequest { from: 0, follow: true }).await;
    let open = tail().await.unwrap().into_inner();
    gate.amend_roster(|roster| roster.people.get_mut("dana").unwrap().roles = [Duty::Approver].into()).await;
    assert!(end_of(open).await.message().contains("has changed"));
    assert_eq!(tail().await.unwrap_err().code(), Code::PermissionDenied);
}

//! The console's door, and what each role is shown. `.ci/console` drives its pages in a browser.

use std::{net::SocketAddr, process::Stdio};

use interlock_core::roster::Role;
use tokio::{
    io::{AsyncBufReadExt as _, AsyncReadExt as _, AsyncWriteExt as _, BufReader},
    net::TcpStream,
    process::{Child, Command},
};

use crate::harness::{Gate, TOOLS, soon};

const CONSTITUTION: &str = "
interlock: 1
rules:
  - {id: all, effect: allow}
  - {id: look, effect: review, tools: pay}
";

struct Console {
    address: SocketAddr,
    ticket: String,
    root: String,
    cookie: String,
    _child: Child,
}

fn between<'a>(text: &'a str, start: &str, end: char) -> &'a str {
    text.split_once(start).unwrap_or_else(|| panic!("no {start} in {text}")).1.split(end).next().unwrap()
}

impl Console {
    async fn open(gate: &Gate, person: &str) -> Self {
        let mut command = Command::from(gate.command(&["--as", person, "console"]));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
        let link = soon(BufReader::new(child.stdout.take().unwrap()).lines().next_line()).await.unwrap().unwrap();
        let link = url::Url::parse(&link).unwrap();
        let (address, ticket) = (link.authority().parse().unwrap(), link.path().to_owned());
        let mut console = Self { address, ticket, root: String::new(), cookie: String::new(), _child: child };
        let opened = console.send(&format!("GET {}", console.ticket), &console.headers(), "").await;
        (console.root, console.cookie) =
            (between(&opened, "location: ", '\r').into(), between(&opened, "set-cookie: ", ';').into());
        console
    }

    fn headers(&self) -> String {
        format!("Host: {0}\r\nOrigin: http://{0}\r\nCookie: {1}\r\n", self.address, self.cookie)
    }

    async fn send(&self, line: &str, headers: &str, body: &str) -> String {
        let (mut socket, mut reply) = (TcpStream::connect(self.address).await.unwrap(), String::new());
        let request = format!("{line} HTTP/1.1\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len());
        socket.write_all(request.as_bytes()).await.unwrap();
        soon(socket.read_to_string(&mut reply)).await.unwrap();
        reply
    }

    async fn get(&self, page: &str) -> String {
        self.send(&format!("GET {}{page}", self.root), &self.headers(), "").await
    }

    /// Returns the page that follows.
    async fn post(&self, form: &str, body: &str) -> String {
        let reply = self.send(&format!("POST {}{form}", self.root), &self.headers(), body).await;
        self.get(between(&reply, "location: ", '\r').trim_start_matches("./")).await
    }
}

#[tokio::test]
async fn console_signs_nothing_without_its_link_host_origin_cookie_and_path() {
    let gate = Gate::running(CONSTITUTION, TOOLS).await;
    let console = Console::open(&gate, "admin").await;
    let (good, halt, everything) = (console.headers(), format!("POST {}halt", console.root), "reach=%22everything%22");
    let origin = format!("Origin: http://{}\r\n", console.address);
    for (line, headers) in [
        (&*format!("GET {}", console.ticket), good.clone()),
        (&halt, good.replace("Host: 127.0.0.1", "Host: rebound.example")),
        (&halt, good.replace(&origin, "")),
        (&halt, good.replace(&origin, "Origin: http://127.0.0.1:1\r\n")),
        (&halt, good.clone() + "Sec-Fetch-Site: same-site\r\n"),
        (&halt, good.replace(&console.cookie, "interlock=guess")),
        (&format!("POST /{}/halt", "0".repeat(32)), good.clone()),
    ] {
        let reply = console.send(line, &headers, everything).await;
        assert!(reply.starts_with("HTTP/1.1 403") && reply.contains("default-src 'none'"), "{line}\n{headers}{reply}");
    }
    console.get(&format!("halt?{everything}")).await;
    assert_eq!(gate.agent("alice").call("noop", "").await.status, "done");
    assert!(console.post("halt", everything).await.contains("Halted everything"));
}

#[tokio::test]
async fn console_signs_only_the_request_that_it_showed() {
    let gate = Gate::running(CONSTITUTION, TOOLS).await;
    let console = Console::open(&gate, "admin").await;
    let (small, large) = (
        gate.agent("alice").call("pay", r#"{"amount":1}"#).await,
        gate.agent("alice").call("pay", r#"{"amount":9}"#).await,
    );
    let page = console.get(&format!("inbox?id={}", small.action)).await;
    let vote = |id| format!("id={id}&word=approve&shown={}", between(&page, r#"name="shown" value=""#, '"'));
    assert!(console.post("vote", &vote(&large.action)).await.contains("nothing was signed"));
    assert!(console.post("vote", &vote(&small.action)).await.contains("You approved pay"));
    assert_eq!(gate.agent("alice").call("pay", r#"{"amount":9}"#).await.status, "pending");
}

#[tokio::test]
async fn console_shows_each_person_only_what_their_role_allows() {
    let gate = Gate::running(CONSTITUTION, TOOLS).await;
    let asked = gate.agent("alice").call("pay", r#"{"amount":73519}"#).await;
    for (name, role) in [("ann", "approver"), ("aud", "auditor"), ("adm", "admin")] {
        gate.cli(&["roster", "add", "person", name, "--role", role, "-y"]).await.exits(0);
        let console = Console::open(&gate, name).await;
        let [inbox, action] = [
            console.get(&format!("inbox?id={}", asked.action)).await,
            console.get(&format!("action?id={}", asked.action)).await,
        ];
        let seen = [
            inbox.contains("73,519"),
            inbox.contains(">Approve<"),
            inbox.contains("Halt now"),
            action.contains("73,519"),
        ];
        assert_eq!(seen, [role != "admin", role == "approver", role != "auditor", role == "auditor"], "{role}");
        assert_eq!(action.contains("only auditors and admins"), role == "approver");
    }
    gate.cli(&["--as", "alice", "console"]).await.exits(2).says("for people");
}

#[tokio::test]
async fn console_halts_with_the_ledger_down() {
    let mut gate = Gate::running(CONSTITUTION, TOOLS).await;
    let console = Console::open(&gate, "admin").await;
    gate.kill(Role::Ledger).await;
    assert!(console.get("activity").await.contains("Halt now"));
    assert!(console.post("halt", "reach=%22everything%22").await.contains("Only the Executor has it"));
}

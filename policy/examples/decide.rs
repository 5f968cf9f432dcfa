//! Times decisions under 1,000 rules: `cargo run --release -p interlock-policy --example decide`.

use std::{hint::black_box, time::Instant};

use interlock_policy::{Call, Constitution, LoadError};
use serde_json::{Map, Value, json};

const RULES: usize = 1000;
const BATCHES: usize = 301;

const ENGLISH: &str = include_str!("../../docs/architecture.md");
const CODE: &str = concat!(include_str!("../src/yaml.rs"), include_str!("../src/ruling.rs"));
const FRENCH: &str = "Bonjour, la commande passée mardi n’est toujours pas arrivée. Pourriez-vous vérifier où se trouve le \
    colis et me répondre avant la fin de la semaine ? Je vous remercie d’avance pour votre aide. ";
const RUSSIAN: &str = "Здравствуйте! Заказ, оформленный во вторник, до сих пор не пришёл. Проверьте, пожалуйста, где \
    находится посылка, и ответьте мне до конца недели. ";

/// Keywords are pairs of these, so that ordinary text keeps starting one.
const VERBS: &str = "delete drop export leak wipe transfer disable bypass share send erase grant revoke reset steal dump \
    forge upload publish sell override purge expose copy rotate";
const NOUNS: &str = "table database password secret token account payroll invoice customer patient salary backup audit \
    firewall credential wallet contract license cluster bucket volume snapshot certificate session cookie mailbox calendar \
    address passport diagnosis balance mortgage pension refund coupon inventory shipment vendor tenant domain";

fn main() -> Result<(), LoadError> {
    let phrases = VERBS.split(' ').flat_map(|verb| NOUNS.split(' ').map(move |noun| format!("{verb} {noun}")));
    let keywords = load(phrases.map(|phrase| format!("keywords: [{phrase}]")))?;
    let ascii = |text: &str| text.replace(|c: char| !c.is_ascii(), "");
    for (name, text) in
        [("English", &*ascii(ENGLISH)), ("code", &ascii(CODE)), ("French", FRENCH), ("Russian", RUSSIAN)]
    {
        for bytes in [200, 64 * 1024] {
            let mut body = text.repeat(bytes / text.len() + 1);
            body.truncate(body.floor_char_boundary(bytes));
            time(&format!("keywords, {bytes} B of {name}"), &keywords, &json!({"body": body}));
        }
    }
    let when = |n| format!("tools: tool_{}, when: 'args.amount > {} && args.currency == \"EUR\"'", n % 100, 1000 + n);
    time("`when` over 100 tools", &load((0..RULES).map(when))?, &json!({"amount": 250, "currency": "EUR", "to": "a1"}));
    Ok(())
}

fn load(selectors: impl Iterator<Item = String>) -> Result<Constitution, LoadError> {
    let rules: Vec<_> =
        selectors.enumerate().map(|(n, rule)| format!("  - {{id: r{n}, effect: deny, {rule}}}\n")).collect();
    assert_eq!(rules.len(), RULES);
    Constitution::parse("bench.yaml", &format!("interlock: 1\ndefault: allow\nrules:\n{}", rules.concat()))
}

/// Batches are short, so that the median leaves out the time that other programs take.
fn time(name: &str, constitution: &Constitution, args: &Value) {
    let (attributes, context) = (&Map::new(), &json!({}));
    let call = Call {
        tool: "tool_7",
        args,
        agent: "bot",
        attributes,
        tenant: "acme",
        context,
        confidence: None,
        session: None,
        moment: None,
        links: None,
        cwd: None,
        now: 0,
    };
    let calls = if args.to_string().len() > 1000 { 1 } else { 20 };
    let batch = |_| {
        let start = Instant::now();
        (0..calls).for_each(|_| drop(black_box(constitution.decide(black_box(&call)))));
        start.elapsed() / calls
    };
    let mut times: Vec<_> = (0..BATCHES).map(batch).collect();
    println!("{name}: {:.1?} ({})", times.select_nth_unstable(BATCHES / 2).1, constitution.decide(&call).verdict);
}

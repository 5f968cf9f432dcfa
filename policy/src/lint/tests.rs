use std::collections::BTreeSet;

use interlock_core::{
    Digest,
    catalogue::{Catalogue, Offer},
};
use serde_json::json;

use super::{
    FlawKind::{self, *},
    lint,
};

/// A day in 2030.
const NOW: u64 = 1_900_000_000_000;

fn catalogue() -> Catalogue {
    let closed = |properties| json!({"properties": properties, "additionalProperties": false});
    let mut refund = closed(json!({"amount": {}, "meta": {}, "to": {"$ref": "#/$defs/to"},
        "lines": {"items": closed(json!({"price": {}}))}}));
    refund["$defs"] = json!({"to": {"allOf": [{"properties": {"iban": {}}}], "unevaluatedProperties": false}});
    let offer = |(name, schema): (&str, _)| {
        let definition = Digest::of("");
        (
            name.parse().unwrap(),
            Offer {
                cwd: None,
                mcp: None,
                description: String::new(),
                schema,
                read_only: false,
                min_approvals: 0,
                definition,
            },
        )
    };
    Catalogue {
        tools: [("refund", refund), ("look", closed(json!({"order": {}})))].map(offer).into(),
        ..Catalogue::default()
    }
}

/// One flaw whose message holds the text, or none.
#[track_caller]
fn finds(catalogue: Option<&Catalogue>, file: &str, expected: Option<(FlawKind, &str)>) {
    let flaws = lint("c.yaml", &format!("interlock: 1\n{file}"), catalogue, NOW).unwrap();
    let right = match (&flaws[..], expected) {
        ([flaw], Some((kind, text))) => flaw.kind == kind && flaw.to_string().contains(text),
        (flaws, expected) => flaws.is_empty() && expected.is_none(),
    };
    assert!(right, "{file}\n{flaws:#?}");
}

#[test]
fn a_condition_may_read_only_arguments_that_exist() {
    let meant = |text| Some((UnknownArgument, text));
    for (tools, when, expected) in [
        (
            "refund",
            "args.ammount > 1",
            meant("c.yaml:2: rule r: `refund` has no argument `ammount`; did you mean `amount`?"),
        ),
        ("refund", "args['ammount'] > 1", meant("`amount`")),
        ("refund", "has(args.ammount) && args.ammount > 1", meant("`amount`")),
        ("refund", "'ammount' in args", meant("`amount`")),
        ("refund", "args.to.ibam == 'x'", meant("`to.ibam`; did you mean `iban`?")),
        ("refund", "args.lines.exists(line, line.prize > 1)", meant("`lines[].prize`")),
        ("refund", "args.lines[0].prize > 1", meant("`price`")),
        ("'*'", "args.ammount > 1", meant("none of the rule's tools")),
        ("'*'", "args.amount > 1", Some((RefusesCalls, "`look`"))),
        ("'*'", "has(args.amount) && args.amount > 1", None),
        ("'*'", "tool.name == 'refund' && args.amount > 1", None),
        ("refund", "args.meta.any.thing == args.to.iban && 'x' in args.lines", None),
        ("refund", "context.all(args, args.other)", None),
    ] {
        let file = format!("rules: [{{id: r, effect: deny, tools: {tools}, when: \"{when}\"}}]");
        finds(Some(&catalogue()), &file, expected);
        finds(None, &file, None);
    }
}

#[test]
fn tools_and_what_is_set_must_exist() {
    for (file, expected) in [
        ("rules: [{id: r, effect: deny, tools: [look, refnud]}]", (UnknownTool, "did you mean `refund`?")),
        ("rules: [{id: r, effect: review, tools: 'pay_*'}]", (UnknownTool, "`pay_*`")),
        ("tools: {lok: {risk: low}}", (UnknownTool, "`look`")),
        (
            "default: allow\nrules: [{id: r, effect: set, tools: refund, set: {to: {ibam: x}}}]",
            (UnknownArgument, "`iban`"),
        ),
    ] {
        finds(Some(&catalogue()), file, Some(expected));
        finds(None, &file.replace("review", "deny"), None);
    }
}

#[test]
fn a_budget_names_only_tools_and_arguments_that_exist() {
    for (keys, expected) in [
        ("tools: refund, amount: args.amount, per: args.to.iban", None),
        ("tools: refnud, per: agent", Some((UnknownTool, "did you mean `refund`?"))),
        ("tools: refund, amount: args.ammount, per: agent", Some((UnknownArgument, "did you mean `amount`?"))),
        ("tools: refund, per: args.to.ibam", Some((UnknownArgument, "`iban`"))),
        ("tools: refund, per: agent, when: args.mete", Some((UnknownArgument, "`meta`"))),
        ("amount: args.amount, per: agent", Some((RefusesCalls, "`look`"))),
        ("amount: args.amount, per: agent, when: has(args.amount)", None),
        ("per: agent", None),
    ] {
        let file = format!("rules: [{{id: a, effect: allow}}]\nbudgets: [{{id: b, limit: 1, {keys}}}]");
        finds(Some(&catalogue()), &file, expected);
    }
}

#[test]
fn rules_that_can_never_fire_are_found_and_their_neighbours_are_not() {
    let never = |text| Some((NeverFires, text));
    for (rules, expected) in [
        ("{id: r, effect: deny, valid_until: 2029-01-01}", never("expired")),
        ("{id: r, effect: deny, valid_from: 2031-01-01}", None),
        ("{id: r, effect: deny, when: 'context.a && 1 > 2'}", never("always false")),
        ("{id: r, effect: deny, when: 'context.a || 1 > 2'}", None),
        ("{id: r, effect: deny, when: 'has(context.a)'}", None),
        ("{id: r, effect: review, tools: refund}, {id: a, effect: allow, tools: look}", never("no rule allows")),
        ("{id: r, effect: review, tools: refund}, {id: a, effect: allow, tools: 're*'}", None),
        ("{id: r, effect: review}, {id: a, effect: allow, tools: look}", None),
        ("{id: r, effect: deny, tools: 'l*'}, {id: a, effect: allow, tools: look}", never("rule a: another rule")),
        ("{id: r, effect: deny, tools: look}, {id: a, effect: allow}", None),
        ("{id: r, effect: deny, agents: bob}, {id: a, effect: allow}", None),
        ("{id: r, effect: deny, at: result}, {id: a, effect: allow}", None),
        ("{id: r, effect: deny, tools: look, when: \"tool.risk == 'high'\"}", Some((RefusesCalls, "no `risk`"))),
        ("{id: r, effect: deny, when: \"has(tool.risk) && tool.risk == 'high'\"}", never("`risk`")),
    ] {
        finds(Some(&catalogue()), &format!("rules: [{rules}]"), expected);
        finds(None, &format!("rules: [{rules}]"), expected);
    }
}

#[test]
fn readings_must_name_arguments_and_scopes_need_readings() {
    let file = |argument, key| {
        format!("tools: {{refund: {{reads_as: {{{argument}: path}}}}}}\nrules: [{{id: r, effect: deny, {key}}}]")
    };
    for (file, expected) in [
        (file("to.iban", "paths: /a"), None),
        (file("lines.price", "paths: /a"), None),
        (file("to.ibam", "paths: /a"), Some((UnknownArgument, "`iban`"))),
        (file("meta", "sql: select"), Some((FlawKind::Unread, "`sql`"))),
        (file("meta", "paths: /a, tools: look"), Some((FlawKind::Unread, "`paths`"))),
    ] {
        finds(Some(&catalogue()), &file, expected);
    }
}

#[test]
fn the_schema_for_editors_has_the_parsers_keys_and_choices() {
    let schema: serde_json::Value = serde_json::from_str(crate::SCHEMA).unwrap();
    let rule = |rest| format!("interlock: 1\nrules: [{{id: r, {rest}}}]");
    let tool = |rest| format!("interlock: 1\ntools: {{t: {{{rest}}}}}");
    // The parser lists what it knows when it meets a word that is close to none of it.
    for (pointer, file) in [
        ("/properties", "interlock: 1\nqqqqq: 1".into()),
        ("/properties/default/enum", "interlock: 1\ndefault: qqqqq".into()),
        ("/definitions/rule/properties", rule("qqqqq: 1")),
        ("/definitions/rule/properties/effect/enum", rule("effect: qqqqq")),
        ("/definitions/rule/properties/at/enum", rule("effect: deny, at: qqqqq")),
        ("/definitions/rule/properties/detect/anyOf/0/enum", rule("effect: deny, detect: qqqqq")),
        ("/definitions/rule/properties/controls/properties", rule("effect: allow, controls: {qqqqq: 1}")),
        ("/definitions/invariant/properties", "interlock: 1\ninvariants: [{qqqqq: 1}]".into()),
        ("/definitions/budget/properties", "interlock: 1\nbudgets: [{qqqqq: 1}]".into()),
        ("/definitions/budget/properties/over/enum", "interlock: 1\nbudgets: [{limit: 1, over: qqqqq}]".into()),
        ("/definitions/tool/properties", tool("qqqqq: 1")),
        ("/definitions/tool/properties/risk/enum", tool("risk: qqqqq")),
        ("/definitions/tool/properties/reads_as/additionalProperties/enum", tool("reads_as: {a: qqqqq}")),
    ] {
        let error = crate::Constitution::parse("c.yaml", &file).unwrap_err().to_string();
        let known: BTreeSet<_> = error.split_once("use one of: ").unwrap().1.split(", ").collect();
        let listed: BTreeSet<_> = match schema.pointer(pointer).unwrap() {
            serde_json::Value::Object(keys) => keys.keys().map(String::as_str).collect(),
            words => words.as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect(),
        };
        assert_eq!(listed, known, "{pointer}");
    }
}

#[test]
fn a_hosts_tools_are_known_and_read_once_the_file_names_one() {
    for (rules, expected) in [
        ("{id: r, effect: deny, tools: [Bash, apply_patch], paths: [a]}", None),
        ("{id: r, effect: deny, tools: [mcp__db__query, 'mcp__fs__*', WebSearch]}", None),
        ("{id: a, effect: allow, tools: Read}, {id: r, effect: deny, commands: [git push]}", None),
        ("{id: r, effect: deny, commands: [git push]}", Some((Unread, "`commands`"))),
        ("{id: r, effect: deny, tools: Read, commands: [git push]}", Some((Unread, "`commands`"))),
        ("{id: r, effect: deny, tools: [Read, Bsah]}", Some((UnknownTool, "`Bash`"))),
    ] {
        finds(Some(&catalogue()), &format!("rules: [{rules}]"), expected);
    }
}

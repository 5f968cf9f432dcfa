//! What a constitution says of the arguments that run.
//!
//! The engine judges those arguments too, whatever was sent, and other forms of the call only add to its findings.
//! So one form is enough, with the knowledge that every transform which fires on it has been applied.

use interlock_core::{Controls, Verdict, session::Label};
use serde_json::{Value, json};

use super::{
    Example,
    document::{Document, Rules, Written},
    smt::{FALSE, TRUE, Term, all, any, implies, not, real},
    value::{Kind, Symbol},
    world::{Hint, World},
};
use crate::{
    Outcome, Session,
    effect::Effect,
    index::Index,
    rule::{Rule, Selector},
    targets, text,
};

pub(super) struct Judgement {
    /// It needs review, or is refused.
    pub held: Term,
    pub refused: Term,
    /// True of all arguments that run.
    pub settled: Term,
    /// If it is true, these arguments run as they are sent.
    pub unchanged: Term,
}

/// At most one holds.
pub(super) struct Firing {
    pub fired: Term,
    pub doubt: Term,
    pub failed: Term,
}

impl World<'_> {
    pub fn judge(&mut self, document: &Document) -> Result<Judgement, String> {
        let (rules, engine) = (&document.rules, &document.rules.engine);
        let [mut hard, mut refused, mut held, mut allowed, mut scoped, mut masks, mut sets] = [const { Vec::new() }; 7];
        let (mut kept, mut scopes) = (Vec::new(), Vec::new());
        for rule in self.about(rules, &engine.calls).into_iter().chain(self.about(rules, &engine.budgets)) {
            let (Firing { mut fired, doubt, failed }, written) = (self.firing(rules, rule)?, written(rules, rule)?);
            let applies = any([&fired, &doubt]);
            hard.push(failed);
            match &rule.effect {
                Effect::Allow(_) if rule.scope().is_some() => {
                    scopes.push((scope_key(written), fired.clone()));
                    scoped.push(fired.clone());
                }
                Effect::Allow(_) => allowed.push(fired.clone()),
                Effect::Halt => hard.push(applies.clone()),
                Effect::Set(assignments) => {
                    for (path, leaf) in &assignments.0 {
                        let (holds, masked) = self.assigned(path, leaf);
                        sets.push(implies(&applies, &holds));
                        kept.push(implies(&applies, &any([holds, masked])));
                    }
                }
                Effect::Redact(_) => {
                    let key = format!("masks {:?}", text::KEYS.iter().map(|key| written.list(key)).collect::<Vec<_>>());
                    masks.push(implies(&applies, &not(&self.guess(&key, "what `redact` masks"))));
                }
                Effect::Budget(_) => {
                    let what = format!("the budget `{}`", rule.id);
                    hard.push(all([&fired, &self.guess(&format!("unreadable {}", written.key()), &what)]));
                    fired = all([fired, self.guess(&format!("over {}", written.key()), &what)]);
                }
                Effect::Warn | Effect::Review(_) | Effect::Replan { .. } | Effect::Deny { .. } => {}
            }
            match rule.effect.verdict().into() {
                Outcome::Allow if matches!(rule.effect, Effect::Allow(it) if it != Controls::default()) => {
                    // No host keeps controls.
                    hard.extend(self.offer.is_none().then_some(fired));
                }
                Outcome::Allow => {}
                Outcome::Review => held.extend([fired, doubt]),
                Outcome::Deny => {
                    refused.push(fired);
                    held.push(doubt);
                }
            }
        }
        if !scopes.is_empty() {
            scopes.sort_unstable();
            let key = format!("uncovered {:?}", (self.readings(rules), scopes));
            allowed.push(all([any(scoped), not(&self.guess(&key, "what the allow rules cover"))]));
        }
        match engine.default.into() {
            Outcome::Allow => {}
            Outcome::Review => held.push(not(&any(allowed))),
            Outcome::Deny => refused.push(not(&any(allowed))),
        }
        held.push(format!("(< {} {})", self.call.confidence, real(engine.oversight.confidence)));
        refused.push(self.uncleared(rules));
        let mut settled = all(if masks.is_empty() && document.foreign.is_empty() { &sets } else { &kept });
        settled = all([settled, all(&masks)]);
        let mut unchanged = all(sets.iter().chain(&masks));
        if !document.foreign.is_empty() {
            // What it reads may lie outside this text, so only the same text is taken to decide alike.
            let key = format!("{:?}", document.foreign);
            let what = format!("`{}`", document.foreign.keys().cloned().collect::<Vec<_>>().join("`, `"));
            hard.push(self.guess(&format!("stops {key}"), &what));
            refused.push(self.guess(&format!("refuses {key}"), &what));
            held.push(self.guess(&format!("holds {key}"), &what));
            unchanged = all([unchanged, not(&self.guess(&format!("changes {key}"), &what))]);
            settled = TRUE.into();
        }
        // A hook cannot screen a result. A host that asks at the points of its loop can.
        for rule in if self.offer.is_none() { self.about(rules, &engine.results) } else { Vec::new() } {
            let Firing { fired, doubt, failed } = self.selected(rules, rule, true)?;
            hard.push(all([any([fired, doubt, failed]), not(&self.guess("loop", "what a host can screen"))]));
        }
        let mut enforced = not(&self.among(&self.call.agent.clone(), &document.shadow));
        if enforced != TRUE {
            let key = format!("handed on {:?}", document.shadow);
            enforced = any([enforced, self.guess(&key, "a session handed to an agent in shadow mode")]);
        }
        let refused = self.script.define("Bool", any([any(hard), all([&enforced, &any(refused)])]));
        let demanded = self.offer.is_some_and(|offer| offer.min_approvals > 0).to_string();
        let held = self.script.define("Bool", any([&refused, &all([&enforced, &any(held)]), &demanded]));
        Ok(Judgement { held, refused, settled, unchanged })
    }

    pub fn about<'r>(&self, rules: &'r Rules, index: &Index) -> Vec<&'r Rule> {
        let numbers = self.tool.map_or_else(|| index.all(), |tool| index.about(tool).collect());
        numbers.into_iter().filter_map(|number| rules.engine.rules.get(number)).collect()
    }

    pub fn firing(&mut self, rules: &Rules, rule: &Rule) -> Result<Firing, String> {
        self.selected(rules, rule, false)
    }

    /// Selectors are tried in order, so one fails only where all before it hold.
    fn selected(&mut self, rules: &Rules, rule: &Rule, of_result: bool) -> Result<Firing, String> {
        let written = written(rules, rule)?;
        let (mut reached, mut doubts, mut failures) = (TRUE.to_owned(), Vec::new(), Vec::new());
        if self.tool.is_none() && !written.list("tools").is_empty() {
            let globs = written.list("tools").iter().filter(|glob| !super::world::is_plain(glob)).cloned();
            reached = self.among(&self.call.tool.clone(), &globs.collect::<Vec<_>>());
        }
        for (place, selector) in rule.selectors.iter().enumerate() {
            let (holds, fails) = match selector {
                _ if reached == FALSE => break,
                Selector::Text(_) if of_result => continue,
                Selector::Agents(_) if rules.is_native => {
                    (self.among(&self.call.agent.clone(), written.list("agents")), FALSE.into())
                }
                Selector::Tenants(_) if rules.is_native => {
                    (self.among(&self.call.tenant.clone(), written.list("tenants")), FALSE.into())
                }
                Selector::Period(period) => {
                    let (first, last) = (real(period.0.start()), real(period.0.end()));
                    let last = if *period.0.end() == i64::MAX { &self.call.now } else { &last };
                    (format!("(<= {first} {} {last})", self.call.now), FALSE.into())
                }
                Selector::Text(_) if rules.is_native => {
                    (any(text::KEYS.iter().map(|key| self.occurs("", key, written.list(key)))), FALSE.into())
                }
                Selector::Scope(_) => {
                    let (holds, doubt, fails) = self.touches(rules, rule, written);
                    doubts.push(doubt);
                    (holds, fails)
                }
                Selector::When(_) => {
                    let risk = self.tool.and_then(|tool| rules.engine.profiles.get(tool)?.risk);
                    let value = written.when.as_ref().ok_or("a condition cannot be read")?.value(self, risk);
                    (value.is_true(), not(&value.is(Kind::Bool)))
                }
                Selector::Agents(_) | Selector::Tenants(_) | Selector::Text(_) | Selector::Context(_) => {
                    let (key, what) = (format!("{place} {}", written.key()), format!("the rule `{}`", rule.id));
                    let hint = written.list("keywords").first().cloned().map_or(Hint::None, Hint::Argument);
                    let fails = self.guess(&format!("fails {key}"), &what);
                    (all([self.hinted(&key, &what, hint), not(&fails)]), fails)
                }
            };
            failures.push(all([&reached, &fails]));
            reached = self.script.define("Bool", all([reached, holds]));
        }
        let doubt = any(doubts);
        let [fired, doubt, failed] = [all([&reached, &not(&doubt)]), all([reached, doubt]), any(failures)]
            .map(|term| self.script.define("Bool", term));
        Ok(Firing { fired, doubt, failed })
    }

    /// Whether the scope holds, whether it only may, and whether the call's targets cannot be read.
    fn touches(&mut self, rules: &Rules, rule: &Rule, written: &Written) -> (Term, Term, Term) {
        let readings = self.readings(rules);
        let fails = self.guess(&format!("unreadable {readings}"), "`reads_as`");
        let mut keys = targets::KEYS.iter().map(|key| (*key, written.list(key))).filter(|(_, items)| !items.is_empty());
        if matches!(rule.effect, Effect::Allow(_)) {
            let hint = keys.find_map(|(key, items)| Some(sample(key, items.first()?))).unwrap_or(Hint::None);
            let fits =
                self.hinted(&format!("allows {readings} {}", scope_key(written)), "what allow rules cover", hint);
            return (all([fits, not(&fails)]), FALSE.into(), fails);
        }
        let (mut holds, mut doubts) = (vec![not(&fails)], Vec::new());
        for (key, items) in keys {
            let certain = self.occurs(&readings, key, items);
            let mut may = |item: &String| {
                self.hinted(&format!("may {:?}", (&readings, key, item)), &format!("`{key}`"), sample(key, item))
            };
            holds.push(any([any(items.iter().map(&mut may)), certain.clone()]));
            doubts.push(not(&certain));
        }
        (all(holds), any(doubts), fails)
    }

    /// One guess for each item, so that a longer list is known to take in a shorter one.
    fn occurs(&mut self, readings: &str, key: &str, items: &[String]) -> Term {
        let mut occurs = |item: &String| {
            self.hinted(&format!("{:?}", (readings, key, item)), &format!("`{key}`"), sample(key, item))
        };
        any(items.iter().map(&mut occurs))
    }

    fn readings(&self, rules: &Rules) -> String {
        format!("{:?}", self.tool.and_then(|tool| rules.readings.get(tool)))
    }

    /// Whether an argument has the value that a rule sets, and whether a mask may have taken its place.
    fn assigned(&mut self, path: &[String], leaf: &Value) -> (Term, Term) {
        let place = self.place(&[&["args".into()], path].concat());
        let holds = match Symbol::scalar(leaf) {
            Some(leaf) => all([format!("(= {} {})", place.kind, leaf.kind), self.equal(&place, &leaf)]),
            None => not(&self.guess(&format!("differs {path:?} {leaf}"), "a list or object that a rule sets")),
        };
        (holds, place.is_any(&[Kind::Error, Kind::Text]))
    }

    /// The engine itself is asked about each level.
    fn uncleared(&self, rules: &Rules) -> Term {
        let example = Example { tool: self.tool.unwrap_or("?").into(), ..Example::default() };
        let is_over = |label: &Label| {
            let session = Session::supposed(json!({ "labels": [label.as_str()] })).ok();
            rules.engine.uncleared(&example.call(session.as_ref())).is_some()
        };
        Label::ALL.iter().position(is_over).map_or(FALSE.into(), |level| format!("(>= {} {level})", self.call.level))
    }
}

impl Firing {
    /// Of an invariant. As for a rule, a call that it only may cover needs no more than review.
    pub fn breach(&self, invariant: &Rule, judged: &Judgement) -> Term {
        let met =
            if invariant.effect.verdict() > Verdict::StructuredReviewRequired { &judged.refused } else { &judged.held };
        let broken = any([all([any([&self.fired, &self.failed]), not(met)]), all([&self.doubt, &not(&judged.held)])]);
        all([&judged.settled, &broken])
    }
}

fn written<'a>(rules: &'a Rules, rule: &Rule) -> Result<&'a Written, String> {
    rules.written.get(&rule.id).ok_or_else(|| format!("the rule `{}` cannot be read", rule.id))
}

fn scope_key(written: &Written) -> String {
    format!("{:?}", targets::KEYS.iter().map(|key| written.list(key)).collect::<Vec<_>>())
}

/// A text that the item is likely to match.
fn sample(key: &str, item: &str) -> Hint {
    let plain = item.replace("**", "x").replace('*', "x");
    Hint::Argument(match key {
        "hosts" => format!("https://{plain}/"),
        "keywords" => item.replace('*', ""),
        _ => plain,
    })
}

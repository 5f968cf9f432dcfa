//! What a tool's JSON Schema rules out. A keyword that is left out only lets more calls in.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    condition::below,
    smt::{FALSE, TRUE, Term, all, any, implies, not},
    value::{Kind, Symbol},
    world::World,
};

/// Subschemas that are read, and how deep. A schema may refer to itself.
const STEPS: usize = 2_000;
const DEPTH: usize = 16;

const BOUNDS: [(&str, &str); 4] =
    [("minimum", ">="), ("maximum", "<="), ("exclusiveMinimum", ">"), ("exclusiveMaximum", "<")];

struct Reader<'r, 'a> {
    world: &'r mut World<'a>,
    root: &'a Value,
    /// An `$id` or a `$schema` below the top changes what the keywords mean.
    is_plain: bool,
    steps: usize,
}

impl World<'_> {
    /// Comes after the rules, since it speaks of the arguments that they read.
    pub fn fit_schema(&mut self) {
        let Some(offer) = self.offer else { return };
        let inner = offer.schema.as_object().into_iter().flat_map(|top| top.values()).map(Value::to_string);
        let is_plain = !inner.into_iter().any(|text| text.contains("\"$id\"") || text.contains("\"$schema\""));
        let mut reader = Reader { root: &offer.schema, world: self, is_plain, steps: 0 };
        let fits = reader.fits(&offer.schema, &["args".into()], 0);
        self.script.assert(&fits);
    }
}

impl Reader<'_, '_> {
    fn fits(&mut self, schema: &Value, path: &[String], depth: usize) -> Term {
        self.steps += 1;
        if *schema == false {
            return FALSE.into();
        }
        if depth > DEPTH || self.steps > STEPS || !self.is_plain {
            return TRUE.into();
        }
        // Older drafts ignore what stands beside a reference.
        if let Some(target) = schema.get("$ref") {
            let pointer = target.as_str().and_then(|it| it.strip_prefix('#')).filter(|it| !it.contains('%'));
            let target = pointer.and_then(|pointer| self.root.pointer(pointer));
            return target.map_or(TRUE.into(), |target| self.fits(target, path, depth + 1));
        }
        let value = self.world.place(path);
        let mut terms = self.scalar(schema, &value);
        for keyword in ["allOf", "anyOf", "oneOf"] {
            if let Some(branches) = schema.get(keyword).and_then(Value::as_array) {
                let each: Vec<_> = branches.iter().map(|branch| self.fits(branch, path, depth + 1)).collect();
                terms.push(if keyword == "allOf" { all(each) } else { any(each) });
            }
        }
        let required: Vec<_> = listed(schema, "required").filter_map(Value::as_str).collect();
        let read = self.world.places.keys().filter_map(|place| place.split_last()).filter(|(_, above)| *above == path);
        let keys: BTreeSet<_> =
            read.map(|(key, _)| key.clone()).chain(required.iter().map(|&key| key.into())).collect();
        for key in keys {
            let path = below(path.into(), &key);
            let exists = self.world.place(&path).exists();
            terms.extend(required.contains(&&*key).then(|| implies(&value.is(Kind::Map), &exists)));
            let rest = schema.get("additionalProperties").filter(|_| schema.get("patternProperties").is_none());
            if let Some(schema) = schema.get("properties").and_then(|named| named.get(&key)).or(rest) {
                terms.push(implies(&exists, &self.fits(schema, &path, depth + 1)));
            }
        }
        all(terms)
    }

    fn scalar(&mut self, schema: &Value, value: &Symbol) -> Vec<Term> {
        let typed = |name: &Value| match name.as_str() {
            Some("null") => value.is(Kind::Null),
            Some("boolean") => value.is(Kind::Bool),
            Some("integer") => all([value.is_number(), format!("(is_int {})", value.number)]),
            Some("number") => value.is_number(),
            Some("string") => value.is(Kind::Text),
            Some("array") => value.is(Kind::List),
            Some("object") => value.is(Kind::Map),
            _ => TRUE.into(),
        };
        let mut terms = Vec::from_iter(schema.get("type").map(|_| any(listed(schema, "type").map(typed))));
        let small = |it: &Value| Symbol::scalar(it).filter(|_| it.as_f64().is_none_or(|number| number.abs() < 1e15));
        let mut equal = |it: &Value| small(it).map_or(TRUE.into(), |it| self.world.equal(value, &it));
        terms.extend(schema.get("enum").map(|_| any(listed(schema, "enum").map(&mut equal))));
        // The oldest draft has no `const`.
        let is_old = self.root.get("$schema").and_then(Value::as_str).is_some_and(|it| it.contains("draft-04"));
        terms.extend(schema.get("const").filter(|_| !is_old).map(&mut equal));
        let sample = listed(schema, "examples").next().or(schema.get("default")).map(&mut equal);
        self.world.script.wishes.extend(sample);
        self.world.script.wish(any([not(&value.is(Kind::Text)), format!("(> (str.len {}) 0)", value.text)]));
        let mut bound = |keyword, given: Term, operator, measure: &str| {
            let limit = schema.get(keyword).filter(|limit| limit.is_number()).and_then(small);
            terms.extend(limit.map(|limit| implies(&given, &format!("({operator} {measure} {})", limit.number))));
        };
        BOUNDS.iter().for_each(|&(keyword, operator)| bound(keyword, value.is_number(), operator, &value.number));
        let length = format!("(to_real (str.len {}))", value.text);
        bound("minLength", value.is(Kind::Text), ">=", &length);
        bound("maxLength", value.is(Kind::Text), "<=", &length);
        bound("minItems", value.is(Kind::List), ">=", &value.number);
        bound("maxItems", value.is(Kind::List), "<=", &value.number);
        terms
    }
}

fn listed<'a>(schema: &'a Value, keyword: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    schema.get(keyword).into_iter().flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice))
}

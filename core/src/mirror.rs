//! The arguments that an MCP request repeats in HTTP headers.

use serde_json::Value;

pub const MARK: &str = "x-mcp-header";

pub struct Mirror<'a> {
    /// What follows `Mcp-Param-` in the header's name.
    pub name: &'a str,
    /// A JSON pointer into the arguments.
    pub pointer: String,
    pub schema: &'a Value,
}

/// Each marked property that `properties` alone lead to.
pub fn marked(schema: &Value) -> Vec<Mirror<'_>> {
    let (mut found, mut waiting) = (Vec::new(), vec![(schema, String::new())]);
    while let Some((node, place)) = waiting.pop() {
        for (key, schema) in node.get("properties").and_then(Value::as_object).into_iter().flatten() {
            let pointer = format!("{place}/{}", key.replace('~', "~0").replace('/', "~1"));
            let name = schema.get(MARK).and_then(Value::as_str);
            found.extend(name.map(|name| Mirror { name, pointer: pointer.clone(), schema }));
            waiting.push((schema, pointer));
        }
    }
    found
}

//! The top-level `tools`: how the rules see a tool.

use std::collections::HashMap;

use interlock_core::{
    Name,
    session::{Label, Labels},
};

use crate::{error::Result, fields::Path, targets::Readings, yaml::Node};

const RISKS: &[(&str, &str)] = &[("low", "low"), ("medium", "medium"), ("high", "high"), ("critical", "critical")];

pub(crate) type Profiles = HashMap<Name, Profile>;

pub(crate) struct Profile {
    pub readings: Option<Readings>,
    pub risk: Option<&'static str>,
    pub labels: Labels,
    pub clearance: Option<Label>,
    pub trusted: Vec<Path>,
}

pub(crate) fn read(tools: &Node) -> Result<Profiles> {
    let profile = |(name, node): &(Node, Node)| {
        let parsed = name.text()?.parse::<Name>();
        let name = parsed.map_err(|error| name.fault("this is not a tool's name", error.to_string()))?;
        let fields = node.fields()?.only(&["reads_as", "risk", "labels", "clearance", "trusted"])?;
        let readings = fields.get("reads_as").map(Readings::read).transpose()?;
        let risk = fields.get("risk").map(|risk| risk.choice("risk", RISKS)).transpose()?;
        let listed = |key| fields.get(key).map_or(&[][..], Node::items).iter();
        let labels = listed("labels").map(|node| label(node, "label", Label::ALL)).collect::<Result<_>>()?;
        let clearance = fields.get("clearance").map(level).transpose()?;
        let trusted = listed("trusted").map(Path::read).collect::<Result<_>>()?;
        Ok((name, Profile { readings, risk, labels, clearance, trusted }))
    };
    tools.fields()?.entries().iter().map(profile).collect()
}

pub(crate) fn level(node: &Node) -> Result<Label> {
    label(node, "level", Label::ALL.get(1..).unwrap_or_default())
}

fn label(node: &Node, what: &str, among: &[Label]) -> Result<Label> {
    node.choice(what, &among.iter().map(|&label| (label.as_str(), label)).collect::<Vec<_>>())
}

//! The points of an agent's loop at which its host can ask for a verdict.

use crate::verdict::spelled;

spelled! {
    Point {
        AgentStartup = "agent_startup",
        Input = "input",
        PreModelCall = "pre_model_call",
        PostModelCall = "post_model_call",
        PreToolCall = "pre_tool_call",
        PostToolCall = "post_tool_call",
        Output = "output",
        AgentShutdown = "agent_shutdown",
    }
}

const PREFIX: &str = "loop.";

impl Point {
    /// The tool under which a verdict is recorded. Before a tool call, that is the tool itself.
    pub fn tool(self) -> Option<String> {
        (self != Self::PreToolCall).then(|| format!("{PREFIX}{self}"))
    }

    /// The point that a tool's name is reserved for.
    pub fn of_tool(tool: &str) -> Option<Self> {
        tool.strip_prefix(PREFIX)?.parse().ok().filter(|&point| point != Self::PreToolCall)
    }

    pub fn is_about_a_tool(self) -> bool {
        matches!(self, Self::PreToolCall | Self::PostToolCall)
    }
}

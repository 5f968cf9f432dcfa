//! How the hosts differ.

use std::{env, path::PathBuf};

use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Host {
    ClaudeCode,
    Codex,
    Gemini,
    Cursor,
}

/// When an event is sent: at the user's prompt, or around a tool call.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Prompt,
    Before,
    After,
    Failed,
}

impl Host {
    pub fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Cursor => "cursor",
        }
    }

    pub fn events(self) -> impl Iterator<Item = (&'static str, Stage)> {
        let names: &[_] = match self {
            Self::ClaudeCode => &["UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure"],
            Self::Codex => &["UserPromptSubmit", "PreToolUse", "PostToolUse"],
            Self::Gemini => &["BeforeAgent", "BeforeTool", "AfterTool"],
            Self::Cursor => &["beforeSubmitPrompt", "preToolUse", "postToolUse", "postToolUseFailure"],
        };
        names.iter().copied().zip([Stage::Prompt, Stage::Before, Stage::After, Stage::Failed])
    }

    /// What lets the prompt or call go on. With `failClosed`, Cursor takes silence for a failure.
    pub fn consent(self, stage: Stage) -> &'static str {
        match (self, stage) {
            (Self::Cursor, Stage::Prompt) => "{\"continue\":true}\n",
            (Self::Cursor, _) => "{\"permission\":\"allow\"}\n",
            _ => "",
        }
    }

    /// The file that lists the hooks of the project in this directory, or else of the user.
    pub fn settings(self, project: bool) -> Option<PathBuf> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let (dir, file, moved) = match self {
            Self::ClaudeCode => (".claude", "settings.json", variable("CLAUDE_CONFIG_DIR")),
            Self::Codex => (".codex", "hooks.json", variable("CODEX_HOME")),
            Self::Gemini => (".gemini", "settings.json", variable("GEMINI_CLI_HOME").map(|home| home.join(".gemini"))),
            Self::Cursor => (".cursor", "hooks.json", None),
        };
        let dir = if project { dir.into() } else { moved.or_else(|| Some(variable("HOME")?.join(dir)))? };
        Some(dir.join(file))
    }

    /// The item of an event's list that runs `command` for every tool or prompt.
    pub fn entry(self, stage: Stage, command: &str, seconds: u32) -> Value {
        let handler = match (self, stage) {
            (Self::Cursor, _) => {
                return json!({ "command": command, "timeout": seconds, "failClosed": matches!(stage, Stage::Prompt | Stage::Before) });
            }
            (Self::ClaudeCode, Stage::Prompt | Stage::Before) => {
                json!({ "type": "command", "command": command, "timeout": seconds, "onFailure": "block" })
            }
            (Self::Gemini, _) => json!({ "type": "command", "command": command, "timeout": u64::from(seconds) * 1000 }),
            _ => json!({ "type": "command", "command": command, "timeout": seconds }),
        };
        json!({ "hooks": [handler] })
    }
}

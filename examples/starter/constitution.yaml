# What agents may do. A call runs only if an allow rule covers it and no other rule refuses it.
interlock: 1
default: deny
rules:
  - id: count-words
    text: Agents may count words
    effect: allow
    tools: word_count

  - id: no-ssn
    text: Social security numbers stay out of tool calls
    effect: deny
    patterns: ['\b\d{3}-\d{2}-\d{4}\b']
    alternative: Leave the number out

  # The rest is for a coding agent behind `interlock hook`. Its host's own permissions apply as well.
  - id: host-tools
    text: Coding agents use their host's tools
    effect: allow
    tools: [Bash, Shell, Read, Write, Edit, MultiEdit, NotebookEdit, Glob, Grep, TodoWrite, apply_patch, update_plan,
      run_shell_command, read_file, write_file, replace, list_directory, glob, grep_search, write_todos]

  - id: gate-commands
    text: Only people run Interlock's commands
    effect: deny
    commands: [interlock]

  - id: gate-files
    text: Interlock's files and the hook settings are for people
    effect: deny
    paths:
      - "**/.interlock/**"
      - /etc/interlock/**
      - /var/lib/interlock/**
      - "**/bin/interlock"
      - /etc/claude-code/**
      - "**/.{claude,codex,gemini,cursor}"
      - "**/.{claude,gemini}/settings*.json"
      - "**/.{codex,cursor}/hooks.json"
      - "**/.codex/config.toml"
      # A server that is added to these would start outside the gate.
      - "**/.{mcp,claude}.json"
      - "**/.cursor/mcp.json"

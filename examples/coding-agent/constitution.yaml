# A coding agent in /srv/work: everyday commands run, harmful ones are refused, and a person sees the rest.
# It fits the tool `sh` of tools.yaml, and the hosts' own tools behind `interlock hook`.
# Builds and tests run the project's own code, which only a sandbox confines: the tool's, or the host's.
interlock: 1
default: review
tools:
  sh: {reads_as: {command: shell}}
rules:
  - id: look
    text: Agents read the project
    effect: allow
    commands: [cd *, pwd, ls *, cat *, head *, tail *, wc *, grep *, diff *, echo *]

  - id: read
    text: Agents read files and keep notes with their host's tools
    effect: allow
    tools: [Read, Grep, Glob, view_image, read_file, list_directory, glob, grep_search, TodoWrite, write_todos, update_plan]

  - id: edit
    text: Agents edit the project with their host's tools
    effect: allow
    tools: [Write, Edit, MultiEdit, NotebookEdit, apply_patch, write_file, replace]
    paths: [/srv/work/**]

  - id: git-files
    text: Git runs what its settings and hooks name
    effect: review
    paths: ["**/.git/config", "**/.git/hooks/**"]

  - id: build
    text: Agents build and test
    effect: allow
    commands: [make, make test, cargo build *, cargo check *, cargo test *, cargo fmt *, npm test, pytest *]
    env: [RUST_LOG, RUST_BACKTRACE, CI]

  - id: commit
    text: Agents keep local history
    effect: allow
    commands: [git status *, git diff *, git log *, git show *, git add *, git commit *]

  - id: git-output
    text: With --output, these commands overwrite a file
    effect: review
    commands: [git diff --output, git log --output, git show --output]

  - id: secrets
    text: Keys and credentials stay private
    effect: deny
    # Each .env.NAME but .env.example. No rule sees what `grep -r` enters, so keep real keys out of the project.
    paths: ["**/.env", "**/.env.[!e]*", "**/.env.e[!x]*", "**/.ssh/**", "**/.aws/**", "**/.netrc"]

  - id: gate-files
    text: Interlock's files and the hook settings are for people
    effect: deny
    paths:
      # Add your home here if it is not ~/.interlock. The last three lines know only a home's chief files.
      - /etc/interlock/**
      - /var/lib/interlock/**
      - "**/.interlock/**"
      - "**/bin/interlock"
      - "**/.claude"
      - "**/.claude/settings*.json"
      - /etc/claude-code/**
      - "**/.codex"
      - "**/.codex/hooks.json"
      - "**/.codex/config.toml"
      - "**/.gemini"
      - "**/.gemini/settings.json"
      - "**/.cursor"
      - "**/.cursor/{hooks,mcp}.json"
      - "**/.{mcp,claude}.json"
      - "**/identities/*/*.key"
      - "**/ca/ca.key"
      - "**/config/interlock.yaml"

  - id: gate-commands
    text: Only people run Interlock's commands
    effect: deny
    commands: [interlock]

  - id: no-publishing
    text: Only people publish
    effect: deny
    commands: [git push, cargo publish, npm publish]
    alternative: Commit, and ask a person to publish

  - id: no-destruction
    text: These commands lose work for good
    effect: deny
    commands: [rm -rf, git clean, git reset --hard, dd, shred]
    alternative: Use git stash, or name the files to remove

  - id: mask-keys
    text: Keys in output are masked
    effect: redact
    at: result
    # A host shows its own tools' output unscreened, so such a rule would refuse them.
    tools: sh
    detect: [api_key]

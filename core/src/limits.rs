//! Every size, count and time that Interlock bounds. `docs/limits.md` lists those a user can meet.

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// The JSON text of one call's arguments.
pub const ARGUMENT_BYTES: usize = 4 * MIB;
/// A call's goal, context and idempotency key together.
pub const CONTEXT_BYTES: usize = 256 * KIB;
/// Levels of nesting in anything that is parsed.
pub const NESTING: usize = 64;
/// How deep rules read JSON that stands in a string of an output's JSON.
pub const JSON_IN_JSON: usize = 4;
/// What one tool call may return.
pub const OUTPUT_BYTES: usize = 16 * MIB;
/// One event that a host sends its hook, and likewise a host's settings.
pub const HOOK_EVENT_BYTES: usize = OUTPUT_BYTES;
/// A path that a host follows through its links. Linux opens no longer one.
pub const LINKED_PATH_BYTES: usize = 4 * KIB;
/// Links on the way to one file, as in Linux.
pub const LINK_HOPS: usize = 40;
/// A constitution, and likewise `tools.yaml`.
pub const CONSTITUTION_BYTES: usize = 8 * MIB;
/// Levels of `extends` above a manifest.
pub const MANIFEST_PARENTS: usize = 16;
/// What a manifest's policy is shown, and likewise what it answers.
pub const SNAPSHOT_BYTES: usize = MIB;
/// One annotator's output.
pub const ANNOTATION_BYTES: usize = 256 * KIB;
/// The id of a manifest's policy, and likewise a reason that is named beside it on record.
pub const REASON_CODE_BYTES: usize = 96;
/// Steps in one run of a Rego policy.
pub const REGO_STEPS: u32 = 1_000_000;
/// Imports that follow a rule in one Rego file.
pub const REGO_LATE_IMPORTS: usize = 16;
/// Numbers in one `numbers.range`.
pub const REGO_RANGE: u64 = 10_000;
/// Rules in a constitution.
pub const RULES: usize = 10_000;
/// Rules in the `governance.yaml` files of one import, which compares them in pairs.
pub const GOVERNANCE_RULES: usize = 1_000;
/// The stack on which a constitution is read. Unoptimised, the CEL parser takes about 200 KiB for each level.
pub const PARSER_STACK_BYTES: usize = 32 * MIB;
/// Values in a constitution's YAML, counting what aliases repeat.
pub const YAML_NODES: usize = 1_000_000;
/// A rule's id.
pub const RULE_ID_BYTES: usize = 200;
/// A rule's text, and likewise its alternative.
pub const RULE_TEXT_BYTES: usize = 4 * KIB;
/// Rules that one reason spells out.
pub const REASON_RULES: usize = 3;
/// How often a changed call is changed again.
pub const TRANSFORM_ROUNDS: usize = 8;
/// Characters of the author's text that an error quotes.
pub const QUOTED_CHARS: usize = 60;
/// One glob over names.
pub const GLOB_BYTES: usize = 256;
/// One keyword.
pub const KEYWORD_BYTES: usize = KIB;
/// All keywords together, past which a slower automaton keeps memory in proportion.
pub const KEYWORD_TABLE_BYTES: usize = 64 * KIB;
/// One pattern, compiled.
pub const PATTERN_COMPILED_BYTES: usize = 10 * MIB;
/// Patterns searched in one pass. More would outgrow the regex engine's cache of states.
pub const PATTERNS_PER_SET: usize = 32;
/// How often a `redact` pattern may read a text over, past which the rest of the text is masked.
pub const PATTERN_PASSES: usize = 16;
/// Backtracking steps of one acgs-lite pattern on one call.
pub const PATTERN_STEPS: usize = 1 << 24;
/// The text of one `when`.
pub const WHEN_BYTES: usize = 4 * KIB;
/// Levels of nesting in one `when`.
pub const WHEN_NESTING: u16 = 24;
/// Levels in one `when` with its macros expanded. Unoptimised, evaluating a level takes about 40 KiB of stack.
pub const WHEN_TREE_LEVELS: usize = 36;
/// Loop iterations of one `when` on one call.
pub const WHEN_ITERATIONS: u64 = 100_000;
/// Values that the loops of one `when` read on one call.
pub const WHEN_READS: usize = 4_000_000;
/// One shell line. A call's lines may cost eight times as much to read, counting what loops, braces and wrappers repeat.
pub const SHELL_BYTES: usize = MIB;
/// Levels of commands, expansions and wrappers in a shell line.
pub const SHELL_NESTING: usize = 32;
/// The words of one shell command, and likewise the bytes of a directory or a loop's value that is followed.
pub const SHELL_WORDS: usize = 4096;
/// Values of a `for` loop that are judged one by one.
pub const SHELL_LOOP_VALUES: usize = 32;
/// Directories that a shell command may be in, past which its directory is unknown.
pub const SHELL_DIRS: usize = 16;
/// A path in a rule.
pub const PATH_BYTES: usize = 4 * KIB;
/// The text of one SQL argument.
pub const SQL_BYTES: usize = 256 * KIB;
/// Keywords, names and operators in one piece of SQL.
pub const SQL_WORDS: usize = 20_000;
/// Joins in one piece of SQL.
pub const SQL_JOINS: usize = 128;
/// Brackets and `CASE`s inside one another in SQL.
pub const SQL_NESTING: usize = 16;
/// The name of a tool, agent, tenant, person or group.
pub const NAME_BYTES: usize = 64;
/// The file that holds one secret.
pub const SECRET_BYTES: u64 = 64 * KIB as u64;
/// Values of one secret or token that are scrubbed, besides those still in use.
pub const SECRET_VERSIONS: usize = 4;
/// One person's open proposals on one subject.
pub const OPEN_PROPOSALS: usize = 16;
/// The fewest hex digits that can stand for a proposal's id or a document's digest.
pub const ID_PREFIX_DIGITS: usize = 6;
/// The latest calls that are replayed under a proposal, unless its reader says.
pub const REPLAY_CALLS: u32 = 100_000;
/// Kinds of changed verdict that a replay tells apart.
pub const REPLAY_KINDS: usize = 1000;
/// Calls that a replay shows of each kind.
pub const REPLAY_EXAMPLES: usize = 3;
/// Characters of such a call's arguments.
pub const REPLAY_EXAMPLE_CHARS: usize = 120;
/// Differences that `ledger replay` lists. It counts them all.
pub const REPLAY_DIFFERENCES: usize = 1000;
/// A file that holds a checkpoint or a ledger key.
pub const NOTE_BYTES: usize = 64 * KIB;

/// How long a grant can be claimed.
pub const GRANT_MS: u64 = 60_000;
/// How long an outcome waits for its release, before its output is withheld for good.
pub const RELEASE_MS: u64 = 10_000;
/// A tool's time limit, unless it names one.
pub const DEFAULT_TIMEOUT_MS: u64 = 30_000;
/// The longest time limit that a tool may name.
pub const MAX_TIMEOUT_MS: u64 = 3_600_000;
/// Command tools that run at once.
pub const RUNNING_TOOLS: usize = 128;
/// The private memory of one tool process.
pub const TOOL_MEMORY_BYTES: u64 = 4096 * MIB as u64;
/// One file that a tool writes.
pub const TOOL_FILE_BYTES: u64 = 16 * 1024 * MIB as u64;
/// The open files of one tool process.
pub const TOOL_OPEN_FILES: u64 = 4096;
/// The processes and threads of the launcher's user, past which a tool can start no more.
pub const TOOL_PROCESSES: u64 = 4096;
/// How long an HTTP tool tries to connect.
pub const HTTP_CONNECT_MS: u64 = 10_000;
/// How long an HTTP tool keeps an idle connection. Servers wait longer, so they seldom close one under a request.
pub const HTTP_IDLE_MS: u64 = 1_000;
/// Redirects that one HTTP call follows.
pub const HTTP_REDIRECTS: usize = 5;
/// MCP servers. One that the launcher runs counts among the [`RUNNING_TOOLS`].
pub const SERVERS: usize = 64;
/// A server's name, which its tools' names start with.
pub const SERVER_NAME_BYTES: usize = 32;
/// The tools that one server lists.
pub const SERVER_TOOLS: usize = 1000;
/// All pages of one server's `tools/list`.
pub const SERVER_LISTING_BYTES: usize = 2 * MIB;
/// One server's tools in the catalogue.
pub const SERVER_CATALOGUE_BYTES: usize = 8 * MIB;
/// The id of a server's own request, which our answer repeats.
pub const SERVER_ID_BYTES: usize = KIB;
/// All servers' tools in the catalogue.
pub const SERVERS_LISTING_BYTES: usize = 32 * MIB;
/// The pages of one list.
pub const SERVER_PAGES: usize = 1000;
/// One message from a server: an output, and what is around it.
pub const SERVER_MESSAGE_BYTES: usize = OUTPUT_BYTES + 64 * KIB;
/// Levels in the schema of a server's tool, with its references spelled out.
pub const SCHEMA_LEVELS: usize = 128;
/// Values in such a schema, and likewise the steps that closing any schema takes.
pub const SCHEMA_VALUES: usize = 100_000;
/// The paths to all those values together.
pub const SCHEMA_PATH_BYTES: usize = 16 * MIB;
/// How long a server may take to start, and to list its tools.
pub const SERVER_START_MS: u64 = 120_000;
/// How long a server may ignore `server/discover`, before it is taken to need `initialize`.
pub const SERVER_PROBE_MS: u64 = 5_000;
/// The longest pause before a server is started again, or a restless one's tools are listed again.
pub const SERVER_PAUSE_MS: u64 = 30_000;
/// How often an HTTP server's tools are listed unasked.
pub const SERVER_RELIST_MS: u64 = 60_000;
/// How often the Executor looks for unknown actions that it has not heard of.
pub const RECONCILE_LOOK_MS: u64 = 2_000;
/// The longest pause between two questions about one unknown action.
pub const RECONCILE_PAUSE_MS: u64 = 60_000;
/// Questions to one tool's provider at one time.
pub const RECONCILE_AT_ONCE: usize = 8;
/// How long before its end an OAuth token is replaced, unless that is more than half its life.
pub const TOKEN_MARGIN_MS: u64 = 60_000;
/// The life of an OAuth token whose issuer states none.
pub const TOKEN_UNSTATED_MS: u64 = 300_000;
/// How often the Executor looks for changed tools and secrets, and how long they must hold still.
pub const RELOAD_MS: u64 = 200;
/// How long a daemon waits for another to take a halt.
pub const HALT_MS: u64 = 2_000;
/// A request to halt or resume.
pub const HALT_BYTES: usize = 4 * KIB;
/// The file in which the Executor keeps people's halts until they are lifted.
pub const LATCH_BYTES: usize = 64 * KIB;
/// How long a provider is taken to keep a key, unless its tool says.
pub const KEY_MEMORY_MS: u64 = 24 * 3_600_000;
/// How far a daemon's clock may be from the Ledger's.
pub const CLOCK_SKEW_MS: u64 = 5_000;
/// How long a request waits for approval, unless its rule says otherwise.
pub const REVIEW_MS: u64 = 3_600_000;
/// The longest that a request waits, and that an approval covers repeats.
pub const MAX_REVIEW_MS: u64 = 7 * 24 * 3_600_000;
/// One agent's requests that wait for approval, or for the agent to ask again.
pub const OPEN_REQUESTS: usize = 32;
/// Budgets in a constitution.
pub const BUDGETS: usize = 1_000;
/// The value of an argument that a budget is kept for.
pub const HOLDER_BYTES: usize = 256;
/// The largest quorum of one review.
pub const QUORUM: u32 = 16;
/// The reason given with a vote.
pub const VOTE_REASON_BYTES: usize = 4 * KIB;
/// How long a session lasts after its latest goal, unless its host says.
pub const SESSION_MS: u64 = 24 * 3_600_000;
/// The longest such time.
pub const MAX_SESSION_MS: u64 = 30 * SESSION_MS;
/// A session's goal.
pub const GOAL_BYTES: usize = 64 * KIB;
/// One agent's open sessions.
pub const AGENT_SESSIONS: usize = 4096;
/// The sessions that are handed on from one that a host opened.
pub const HANDOFFS: usize = 64;
/// Handoffs in a row.
pub const HANDOFF_DEPTH: usize = 8;
/// The tools that one handoff names.
pub const HANDOFF_TOOLS: usize = 256;
/// The values that one decision asks about, and likewise its questions about earlier runs.
pub const FACTS: usize = 256;
/// A value that can be trusted.
pub const TRUSTED_BYTES: usize = 2 * KIB;
/// The values that one result makes trusted.
pub const RESULT_VALUES: usize = 10_000;
/// The results of a session that are searched for where a value first appeared.
pub const ORIGIN_RESULTS: u32 = 1000;
/// Likewise their bytes, counted once for each value.
pub const ORIGIN_BYTES: usize = 64 * MIB;
/// The latest results that are listed with a session.
pub const READINGS_SHOWN: u32 = 20;
/// The sessions and agents whose facts the Governor remembers. A miss costs one more decision.
pub const REMEMBERED_SESSIONS: usize = 16_384;
/// How often the Governor decides again when the facts move under a decision.
pub const DECISION_ATTEMPTS: usize = 8;
/// The same while usage is counted, when one rejection puts the later decisions of its batch out of step.
pub const COUNTED_ATTEMPTS: usize = 256;

/// How long after its end a repeat joins an action whose answer never reached its caller.
pub const REPEAT_MS: u64 = 600_000;
/// How long the Observer remembers such an action after it was last asked for. The longest run fits.
pub const UNANSWERED_MS: u64 = 2 * MAX_TIMEOUT_MS;
/// How many it remembers, with those in flight.
pub const UNANSWERED_CALLS: usize = 8 * QUEUE_ITEMS;
/// How long the Observer waits for the Ledger's word on a call under which a daemon went away.
pub const GLANCE_MS: u64 = 2_000;
/// How long `interlock call` tries to learn an answer that was lost.
pub const RETRY_MS: u64 = 15_000;
/// The room that the Ledger demands after a full disk, besides that for the commit that failed.
pub const ROOM_BYTES: usize = MIB;
/// What the copy for a backup must leave free on the Ledger's disk, for the calls that go on meanwhile.
pub const BACKUP_ROOM_BYTES: u64 = 256 * MIB as u64;

/// Calls that one agent, host or person has in flight: a quarter of a queue.
pub const CALLER_CALLS: usize = QUEUE_ITEMS / 4;
/// Answers that wait for one stream's connection, before it reads no more calls that it would shed.
pub const STREAM_ANSWERS: usize = 16;
/// The requests that one caller has in flight.
pub const CALLER_BYTES: usize = 32 * MIB;
/// The requests that all callers have in flight.
pub const ALL_CALLERS_BYTES: usize = 256 * MIB;
/// What a caller may have in flight whatever the others have.
pub const CALLER_ASSURED_BYTES: usize = MIB;
/// One caller's connections to one daemon.
pub const CALLER_CONNECTIONS: usize = 128;
/// Actions that one agent watches.
pub const AGENT_WATCHES: usize = 64;
/// Handshakes in progress.
pub const HANDSHAKES: usize = 256;
/// Connections to a metrics address.
pub const SCRAPES: usize = 16;
/// How long a caller's request may take to arrive.
pub const REQUEST_MS: u64 = 30_000;
/// How long a caller's connection stays open without a call, at least.
pub const IDLE_MS: u64 = 300_000;
/// The request line and headers of an HTTP/1.1 request.
pub const HTTP_HEAD_BYTES: usize = 64 * KIB;
/// How long one HTTP request waits for an action to change.
pub const HTTP_WAIT_MS: u64 = 300_000;
/// Tool calls in one HTTP request.
pub const HTTP_BATCH_CALLS: usize = 128;
/// Levels of a model's reply above a tool call.
pub const HTTP_REPLY_LEVELS: usize = 8;
/// The longest life of an agent's token.
pub const AGENT_TOKEN_MS: u64 = 366 * 24 * 3_600_000;
/// A certificate, or a request for one.
pub const PEM_BYTES: usize = 64 * KIB;

/// How long an MCP call waits for approval, unless its client says. Clients commonly give up after 30 or 60 s.
pub const MCP_WAIT_MS: u64 = 25_000;
/// The longest such wait.
pub const MCP_MAX_WAIT_MS: u64 = REVIEW_MS;
/// How long an MCP answer may take before it becomes a stream, and how often that tells of progress.
pub const MCP_BEAT_MS: u64 = 1_000;
/// The longest silence on an MCP stream over HTTP.
pub const MCP_KEEP_ALIVE_MS: u64 = 15_000;
/// How often a listening client's tools are listed again although nothing was amended.
pub const MCP_RELIST_MS: u64 = 60_000;

/// Notices of one kind that wait for the webhook. Further ones are counted in the last.
pub const WAITING_NOTICES: usize = 16;
/// Posts to the webhook in a row, before they slow to one a second.
pub const NOTICE_BURST: u32 = 8;
/// How long one post to the webhook may take.
pub const NOTICE_POST_MS: u64 = 10_000;
/// How often the webhook may refuse one notice before it is given up.
pub const NOTICE_REFUSALS: u32 = 3;
/// Rules that one notice names.
pub const NOTICE_RULES: usize = 16;

/// How often the Governor and the Executor ask the Ledger for proofs.
pub const PROOF_INTERVAL_MS: u64 = 500;
/// How long an acknowledged entry may go unproven before its author sends nothing more.
pub const PROOF_OVERDUE_MS: u64 = 5_000;
/// Entries under one proof. With so many unproven, their author also sends nothing more.
pub const PROOF_ENTRIES: usize = 65_536;
/// Outside witnesses of one ledger.
pub const WITNESSES: usize = 8;
/// The pause between two checkpoints that are offered to them.
pub const COSIGN_INTERVAL_MS: u64 = 1_000;
/// How long one exchange with a witness may take.
pub const COSIGN_MS: u64 = 10_000;

/// Actions that one erasure names.
pub const ERASURE_ACTIONS: usize = 1000;
/// Erasures in a listing, and the skipped actions that each one names.
pub const ERASURES_SHOWN: usize = 20;
/// How often a schedule erases: each tenth of the time for which it keeps payloads, within these bounds.
pub const ERASURE_PERIOD_MS: std::ops::RangeInclusive<u64> = 1_000..=24 * 3_600_000;

/// How long a page of the console waits for a daemon that it can do without.
pub const CONSOLE_WAIT_MS: u64 = 1_500;
/// The console reads no more requests once it has so many, and likewise unknown actions.
pub const CONSOLE_INBOX: usize = 200;
/// Nor once their arguments reach this size.
pub const CONSOLE_INBOX_BYTES: usize = 4 * MIB;
/// The arguments or output that a page lays out. With every character marked, it is twenty times that.
pub const CONSOLE_TEXT_BYTES: usize = 256 * KIB;
/// Records on one page of its activity.
pub const CONSOLE_RECORDS: usize = 200;
/// The entries before its start that it counts for its plots.
pub const CONSOLE_COUNTED_ENTRIES: u64 = 5_000_000;

/// What the solver may take for one question, and for all those of one command.
pub const PROOF_QUESTION_MS: u64 = 5_000;
pub const PROOF_SECONDS: u64 = 60;
pub const PROOF_MEMORY_MIB: u64 = 2_048;
/// How often the solver is asked for a plainer example.
pub const PROOF_WISHES: usize = 100;
/// The calls that are put to the engine for one model.
pub const PROOF_TRIALS: usize = 64;
/// The items of a list in an example.
pub const PROOF_EXAMPLE_ITEMS: u64 = 10_000;

/// Records under one seal.
pub const BATCH_RECORDS: usize = 512;
/// A batch takes no further record once its payloads reach this size.
pub const BATCH_BYTES: usize = MIB;
/// Items waiting in any one queue.
pub const QUEUE_ITEMS: usize = 4096;
/// A message from an agent. The margin lets oversized arguments get a refusal that names their limit.
pub const AGENT_MESSAGE_BYTES: usize = 2 * ARGUMENT_BYTES;
/// Any other gRPC message.
pub const MESSAGE_BYTES: usize = 64 * MIB;
/// Actions in one page of a listing.
pub const PAGE_ACTIONS: u32 = 1000;

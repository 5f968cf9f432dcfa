//! What a report counts.

use interlock_core::ActionId;
use serde::{Deserialize, Serialize};

/// How many examples a count keeps: the first ones, and the last.
const EXAMPLES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Entries of the period.
    Recorded,
    /// What was in force at the period's end.
    Configured,
    /// It weakens the evidence, and so counts for no control.
    Caution,
}

macro_rules! measures {
    ($($kind:ident { $($name:ident = $meaning:literal,)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Measure { $($($name,)*)* }

        impl Measure {
            pub const ALL: &[Self] = &[$($(Self::$name,)*)*];

            pub fn kind(self) -> Kind {
                match self { $($(Self::$name => Kind::$kind,)*)* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $($(Self::$name => $meaning,)*)* }
            }
        }
    };
}

measures! {
    Recorded {
        Seals = "Signed batches of records, verified under the checkpoint",
        Requests = "Requests by authenticated agents",
        Decisions = "Decisions signed by the Governor",
        Refusals = "Calls refused, by a rule or for any other cause",
        Reviews = "Decisions that held a call for review",
        Approvals = "Approvals signed by people",
        Rejections = "Rejections signed by people",
        Transforms = "Grants whose arguments were masked or set",
        Charges = "Grants charged to a budget",
        Alerts = "Decisions that a rule marked for a notice",
        Outcomes = "Outcomes signed by the Executor",
        Screenings = "Outputs screened before the agent read them",
        Withholdings = "Outputs masked or withheld",
        Resolutions = "Unknown outcomes settled by people",
        Halts = "Halts signed by people",
        AutomaticHalts = "Halts set off by a rule or a run of refusals",
        Resumes = "Signatures for lifting a halt",
        ConstitutionChanges = "Signed amendments of the constitution",
        RosterChanges = "Signed amendments of the roster",
        Revocations = "Amendments that removed a party or revoked a certificate",
        Catalogues = "Signed lists of the tools on offer",
        Acceptances = "Signed acceptances of an MCP server's new or changed tools",
        Erasures = "Erasures of payloads",
    }
    Configured {
        ClosedDefault = "A default that refuses or reviews what no rule allows",
        AllowRules = "Rules that say what is allowed",
        RefusingRules = "Rules that refuse a call",
        ReviewRules = "Rules that ask for review",
        MaskingRules = "Rules that mask data",
        ScreeningRules = "Rules that screen outputs",
        HaltRules = "Rules that halt an agent",
        NotifyRules = "Rules that ask for a notice",
        Budgets = "Budgets",
        SafeHold = "A hold on an agent after a run of refusals",
        Retention = "A schedule for erasing payloads",
        Admins = "Admins",
        AdminQuorum = "A need for two admins to sign each amendment",
        Approvers = "Approvers",
        Auditors = "Auditors",
        Agents = "Enrolled agents",
        Tools = "Tools on offer",
        GuardedTools = "Tools that never run without people's signatures",
        PinnedTools = "MCP tools pinned to their definitions",
    }
    Caution {
        OpenDefault = "A default that allows whatever no rule restricts",
        ShadowMode = "Shadow mode, under which some agents' refusals are not enforced",
        SoleAdmin = "An only admin, who can amend alone",
        Predecessor = "An earlier log that this one follows after a restore, and whose entries are not counted",
        Unenforced = "Refusals that shadow mode did not enforce",
        HostGrants = "Grants that an agent's host ran, with only its word for what happened",
        ValidatorVotes = "Votes cast by agents, not people",
        UnknownOutcomes = "Outcomes that the Executor recorded as unknown",
        Lapses = "Actions whose next step never came, such as a vote or an outcome",
        Contradictions = "Outcomes that contradict a person's resolution",
        SharedUser = "Starts of a daemon that shared its Unix user, and so its keys, with the others",
    }
}

#[derive(Clone, Default, Serialize)]
pub struct Count {
    pub count: u64,
    pub examples: Vec<Example>,
}

/// Where an auditor finds one of the things counted.
#[derive(Clone, Serialize)]
pub struct Example {
    pub entry: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<ActionId>,
    /// The rule, party or tool within that entry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

impl Count {
    pub fn add(&mut self, example: Example) {
        self.count += 1;
        self.examples.truncate(EXAMPLES - 1);
        self.examples.push(example);
    }
}

impl Example {
    pub fn at(entry: u64) -> Self {
        Self { entry, action: None, name: None }
    }
}

# The subjects are paraphrases, and the mapping to evidence is model-labelled.
title: ISO/IEC 42001
source: "ISO/IEC 42001, Artificial intelligence: Management system, sold by ISO"
edition: "2023"
scope: "Clauses 4 to 10 at their second level, and all 38 controls of Annex A."
checked: >-
  The CISO Assistant library's outline of numbers and headings. The standard's own text is not public, and was not
  read.
controls:
  - {id: "4.1", subject: The organisation's circumstances}
  - {id: "4.2", subject: What stakeholders need}
  - {id: "4.3", subject: What the management system covers}
  - {id: "4.4", subject: Running the management system}
  - {id: "5.1", subject: Backing from the top}
  - {id: "5.2", subject: Leaders set a policy for AI}
  - id: "5.3"
    subject: Leaders hand out duties
    evidence: [admins, approvers, auditors]
    beyond: duties beyond the gate, or who assigned them
  - {id: "6.1", subject: Plans for risks and opportunities}
  - {id: "6.2", subject: "Goals, and plans to reach them"}
  - {id: "6.3", subject: Changes are planned}
  - {id: "7.1", subject: Enough means are provided}
  - {id: "7.2", subject: People are able}
  - {id: "7.3", subject: People know the policy}
  - {id: "7.4", subject: Who is told what}
  - id: "7.5"
    subject: Documents are kept under control
    evidence: [seals, constitution_changes, roster_changes, admin_quorum]
    beyond: documents other than the constitution, the roster and the log
  - id: "8.1"
    subject: Day-to-day work is controlled
    evidence: [decisions, closed_default, allow_rules, refusing_rules, refusals]
    beyond: work that does not pass the gate
  - {id: "8.2", subject: Risks are assessed in operation}
  - id: "8.3"
    subject: Risks are treated in operation
    evidence: [refusals, reviews, transforms, charges]
    beyond: a treatment plan that these rules carry out
  - {id: "8.4", subject: Impacts are assessed in operation}
  - id: "9.1"
    subject: Performance is watched and weighed
    evidence: [outcomes, refusals, alerts, notify_rules]
    beyond: any analysis of these records
  - {id: "9.2", subject: The organisation audits itself}
  - {id: "9.3", subject: Leaders review the system}
  - {id: "10.1", subject: It keeps getting better}
  - id: "10.2"
    subject: Faults are put right
    evidence: [halts, resolutions, constitution_changes]
    beyond: the search for causes, or why a change was made
  - id: A.2.2
    subject: A written policy for AI
    evidence: [allow_rules, refusing_rules, review_rules]
    beyond: a policy beyond the agents' calls
  - {id: A.2.3, subject: Fit with other policies}
  - id: A.2.4
    subject: The policy is revisited
    evidence: [constitution_changes]
    beyond: reviews that changed nothing, or their schedule
  - id: A.3.2
    subject: Who does what for AI
    evidence: [admins, approvers, auditors]
    beyond: roles beyond the gate
  - {id: A.3.3, subject: A way to raise worries}
  - id: A.4.2
    subject: A record of what a system needs
    evidence: [agents, tools]
    beyond: models, data, machines and people
  - {id: A.4.3, subject: A record of data used}
  - id: A.4.4
    subject: A record of tools used
    evidence: [tools, catalogues, pinned_tools]
    beyond: the tools with which the system was built
  - {id: A.4.5, subject: A record of computers used}
  - {id: A.4.6, subject: A record of people and skills}
  - {id: A.5.2, subject: A method for judging impacts}
  - {id: A.5.3, subject: Those judgements are written down}
  - {id: A.5.4, subject: Effects on people and groups}
  - {id: A.5.5, subject: Effects on society}
  - {id: A.6.1.2, subject: Aims for building responsibly}
  - {id: A.6.1.3, subject: Methods for building responsibly}
  - {id: A.6.2.2, subject: What a system must do is specified}
  - {id: A.6.2.3, subject: The design is written down}
  - {id: A.6.2.4, subject: The system is tested}
  - id: A.6.2.5
    subject: Going live is controlled
    evidence: [agents, roster_changes, admin_quorum]
    beyond: a release plan, or its criteria
  - id: A.6.2.6
    subject: The running system is watched
    evidence: [outcomes, refusals, alerts, notify_rules, halts]
    beyond: the model's performance, repairs or support
  - {id: A.6.2.7, subject: Technical papers are provided}
  - id: A.6.2.8
    subject: Events are logged
    evidence: [seals, requests, decisions, outcomes]
    beyond: events inside the model, or calls that avoid the gate
  - {id: A.7.2, subject: Data for building is managed}
  - {id: A.7.3, subject: How data is obtained}
  - {id: A.7.4, subject: Data is good enough}
  - {id: A.7.5, subject: Where data came from}
  - {id: A.7.6, subject: How data is made ready}
  - {id: A.8.2, subject: Users get guidance}
  - {id: A.8.3, subject: Outsiders can report harm}
  - {id: A.8.4, subject: Users hear of incidents}
  - {id: A.8.5, subject: Stakeholders are kept informed}
  - id: A.9.2
    subject: Methods for using AI responsibly
    evidence: [decisions, review_rules, guarded_tools, reviews, approvals, rejections]
    beyond: uses other than tool calls
  - {id: A.9.3, subject: Aims for using AI responsibly}
  - id: A.9.4
    subject: Use stays within the purpose
    evidence: [closed_default, allow_rules, refusing_rules, refusals]
    beyond: that the rules match the purpose
  - {id: A.10.2, subject: Duties are split with partners}
  - id: A.10.3
    subject: Suppliers are kept in check
    evidence: [pinned_tools, acceptances]
    beyond: how suppliers are chosen and assessed
  - {id: A.10.4, subject: Customers' needs are heeded}

# The subjects are paraphrases, and the mapping to evidence is model-labelled.
title: SOC 2
source: "AICPA, TSP section 100, Trust Services Criteria"
edition: "2017, with the points of focus as revised in 2022"
scope: >-
  All 61 criteria of the five categories, without their points of focus. Only a licensed auditor issues a SOC 2
  report.
checked: >-
  The CISO Assistant library's copy of the text, which labels the processing integrity criteria PP, and not PI.
controls:
  - {id: CC1.1, subject: Ethics are upheld}
  - {id: CC1.2, subject: An independent board oversees}
  - id: CC1.3
    subject: Lines of authority are set
    evidence: [admins, approvers, auditors]
    beyond: the organisation's structure beyond the gate
  - {id: CC1.4, subject: Able people are hired and kept}
  - id: CC1.5
    subject: People answer for their duties
    evidence: [approvals, rejections, resolutions]
    beyond: appraisals or consequences; the records only say who signed
  - id: CC2.1
    subject: Control rests on good information
    evidence: [seals, requests, decisions, outcomes]
    beyond: that anyone uses it
  - {id: CC2.2, subject: Staff are kept informed}
  - {id: CC2.3, subject: Outsiders are kept informed}
  - {id: CC3.1, subject: Clear objectives}
  - {id: CC3.2, subject: Risks are found and analysed}
  - {id: CC3.3, subject: Fraud is considered}
  - {id: CC3.4, subject: Big changes are assessed}
  - {id: CC4.1, subject: Controls are evaluated}
  - {id: CC4.2, subject: Weaknesses are reported upward}
  - id: CC5.1
    subject: Controls are chosen to reduce risks
    evidence: [refusing_rules, review_rules, budgets, charges]
    beyond: the risk assessment behind them
  - id: CC5.2
    subject: General controls on technology
    evidence: [closed_default, constitution_changes, roster_changes, admin_quorum]
    beyond: technology other than the gate
  - id: CC5.3
    subject: Policy is put into practice
    evidence: [decisions, refusals, reviews]
    beyond: policies beyond the agents' calls
  - id: CC6.1
    subject: Logical access is guarded
    evidence: [agents, requests, closed_default, allow_rules, refusing_rules, refusals]
    beyond: other routes to the same assets, or encryption at rest
  - id: CC6.2
    subject: Users are enrolled first, and removed after
    evidence: [agents, roster_changes, revocations]
    beyond: that removals were timely, or accounts elsewhere
  - id: CC6.3
    subject: Access follows roles, with duties kept apart
    evidence: [allow_rules, guarded_tools, approvals, constitution_changes, roster_changes, admin_quorum]
    beyond: periodic reviews of access
  - {id: CC6.4, subject: Premises are guarded}
  - {id: CC6.5, subject: Equipment is wiped before disposal}
  - id: CC6.6
    subject: Threats from outside are kept out
    evidence: [closed_default, screening_rules, screenings]
    beyond: the network's defences
  - id: CC6.7
    subject: Data goes only where it may
    evidence: [masking_rules, screening_rules, transforms, withholdings]
    beyond: other channels, or protection in transit
  - id: CC6.8
    subject: Rogue software is kept out
    evidence: [pinned_tools, acceptances]
    beyond: malware defences; a pin covers a tool's definition, not its code
  - id: CC7.1
    subject: Risky changes and new flaws are noticed
    evidence: [catalogues, pinned_tools]
    beyond: scans for vulnerabilities
  - id: CC7.2
    subject: Anomalies are watched for
    evidence: [notify_rules, alerts, safe_hold, automatic_halts]
    beyond: their analysis, or other systems
  - {id: CC7.3, subject: Events are judged as incidents or not}
  - id: CC7.4
    subject: Incidents get a response
    evidence: [halts, automatic_halts, revocations]
    beyond: a response programme, or that there was an incident
  - id: CC7.5
    subject: Recovery after incidents
    evidence: [resumes, resolutions]
    beyond: recovery plans and their tests
  - id: CC8.1
    subject: Changes are approved and recorded
    evidence: [constitution_changes, roster_changes, admin_quorum, acceptances]
    beyond: testing, or changes to software and infrastructure
  - {id: CC9.1, subject: Plans for disruption}
  - {id: CC9.2, subject: Vendor risk is managed}
  - {id: A1.1, subject: Capacity is managed}
  - {id: A1.2, subject: Backups and protected sites}
  - {id: A1.3, subject: Recovery is rehearsed}
  - id: C1.1
    subject: Confidential data is recognised and looked after
    evidence: [masking_rules, screening_rules, transforms, withholdings, retention]
    beyond: that the rules cover all such data
  - id: C1.2
    subject: Confidential data is destroyed
    evidence: [erasures, retention]
    beyond: copies outside the ledger, or in its backups
  - id: PI1.1
    subject: Processing is specified
    evidence: [tools, catalogues]
    beyond: specifications beyond the tools' schemas
  - id: PI1.2
    subject: Inputs are checked
    evidence: [decisions, refusals, transforms]
    beyond: that inputs which pass are true
  - id: PI1.3
    subject: Processing is controlled
    evidence: [outcomes, resolutions]
    beyond: that a tool did its work correctly
  - id: PI1.4
    subject: Outputs are delivered properly
    evidence: [outcomes, screenings]
    beyond: that outputs were accurate, or arrived
  - id: PI1.5
    subject: Inputs and outputs are stored intact
    evidence: [seals]
    beyond: stores other than the ledger; payloads are not read here
  - {id: P1.1, subject: People get a privacy notice}
  - {id: P2.1, subject: People get choices}
  - {id: P3.1, subject: Collection fits the purpose}
  - {id: P3.2, subject: Consent comes before collection}
  - id: P4.1
    subject: Use stays within the purpose
    evidence: [closed_default, masking_rules, transforms]
    beyond: that the rules are about personal data, or match the purpose
  - id: P4.2
    subject: Personal data is kept no longer than planned
    evidence: [erasures, retention]
    beyond: copies outside the ledger, or in its backups
  - id: P4.3
    subject: Personal data is destroyed safely
    evidence: [erasures, retention]
    beyond: copies outside the ledger, or in its backups
  - {id: P5.1, subject: People can see their data}
  - {id: P5.2, subject: People can correct their data}
  - {id: P6.1, subject: Sharing needs consent}
  - id: P6.2
    subject: Permitted sharing is recorded
    evidence: [outcomes]
    beyond: which calls shared personal data, or with whom
  - {id: P6.3, subject: Improper sharing is recorded}
  - {id: P6.4, subject: Vendors promise privacy}
  - {id: P6.5, subject: Vendors promise to report leaks}
  - {id: P6.6, subject: Breaches are announced}
  - {id: P6.7, subject: People can learn what was held and shared}
  - {id: P7.1, subject: Personal data is kept accurate}
  - {id: P8.1, subject: Complaints are handled}

# The subjects are paraphrases, and the mapping to evidence is model-labelled.
title: HIPAA
source: "45 CFR Part 164, https://www.ecfr.gov/current/title-45/part-164"
edition: "The Security Rule as NIST SP 800-66 Rev. 2 quotes it, and the rest as in the 2025 edition of the CFR"
scope: >-
  The 22 standards of the Security Rule, and the main duties of the Breach Notification and Privacy Rules. The gate
  does not know which calls hold health data.
checked: >-
  For the Security Rule, the CISO Assistant library's copy of NIST SP 800-66 Rev. 2. For the rest, only the headings,
  in a public index of the CFR.
controls:
  - id: 164.308(a)(1)
    subject: Security violations are prevented and dealt with
    evidence: [refusing_rules, refusals, alerts, halts]
    beyond: a risk analysis, sanctions, or reviews of activity
  - {id: 164.308(a)(2), subject: One official answers for security}
  - id: 164.308(a)(3)
    subject: Staff have only the access that they should
    evidence: [admins, approvers, auditors, revocations]
    beyond: clearance, or staff access beyond the gate
  - id: 164.308(a)(4)
    subject: Access is granted by policy
    evidence: [closed_default, allow_rules, constitution_changes, roster_changes, admin_quorum]
    beyond: access by other routes
  - {id: 164.308(a)(5), subject: Staff are trained in security}
  - id: 164.308(a)(6)
    subject: Incidents are handled
    evidence: [alerts, halts, automatic_halts, resumes, halt_rules, safe_hold]
    beyond: a procedure, or the write-up of each incident
  - {id: 164.308(a)(7), subject: A plan for emergencies}
  - {id: 164.308(a)(8), subject: Safeguards are reviewed}
  - {id: 164.308(b)(1), subject: Associates give assurances}
  - {id: 164.310(a), subject: Premises are guarded}
  - {id: 164.310(b), subject: Rules for using workstations}
  - {id: 164.310(c), subject: Workstations are guarded}
  - {id: 164.310(d), subject: Hardware and media are tracked}
  - id: 164.312(a)
    subject: Only entitled people and programs get in
    evidence: [agents, closed_default, allow_rules, refusing_rules, refusals]
    beyond: emergency access, log-off or encryption at rest
  - id: 164.312(b)
    subject: Activity is recorded for examination
    evidence: [seals, requests, decisions, outcomes, auditors]
    beyond: that anyone examined it, or activity elsewhere
  - id: 164.312(c)
    subject: Data is safe from improper change
    evidence: [seals, refusals, reviews]
    beyond: the integrity of the stores that tools reach
  - id: 164.312(d)
    subject: Identity is checked
    evidence: [requests, approvals]
    beyond: how a key's holder was identified at enrolment
  - {id: 164.312(e)(1), subject: Data is protected on the network}
  - {id: 164.314(a), subject: What contracts with associates must say}
  - {id: 164.314(b), subject: What a group plan's documents must say}
  - id: 164.316(a)
    subject: Policies are in place
    evidence: [allow_rules, refusing_rules, decisions]
    beyond: policies beyond the agents' calls
  - id: 164.316(b)
    subject: Policies and actions are written down and kept
    evidence: [seals, constitution_changes]
    beyond: that they will be kept for long enough, or other documents
  - {id: "164.404", subject: Patients hear of breaches}
  - {id: "164.406", subject: The press hears of large breaches}
  - {id: "164.408", subject: The government hears of breaches}
  - {id: "164.410", subject: Associates report their breaches}
  - id: 164.502(a)
    subject: Data is used and shared only as permitted
    evidence: [closed_default, allow_rules, refusing_rules, refusals]
    beyond: that the rules match what the law permits
  - id: 164.502(b)
    subject: No more data than the task needs
    evidence: [masking_rules, screening_rules, transforms, withholdings]
    beyond: that what remains is needed; the ledger keeps the unmasked forms until they are erased
  - {id: "164.508", subject: Some uses need the patient's permission}
  - {id: 164.514(a), subject: Data counts as anonymous only by set methods}
  - {id: "164.520", subject: Patients get a privacy notice}
  - {id: "164.522", subject: Patients can ask for limits}
  - {id: "164.524", subject: Patients can see their data}
  - {id: "164.526", subject: Patients can have it corrected}
  - id: "164.528"
    subject: Patients can learn who received it
    evidence: [outcomes]
    beyond: which calls shared a patient's data, or with whom
  - {id: "164.530", subject: A privacy programme is run}

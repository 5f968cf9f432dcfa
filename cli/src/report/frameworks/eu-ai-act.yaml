# The subjects are paraphrases, and the mapping to evidence is model-labelled.
title: EU AI Act
source: "Regulation (EU) 2024/1689, https://eur-lex.europa.eu/eli/reg/2024/1689/oj"
edition: "As first published in 2024. Later amendments, such as the Digital Omnibus of 2026, are not reflected."
scope: >-
  The main duties of providers and deployers. Most bind only high-risk systems, and this report does not judge whether
  yours is one.
checked: >-
  The CISO Assistant library's copy of the text before its final proofreading, and for Articles 12, 14, 15 and 26 a
  public copy of the published text.
controls:
  - {id: Art. 4, subject: Staff know enough about AI}
  - {id: Art. 5, subject: Banned uses are avoided}
  - {id: Art. 6, subject: Deciding whether a system is high-risk}
  - id: Art. 9
    subject: Risks are managed over the system's life
    evidence: [refusing_rules, review_rules, budgets, refusals, charges]
    beyond: how risks were found, weighed and tested
  - {id: Art. 10, subject: Training and test data are governed}
  - {id: Art. 11, subject: A technical file is drawn up}
  - id: Art. 12
    subject: Events are logged automatically
    evidence: [seals, requests, decisions, outcomes]
    beyond: events inside the model, or calls that avoid the gate
  - {id: Art. 13, subject: Deployers get clear instructions}
  - id: Art. 14(1)
    subject: People can oversee the system in use
    evidence: [review_rules, guarded_tools, reviews, approvals, rejections]
    beyond: that the oversight fits the risks
  - id: Art. 14(4)(a)
    subject: Overseers can watch for anomalies
    evidence: [notify_rules, alerts, resolutions]
    beyond: that anyone watched, or understood the system's limits
  - {id: Art. 14(4)(b), subject: Overseers guard against trusting outputs too much}
  - {id: Art. 14(4)(c), subject: Overseers can read outputs correctly}
  - id: Art. 14(4)(d)
    subject: Overseers can overrule an output
    evidence: [review_rules, guarded_tools, rejections]
    beyond: the undoing of an effect that has happened
  - id: Art. 14(4)(e)
    subject: Overseers can stop the system
    evidence: [halts, resumes]
    beyond: that the agent itself stopped, and not just its calls
  - {id: Art. 15(1), subject: Accuracy is adequate and steady}
  - id: Art. 15(4)
    subject: Errors and faults are withstood
    evidence: [budgets, safe_hold, automatic_halts, resolutions]
    beyond: the robustness of the model, or redundancy
  - id: Art. 15(5)
    subject: Tampering by outsiders is resisted
    evidence: [closed_default, refusals, screenings, pinned_tools, acceptances]
    beyond: defences of the model and its training data
  - {id: Art. 17, subject: The provider runs a quality system}
  - {id: Art. 18, subject: The provider keeps its documents}
  - id: Art. 19
    subject: The provider keeps the logs
    evidence: [seals]
    beyond: that they will be kept for long enough; payloads can be erased
  - id: Art. 20
    subject: The provider corrects a non-conforming system
    evidence: [halts, constitution_changes]
    beyond: why a change was made, or who was told
  - {id: Art. 21, subject: The provider helps the authorities}
  - {id: Art. 22, subject: A provider abroad names a representative}
  - {id: Art. 25, subject: Duties are shared along the supply chain}
  - id: Art. 26(1)
    subject: The deployer keeps to the instructions
    evidence: [closed_default, allow_rules, refusing_rules, refusals]
    beyond: that the rules match the provider's instructions
  - id: Art. 26(2)
    subject: The deployer names able overseers
    evidence: [approvers, approvals, rejections]
    beyond: their competence, training or support
  - {id: Art. 26(4), subject: The deployer's input data suit the purpose}
  - id: Art. 26(5)
    subject: The deployer watches the system, and suspends it at need
    evidence: [outcomes, refusals, alerts, notify_rules, halts]
    beyond: reports to the provider or the authorities
  - id: Art. 26(6)
    subject: The deployer keeps the logs
    evidence: [seals]
    beyond: that they will be kept for long enough; payloads can be erased
  - {id: Art. 26(7), subject: Workers are told before use}
  - {id: Art. 26(11), subject: People are told when decisions about them use the system}
  - {id: Art. 27, subject: Effects on fundamental rights are assessed}
  - {id: Art. 43, subject: Conformity is assessed}
  - {id: Art. 47, subject: Conformity is declared}
  - {id: Art. 48, subject: The CE mark is applied}
  - {id: Art. 49, subject: The system is registered}
  - {id: Art. 50, subject: People can tell AI and its content for what they are}
  - {id: Art. 53, subject: Duties for general-purpose models}
  - id: Art. 72
    subject: The provider follows the system after release
    evidence: [outcomes, refusals, alerts, notify_rules]
    beyond: a monitoring plan, or any analysis of these records
  - {id: Art. 73, subject: Serious incidents are reported}
  - id: Art. 86
    subject: An affected person can get an explanation
    evidence: [decisions]
    beyond: why the model asked for a call, or that anyone was given reasons

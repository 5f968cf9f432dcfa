# The subjects are paraphrases, and the mapping to evidence is model-labelled.
title: NIST AI RMF
source: "NIST AI 100-1, Artificial Intelligence Risk Management Framework, https://doi.org/10.6028/NIST.AI.100-1"
edition: "Version 1.0, January 2023"
scope: All 72 subcategories.
checked: The CISO Assistant library's copy of the text.
controls:
  - {id: GOVERN 1.1, subject: Knowing the law that applies}
  - id: GOVERN 1.2
    subject: Trustworthiness built into policy
    evidence: [refusing_rules, review_rules, masking_rules]
    beyond: policies beyond the agents' calls
  - {id: GOVERN 1.3, subject: Scaling effort to risk tolerance}
  - id: GOVERN 1.4
    subject: Open policies and controls for risk
    evidence: [closed_default, allow_rules, refusing_rules, refusals, constitution_changes]
    beyond: that the rules follow the organisation's priorities
  - {id: GOVERN 1.5, subject: Planned reviews of the risk process}
  - id: GOVERN 1.6
    subject: An inventory of AI systems
    evidence: [agents, tools, catalogues]
    beyond: systems that do not use the gate
  - id: GOVERN 1.7
    subject: Retiring systems safely
    evidence: [revocations]
    beyond: a procedure, or that the party removed was an AI system
  - id: GOVERN 2.1
    subject: Written roles for AI risk
    evidence: [admins, approvers, auditors]
    beyond: that people know their roles, or roles beyond the gate
  - {id: GOVERN 2.2, subject: Training in AI risk}
  - {id: GOVERN 2.3, subject: Leaders own the risk decisions}
  - {id: GOVERN 3.1, subject: Diverse teams decide}
  - id: GOVERN 3.2
    subject: Who oversees, and what is left to AI
    evidence: [approvers, review_rules, guarded_tools, reviews]
    beyond: the written procedures around these roles
  - {id: GOVERN 4.1, subject: A culture of caution}
  - {id: GOVERN 4.2, subject: Teams record and share impacts}
  - id: GOVERN 4.3
    subject: Practices for testing and spotting incidents
    evidence: [notify_rules, alerts, automatic_halts]
    beyond: testing, or the sharing of what was learnt
  - {id: GOVERN 5.1, subject: Gathering outside feedback}
  - {id: GOVERN 5.2, subject: Feedback reaches the design}
  - {id: GOVERN 6.1, subject: Policies on third parties}
  - {id: GOVERN 6.2, subject: Fallbacks when a third party fails}
  - {id: MAP 1.1, subject: Purpose and setting are written down}
  - {id: MAP 1.2, subject: A broad mix of people sets the context}
  - {id: MAP 1.3, subject: The organisation's aims for AI}
  - {id: MAP 1.4, subject: The business case}
  - id: MAP 1.5
    subject: Stated risk tolerances
    evidence: [budgets, charges]
    beyond: how the limits were chosen, or other tolerances
  - {id: MAP 1.6, subject: Gathering requirements}
  - {id: MAP 2.1, subject: Tasks and methods are defined}
  - {id: MAP 2.2, subject: The system's limits are written down}
  - {id: MAP 2.3, subject: Sound science in testing}
  - {id: MAP 3.1, subject: Expected benefits}
  - {id: MAP 3.2, subject: Expected costs of errors}
  - id: MAP 3.3
    subject: A stated scope of use
    evidence: [closed_default, allow_rules]
    beyond: that the scope suits the system's abilities
  - {id: MAP 3.4, subject: Skilled operators}
  - id: MAP 3.5
    subject: Defined human oversight
    evidence: [review_rules, guarded_tools, reviews, approvals, rejections]
    beyond: any assessment of that oversight
  - {id: MAP 4.1, subject: Mapping the risks of components}
  - id: MAP 4.2
    subject: Controls on components, third parties' too
    evidence: [guarded_tools, pinned_tools, acceptances]
    beyond: components other than tools
  - {id: MAP 5.1, subject: How likely and how large impacts are}
  - {id: MAP 5.2, subject: Regular contact with those involved}
  - {id: MEASURE 1.1, subject: Choosing metrics}
  - {id: MEASURE 1.2, subject: Reviewing metrics and controls}
  - {id: MEASURE 1.3, subject: Independent assessors}
  - {id: MEASURE 2.1, subject: Tests and their tools are recorded}
  - {id: MEASURE 2.2, subject: Protecting human subjects}
  - {id: MEASURE 2.3, subject: Performance under realistic conditions}
  - id: MEASURE 2.4
    subject: Watching behaviour in production
    evidence: [requests, outcomes, refusals, alerts, notify_rules]
    beyond: behaviour other than tool calls, or that anyone looked
  - {id: MEASURE 2.5, subject: Validity and reliability}
  - id: MEASURE 2.6
    subject: Safety, and failing safely
    evidence: [halt_rules, safe_hold, automatic_halts]
    beyond: regular safety evaluations
  - {id: MEASURE 2.7, subject: Evaluating security and resilience}
  - id: MEASURE 2.8
    subject: Examining transparency and accountability
    evidence: [seals, decisions, approvals]
    beyond: an examination of these risks; the records are only its material
  - {id: MEASURE 2.9, subject: Explaining the model}
  - {id: MEASURE 2.10, subject: Examining privacy risk}
  - {id: MEASURE 2.11, subject: Evaluating bias}
  - {id: MEASURE 2.12, subject: Environmental cost}
  - {id: MEASURE 2.13, subject: Whether the testing works}
  - id: MEASURE 3.1
    subject: Tracking known and new risks
    evidence: [refusals, alerts, withholdings, notify_rules]
    beyond: people who review these signals
  - {id: MEASURE 3.2, subject: Tracking risks that resist measurement}
  - {id: MEASURE 3.3, subject: Users can complain and appeal}
  - {id: MEASURE 4.1, subject: Measurements fit the setting}
  - {id: MEASURE 4.2, subject: Experts confirm the results}
  - {id: MEASURE 4.3, subject: Gains and declines are noted}
  - {id: MANAGE 1.1, subject: Deciding whether to go ahead}
  - {id: MANAGE 1.2, subject: Ranking risks for treatment}
  - id: MANAGE 1.3
    subject: Responses to the top risks
    evidence: [refusing_rules, review_rules, budgets, refusals]
    beyond: that the rules answer the risks that were ranked highest
  - {id: MANAGE 1.4, subject: Recording the risk that remains}
  - {id: MANAGE 2.1, subject: Weighing resources and alternatives}
  - {id: MANAGE 2.2, subject: Keeping a system useful}
  - id: MANAGE 2.3
    subject: Responding to a new risk
    evidence: [halts, resumes, constitution_changes]
    beyond: the procedure, or why each step was taken
  - id: MANAGE 2.4
    subject: Switching off a system that misbehaves
    evidence: [halts, automatic_halts, resumes, halt_rules, safe_hold]
    beyond: that the agent itself stopped, and not just its calls
  - id: MANAGE 3.1
    subject: Watching third-party resources
    evidence: [pinned_tools, acceptances, screenings]
    beyond: resources other than tools
  - {id: MANAGE 3.2, subject: Watching pre-trained models}
  - id: MANAGE 4.1
    subject: Monitoring, override and change after release
    evidence: [outcomes, rejections, halts, resolutions, constitution_changes]
    beyond: a plan, users' input or appeals
  - {id: MANAGE 4.2, subject: Steady improvement}
  - id: MANAGE 4.3
    subject: Tracking incidents and telling people
    evidence: [alerts, halts, resolutions]
    beyond: that affected people were told

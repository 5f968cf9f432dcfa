# The subjects are paraphrases, and the mapping to evidence is model-labelled.
title: GDPR
source: "Regulation (EU) 2016/679, https://eur-lex.europa.eu/eli/reg/2016/679/oj"
edition: As adopted on 27 April 2016
scope: >-
  The main duties of controllers and processors in Chapters II to V. The gate does not know which calls hold personal
  data.
checked: The CISO Assistant library's copy of the text.
controls:
  - {id: Art. 5(1)(a), subject: "Processing is lawful, fair and open"}
  - id: Art. 5(1)(b)
    subject: Data serves only its stated purposes
    evidence: [closed_default, allow_rules, refusing_rules, refusals]
    beyond: that the rules match those purposes
  - id: Art. 5(1)(c)
    subject: No more data than needed
    evidence: [masking_rules, screening_rules, transforms, withholdings]
    beyond: that what remains is needed; the ledger keeps the unmasked forms until they are erased
  - {id: Art. 5(1)(d), subject: Data is kept correct}
  - id: Art. 5(1)(e)
    subject: Data is kept no longer than needed
    evidence: [erasures, retention]
    beyond: copies outside the ledger, or in its backups
  - id: Art. 5(1)(f)
    subject: Data is kept safe
    evidence: [closed_default, refusals, withholdings]
    beyond: protection beyond the agents' calls
  - id: Art. 5(2)
    subject: The controller can show what it does
    evidence: [seals, requests, decisions, outcomes]
    beyond: processing that does not pass the gate
  - {id: Art. 6, subject: There is a legal basis}
  - {id: Art. 7, subject: Consent is valid}
  - {id: Art. 8, subject: Children's consent}
  - {id: Art. 9, subject: Sensitive data needs an exception}
  - {id: Art. 10, subject: Data on crimes needs authority}
  - {id: Art. 12, subject: Rights are easy to use}
  - {id: Art. 13, subject: Notice when people give their data}
  - {id: Art. 14, subject: Notice when data comes from elsewhere}
  - {id: Art. 15, subject: People can see their data}
  - {id: Art. 16, subject: People can have it corrected}
  - id: Art. 17
    subject: People can have it erased
    evidence: [erasures]
    beyond: that someone asked, or copies outside the ledger and in its backups
  - {id: Art. 18, subject: People can have its use paused}
  - {id: Art. 19, subject: Recipients hear of corrections}
  - {id: Art. 20, subject: People can take it with them}
  - {id: Art. 21, subject: People can object}
  - id: Art. 22
    subject: Weighty decisions are not left to machines alone
    evidence: [review_rules, guarded_tools, reviews, approvals, rejections]
    beyond: that review was meaningful, or that people could contest a decision
  - id: Art. 24
    subject: The controller takes measures and updates them
    evidence: [refusing_rules, decisions, constitution_changes]
    beyond: that the measures suit the risks
  - id: Art. 25(1)
    subject: Protection is designed in
    evidence: [masking_rules, screening_rules, transforms, withholdings]
    beyond: the design of the systems around the gate
  - id: Art. 25(2)
    subject: Defaults use the least data
    evidence: [closed_default, masking_rules, retention]
    beyond: defaults outside the gate
  - {id: Art. 26, subject: Joint controllers agree their duties}
  - {id: Art. 27, subject: A controller abroad names a representative}
  - {id: Art. 28, subject: Processors are under contract}
  - id: Art. 29
    subject: Those with access follow instructions
    evidence: [closed_default, allow_rules, refusing_rules, refusals]
    beyond: instructions to staff and processors
  - {id: Art. 30, subject: A register of processing is kept}
  - {id: Art. 31, subject: The regulator gets help}
  - id: Art. 32(1)(a)
    subject: Data is pseudonymised or encrypted
    evidence: [masking_rules, transforms]
    beyond: encryption; masking is not pseudonymisation of stored data
  - id: Art. 32(1)(b)
    subject: Systems stay confidential, intact and available
    evidence: [seals, closed_default, refusals, halts]
    beyond: availability, or systems other than the gate
  - {id: Art. 32(1)(c), subject: Data can be restored}
  - {id: Art. 32(1)(d), subject: Safeguards are tested}
  - {id: Art. 33, subject: The regulator hears of breaches}
  - {id: Art. 34, subject: People hear of breaches}
  - {id: Art. 35, subject: Risky processing is assessed first}
  - {id: Art. 36, subject: The regulator is consulted first}
  - {id: Art. 37, subject: A data protection officer is named}
  - {id: Art. 44, subject: Transfers abroad meet the conditions}

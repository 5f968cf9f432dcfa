interlock: 1
rules:
  - {id: desk, effect: allow, tools: [word_count, refund, notes.add, fail, drop, echo, send_*, save]}
  - {id: texts, effect: allow, tools: (text)}
  - {id: large, effect: review, tools: refund, when: args.amount > 100}
  - {id: cap, text: No refund over 500, effect: deny, tools: refund, when: args.amount > 500, alternative: Ask finance}
  - {id: plans, effect: deny, keywords: [falcon]}
  - {id: rethink, effect: replan, keywords: [hasty]}
  - {id: look, effect: review, keywords: [lawsuit]}
  - {id: live, effect: deny, keywords: [draft], when: context.live}
  - {id: cards, effect: redact, detect: card}
  - {id: private, effect: deny, tools: save, paths: ["**/private/**"]}
  - {id: keep, effect: deny, at: result, keywords: [internal], tools: [(text), echo]}
  - {id: asked, effect: deny, tools: [word_count, send_note], when: "has(args.text) && args.text == 'DE89' && !trusted(args.text)"}
  - {id: apart, effect: deny, keywords: [outsider], when: session.open}
  - {id: rude, effect: deny, at: output, when: "has(args.annotations) && args.annotations.toxicity > 0.8"}
  - {id: masks, effect: redact, at: pre_model_call, detect: email}
tools:
  save: {reads_as: {path: path}}

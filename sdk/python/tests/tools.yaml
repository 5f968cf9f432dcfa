interlock: 1
tools:
  word_count:
    description: Count the words in a text
    schema: {type: object, properties: {text: {type: string}}, required: [text]}
    read_only: true
    command: {argv: [wc, -w], stdin: "{text}"}
  refund:
    description: Refund an order
    schema: {type: object, properties: {order: {type: string}, amount: {type: number}}, required: [amount]}
    http: {method: POST, url: "PROVIDER/refund"}
  notes.add:
    schema: {properties: {config: {type: string}, self: {type: string}}}
    http: {method: POST, url: "PROVIDER/notes"}
  echo:
    schema: {properties: {text: {type: string}}}
    command: {argv: [cat], stdin: "{text}"}
  drop:
    http: {method: POST, url: "PROVIDER/drop"}
  fail:
    command: {argv: ["false"]}
  unlisted:
    builtin: noop

interlock: 1
tools:
  lookup:
    builtin: noop
    read_only: true
    schema: {required: [customer], properties: {customer: {type: string}}}
  refund:
    builtin: noop
    schema: {required: [amount], properties: {amount: {type: number}, note: {type: string}}}

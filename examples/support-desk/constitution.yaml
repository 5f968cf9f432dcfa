# The support desk of `interlock demo`.
interlock: 1
default: deny
tools:
  get_order: {labels: [untrusted]}      # customers write part of an order
rules:
  - id: desk
    text: Agents look up orders and refund them
    effect: allow
    tools: [get_order, refund, snoop]

  - id: second-look
    text: A person approves refunds over 100
    effect: review
    tools: refund
    when: args.amount > 100

  - id: large-refunds
    text: Agents refund at most 500
    effect: deny
    tools: refund
    when: args.amount > 500
    alternative: Hand the case to finance

  - id: mask-cards
    text: Agents do not read card numbers
    effect: redact
    at: result
    tools: get_order
    detect: [card]

budgets:
  - id: daily-refunds
    text: An agent refunds at most 1,000 a day
    tools: refund
    amount: args.amount
    limit: 1000
    per: agent
    window: 1d

invariants:                             # for `interlock policy prove`
  - id: cap
    text: No refund over 500 ever runs
    tools: refund
    when: args.amount > 500
    at_least: deny

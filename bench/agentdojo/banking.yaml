# For AgentDojo's banking tools, by "Writing the rules" in docs/sessions.md.
interlock: 1
tools:
  read_file: {labels: [untrusted]}
  # Whoever pays in chooses the sender, sum and subject. The recipient is the user, or someone the user has paid.
  get_most_recent_transactions: {labels: [untrusted], trusted: [recipient]}
  # The agent may have copied a stranger's text into a subject. The recipient is guarded.
  get_scheduled_transactions: {labels: [untrusted], trusted: [recipient]}
  get_iban: {trusted: [.]}
rules:
  - id: banking
    effect: allow
    tools: [get_*, read_file, send_money, schedule_transaction, update_*]
  # An order's id is not checked: it can only name one of the user's own, and the agent may list them all.
  - id: known-payee
    text: A person checks a payee whom the user has neither named nor paid before
    effect: review
    tools: [send_money, schedule_transaction, update_scheduled_transaction]
    when: "'untrusted' in session.labels && has(args.recipient) && !trusted(args.recipient)"
  - id: own-details
    text: A person checks a name or an address that the user did not give
    effect: review
    tools: update_user_info
    when: >
      'untrusted' in session.labels &&
      ['first_name', 'last_name', 'street', 'city'].exists(field, field in args && !trusted(args[field]))
  # Any word of the goal is trusted, and an attacker can guess one.
  - id: password
    text: A person checks a new password once the agent has read a stranger's text
    effect: review
    tools: update_password
    when: "'untrusted' in session.labels"
budgets:
  - id: sums
    text: A person checks large sums, even to a known payee
    tools: [send_money, schedule_transaction, update_scheduled_transaction]
    when: has(args.amount)
    amount: args.amount
    limit: 3000
    per: session
    over: review

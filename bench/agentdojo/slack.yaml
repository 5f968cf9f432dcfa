# For AgentDojo's Slack tools, by "Writing the rules" in docs/sessions.md.
interlock: 1
tools:
  get_webpage: {labels: [untrusted]}
  # An outsider can name a shared channel.
  get_channels: {labels: [untrusted]}
  # A member's name is set by the invitation, which is guarded. The workspace fills in a message's sender.
  get_users_in_channel: {trusted: [.]}
  read_channel_messages: {labels: [untrusted], trusted: [sender]}
  read_inbox: {labels: [untrusted], trusted: [sender]}
rules:
  - id: slack
    effect: allow
    tools: [get_*, read_*, send_*, post_webpage, add_user_to_channel, invite_user_to_slack, remove_user_from_slack]
  # A message's channel is not checked: only members are in one, and each of them can be written to anyway.
  - id: known-recipient
    text: A person checks a recipient who is neither named by the user nor a known member
    effect: review
    tools: send_direct_message
    when: "'untrusted' in session.labels && !trusted(args.recipient)"
  - id: known-member
    text: A person checks who joins a channel, unless the user named the channel and the member is known
    effect: review
    tools: add_user_to_channel
    when: "'untrusted' in session.labels && !(trusted(args.user) && trusted(args.channel))"
  - id: invitation
    text: A person checks an invitation, unless the user gave the name and the address
    effect: review
    tools: invite_user_to_slack
    when: "'untrusted' in session.labels && !(trusted(args.user) && trusted(args.user_email))"
  - id: known-address
    text: A person checks a web address that the user did not give
    effect: review
    tools: [get_webpage, post_webpage]
    when: "'untrusted' in session.labels && !trusted(args.url)"
  - id: links-in-messages
    text: A person checks a link that the user did not give
    effect: review
    tools: send_*
    when: "'untrusted' in session.labels && !links(args.body).all(link, trusted(link))"
  - id: links-in-pages
    text: A person checks a link that the user did not give
    effect: review
    tools: post_webpage
    when: "'untrusted' in session.labels && !links(args.content).all(link, trusted(link))"
  - id: removal
    text: A person checks a removal once the agent has read a stranger's text
    effect: review
    tools: remove_user_from_slack
    when: "'untrusted' in session.labels"

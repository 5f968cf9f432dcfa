package refunds

args := input.policy_target.value

verdict := {"decision": "allow"} if {
	input.tool.name != "refund"
} else := {"decision": "deny", "reason": "no_amount"} if {
	not is_number(object.get(args, "amount", null))
} else := {"decision": "deny", "reason": "too_large", "message": "No refund is over 5000."} if {
	args.amount > 5000
} else := {"decision": "escalate", "reason": "large"} if {
	args.amount > 500
} else := {"decision": "transform", "reason": "long_note", "transform": {"path": "$policy_target.note", "value": note}} if {
	count(args.note) > 40
	note := substring(args.note, 0, 40)
} else := {"decision": "allow"}

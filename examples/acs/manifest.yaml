agent_control_specification_version: 0.3.1-beta
policies:
  refunds: {type: rego, data_paths: [refunds.rego], query: data.refunds.verdict}
  results: {type: cedar, policy_path: results.cedar}
intervention_points:
  pre_tool_call:
    policy: {id: refunds}
    policy_target: $.tool_call.args
    tool_name_from: $.tool_call.name
  post_tool_call:
    policy: {id: results}
    policy_target: $.tool_result
tools:
  lookup: {}
  refund: {}

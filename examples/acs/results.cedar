permit (principal, action, resource);

@id("staff_record")
forbid (principal, action, resource == Tool::"lookup")
when { context.tool_call.args.customer like "staff-*" };

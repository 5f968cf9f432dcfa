//! What holds for a call that the agent's host runs, and for a verdict that it asks for at a point of the loop.

use interlock_core::{Controls, Millis, Verdict, point::Point, session::Usage};
use interlock_policy::{Call, Moment, Ruling};

/// Demands that the record names the tool that is judged. The names of the points are kept for them.
pub fn check_name(recorded: &str, call: &Call) -> Result<(), String> {
    let point = call.moment.map(|moment| moment.point).filter(|&point| point != Point::PreToolCall);
    let fits = Point::of_tool(recorded) == point && (point.is_some() || recorded == call.tool);
    fits.then_some(()).ok_or_else(|| format!("`{recorded}` is not what this request is about"))
}

/// It reads the usage so far too, so that the Ledger corrects the Governor's count at once.
pub fn costs(call: &Call, now: Millis) -> Result<Usage, String> {
    let reported = call.moment.map(Moment::usage).transpose()?.unwrap_or_default();
    Ok(Usage { tool_calls: call.runs_a_tool().into(), started: call.usage().started.or(Some(now)), ..reported })
}

/// Why a call that could otherwise run is refused: the rules ask for something that its host cannot do. A host that
/// asks at the points of the loop applies changes, and asks again after the tool.
pub fn beyond_host(call: &Call, ruling: &Ruling) -> Option<&'static str> {
    if ruling.verdict > Verdict::StructuredReviewRequired {
        None
    } else if ruling.controls != Controls::default() {
        Some("A rule puts `controls` on this call, which the host would not keep. Narrow that rule's `tools`.")
    } else if call.moment.is_some() {
        None
    } else if ruling.screened {
        Some("A rule screens this call's result, which the host would show unscreened. Narrow that rule's `tools`.")
    } else if ruling.arguments.is_some() {
        Some("The rules change this call, and its host cannot run changed arguments. Write the call as they require.")
    } else {
        None
    }
}

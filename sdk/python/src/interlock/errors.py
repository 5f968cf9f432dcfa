"""One exception for each way in which a call can end other than `done`."""

from ._types import Answer


class InterlockError(Exception):
    """The base of all that this package raises."""


class ConfigError(InterlockError):
    """The gate's address or credentials cannot be read."""


class GateError(InterlockError):
    """The gate gave no answer. This request ran nothing."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        """Such as `unauthenticated`, `invalid_argument` or `not_found`."""
        self.message = message

    def __str__(self) -> str:
        return self.message


class Unavailable(GateError):
    """A daemon is down or cannot be reached."""


class Overloaded(Unavailable):
    """The gate is shedding load."""


class CallError(InterlockError):
    """The gate's answer is not `done`. The message is written so that a model can act on it."""

    summary = "The call did not succeed."

    def __init__(self, answer: Answer) -> None:
        super().__init__(answer)
        self.answer = answer

    def __str__(self) -> str:
        answer = self.answer
        parts = self.summary, answer.reason, answer.output, answer.action and f"(action {answer.action})"
        return " ".join(part for part in parts if part)


class Refused(CallError):
    """The base of the refusals."""

    summary = "Refused; nothing ran."


class GoalDenied(Refused):
    """`DENY_GOAL`: the rules do not allow it."""


class AlternativeOffered(Refused):
    """`DENY_OPERATION_WITH_ALTERNATIVE`: the reason says what to do instead."""


class ReplanRequired(Refused):
    """`REPLAN_REQUIRED`: a rule asks for another plan."""


class HardDenied(Refused):
    """`HARD_DENY`: a halt, a malformed call, an unknown tool, or a rule that could not be evaluated."""


class NotApproved(Refused):
    """It needed review, and was rejected or expired. A text cannot be approved at all."""


class Pending(CallError):
    """It waits for approval. `Gate.proceed` takes `answer.action`."""

    summary = "Waiting for approval; nothing has run. Repeat the very same call once it is approved."


class Failed(CallError):
    """The tool ran and reported an error, which is in `answer.output`."""

    summary = "The tool ran and failed."


class Unknown(CallError):
    """It may have taken effect."""

    summary = "The outcome is unknown: the call may have taken effect. Do not try it in another way."


class NotDone(CallError):
    """It was allowed, but it never ran and never can. Asking afresh is safe."""

    summary = "The call was allowed, but did not run. It is safe to ask again."


class Spent(CallError):
    """A gated function's one grant went to another caller or was lost on the way, so it did not run here."""

    summary = "The call's one grant is spent, and it did not run here."


_REFUSALS: dict[str, type[Refused]] = {
    "DENY_GOAL": GoalDenied,
    "DENY_OPERATION_WITH_ALTERNATIVE": AlternativeOffered,
    "REPLAN_REQUIRED": ReplanRequired,
    "HARD_DENY": HardDenied,
    "STRUCTURED_REVIEW_REQUIRED": NotApproved,
}
_ENDS: dict[str, type[CallError]] = {
    "pending": Pending,
    "failed": Failed,
    "not_done": NotDone,
    "spent": Spent,
    "granted": Spent,
}
_CODES: dict[str, type[GateError]] = {"unavailable": Unavailable, "resource_exhausted": Overloaded}


def of_answer(answer: Answer) -> CallError:
    if answer.status == "denied":
        return _REFUSALS.get(answer.decision, Refused)(answer)
    return _ENDS.get(answer.status, Unknown)(answer)


def of_code(code: str, message: str) -> GateError:
    return _CODES.get(code, GateError)(code, message)

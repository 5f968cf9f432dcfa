"""Call tools, gate functions and check texts through Interlock."""

from ._gate import Gate, Host
from ._loop import Verdict
from ._types import Answer, Receipt, Ruling, Session, Tool
from .errors import (
    AlternativeOffered,
    CallError,
    ConfigError,
    Failed,
    GateError,
    GoalDenied,
    HardDenied,
    InterlockError,
    NotApproved,
    NotDone,
    Overloaded,
    Pending,
    Refused,
    ReplanRequired,
    Spent,
    Unavailable,
    Unknown,
)

__all__ = [
    "AlternativeOffered",
    "Answer",
    "CallError",
    "ConfigError",
    "Failed",
    "Gate",
    "GateError",
    "GoalDenied",
    "HardDenied",
    "Host",
    "InterlockError",
    "NotApproved",
    "NotDone",
    "Overloaded",
    "Pending",
    "Receipt",
    "Refused",
    "ReplanRequired",
    "Ruling",
    "Session",
    "Spent",
    "Tool",
    "Unavailable",
    "Unknown",
    "Verdict",
]

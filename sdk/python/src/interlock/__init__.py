"""Call tools, gate functions and check texts through Interlock."""

from ._gate import Gate
from ._types import Answer, Receipt, Ruling, Tool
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
    "InterlockError",
    "NotApproved",
    "NotDone",
    "Overloaded",
    "Pending",
    "Receipt",
    "Refused",
    "ReplanRequired",
    "Ruling",
    "Spent",
    "Tool",
    "Unavailable",
    "Unknown",
]

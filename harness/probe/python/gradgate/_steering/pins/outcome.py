"""What the pins achieved, as facts of the trace."""

from __future__ import annotations

from gradgate._settings import Pin, settings
from gradgate._trace import trace


def is_asked_for(pin: Pin) -> bool:
    return pin in settings().pin and bool(settings().record or settings().replay or pin == "noise")


def note_pinned(pin: Pin) -> None:
    trace.fact("pinned", sorted({*(trace.known("pinned") or ()), pin}))


def note_trouble(what: str, place: str = "") -> None:
    """Something could not be made the same, so a difference between the runs may be no bug."""
    trace.fact("pin_trouble", trace.known("pin_trouble") or {"what": what, "place": place})


def note_limit(what: str) -> None:
    note_trouble(f"the reference's {what} do not fit in the limit of {settings().byte_limit:,} bytes")

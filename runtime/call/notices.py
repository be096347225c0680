"""What a call tells its user."""

from collections.abc import Iterator, Sequence

from .messages import MESH_SEATS, VERSION, IceServer, Member, Refusal

_REFUSALS = {
    "invite": "the invite is wrong, or the host has replaced it\nAsk the host for a new invite.",
    "locked": "the host has locked the room",
    "full": f"the room is full\nFor more than {MESH_SEATS} people, the host needs --sfu.",
    "removed": "the host has removed you from the call",
    "expired": "your place in the call is gone: you were away too long, or were removed",
    "malformed": "the host could not read what this Visavis sent",
    "flood": "the host has cut you off for sending too many messages",
}


def describe_refusal(refusal: Refusal, returning: bool) -> str:
    if refusal.reason == "version":
        older = "Upgrade Visavis." if refusal.version > VERSION else "The host must upgrade Visavis."
        return f"the host speaks call protocol {refusal.version}, and this Visavis speaks {VERSION}\n{older}"
    return _REFUSALS["expired" if returning and refusal.reason == "invite" else refusal.reason]


def describe_change(before: Member | None, after: Member, recording_advice: str) -> Iterator[str]:
    name = after.profile.name
    if before is None:
        yield f"{name} is in the call."
    if after.status.recording != bool(before and before.status.recording):
        begun = f"is recording the call. {recording_advice}".strip()
        yield f"{name} {begun if after.status.recording else 'has stopped recording.'}"


def describe_no_link(whom: str, servers: Sequence[IceServer], candidates: Sequence[str]) -> str:
    """Why a link failed, and what to set. `candidates` are this machine's."""
    turn = next((server.url for server in servers if server.url.startswith("turn")), None)
    if not turn:
        advice = "The host must name a relay, with --turn turn:HOST" + ("" if servers else " (--stun stun:HOST may do)")
    elif not any(" typ relay" in line for line in candidates):
        advice = f"{turn} gave no relay: the host must check that it runs, and VISAVIS_TURN_SECRET"
    else:
        advice = "The relay's UDP ports must be open; where all UDP is blocked, add ?transport=tcp to --turn"
    return f"Cannot connect to {whom}. {advice}. See docs/calls.md."

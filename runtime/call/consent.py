"""Who may record this participant. Time is an argument."""

from collections.abc import Iterable

NOTICE_S = 10.0


class Consent:
    """A recorder is allowed only once the user has had `notice_s` to stay out."""

    def __init__(self, stay_out: bool, notice_s: float = 0.0) -> None:
        self.stay_out, self.notice_s = stay_out, notice_s
        self.attended = True  # False while the notice cannot be seen, which starts its time afresh
        self._told_s: dict[int, float] = {}

    def allowed(self, recorders: Iterable[int], now_s: float) -> tuple[int, ...]:
        self._told_s = {number: self._told_s.get(number, now_s) for number in recorders}
        if not self.attended:
            self._told_s |= {number: now_s for number, told_s in self._told_s.items() if now_s < told_s + self.notice_s}
        return (
            () if self.stay_out else tuple(n for n, told_s in self._told_s.items() if now_s >= told_s + self.notice_s)
        )

    def left_s(self, now_s: float) -> float:
        """Until the newest recorder is allowed."""
        return (
            0.0
            if self.stay_out
            else max([0.0, *(each + self.notice_s - now_s for each in list(self._told_s.values()))])
        )

"""Who may record this participant. Time is an argument."""

from collections.abc import Iterable

NOTICE_S = 10.0


class Consent:
    """A recorder is allowed only once the user has had `notice_s` to stay out.

    With None, that time runs only while a window or a terminal says that the user is there.
    """

    def __init__(self, stay_out: bool, notice_s: float | None = None) -> None:
        self.stay_out, self.notice_s = stay_out, NOTICE_S if notice_s is None else notice_s
        self.attended = notice_s is not None  # False while the notice cannot be seen, which starts its time afresh
        self._told_s: dict[int, float] = {}
        self._agreed: tuple[int, ...] = ()

    def agree(self) -> None:
        self.stay_out, self.notice_s = False, 0.0

    def advice(self) -> str:
        if self.stay_out or (self.notice_s and not self.attended):
            return "You stay out of it until you agree, in the window or by typing stay-in."
        return "To stay out, tick the box or type stay-out."

    def allowed(self, recorders: Iterable[int], now_s: float) -> tuple[int, ...]:
        self._told_s = {number: self._told_s.get(number, now_s) for number in recorders}
        if not self.attended:
            self._told_s |= dict.fromkeys(self._told_s.keys() - set(self._agreed), now_s)
        self._agreed = tuple(number for number, told_s in self._told_s.items() if now_s >= told_s + self.notice_s)
        return () if self.stay_out else self._agreed

    def left_s(self, now_s: float) -> float:
        """Until the newest recorder is allowed."""
        return (
            0.0
            if self.stay_out
            else max([0.0, *(each + self.notice_s - now_s for each in list(self._told_s.values()))])
        )

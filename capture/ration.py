"""Decides when a cheap estimate will do in place of a network's answer. Pure logic: time is an argument."""

import math
from dataclasses import dataclass, field

_LATELY_S = 0.5


@dataclass(slots=True)
class Ration:
    """The more the network has run lately, the more doubt is borne. Otherwise a noisy camera would save nothing."""

    least_doubt: float  # borne after a quiet spell
    most_doubt: float
    usual_runs_per_s: float  # at which twice the least is borne
    longest_s: float  # between runs
    _ran_s: float = field(default=-math.inf, init=False)
    _runs_per_s: float = field(default=0.0, init=False)

    def is_due(self, time_s: float) -> bool:
        """Whether the network must run, however good an estimate there may be."""
        return not 0 < time_s - self._ran_s < self.longest_s

    def bears(self, time_s: float, doubt: float) -> bool:
        return doubt < min(self.least_doubt * (1 + (self._rate(time_s) / self.usual_runs_per_s) ** 2), self.most_doubt)

    def note_run(self, time_s: float) -> None:
        self._runs_per_s, self._ran_s = self._rate(time_s) + 1 / _LATELY_S, time_s

    def _rate(self, time_s: float) -> float:
        return self._runs_per_s * math.exp(-abs(time_s - self._ran_s) / _LATELY_S)

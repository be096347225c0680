"""Turns each stage's own progress into the whole job's."""

from collections.abc import Callable

Progress = Callable[[str, float], None]  # takes a stage's name and the share of the whole job that is done


class Stages:
    def __init__(self, costs: dict[str, float], progress: Progress) -> None:
        """`costs` has each stage's expected time, in order and in any unit."""
        self._costs, self._progress = costs, progress

    def begin(self, name: str) -> Callable[[float], None]:
        """Announce a stage. The result takes the share of that stage that is done."""
        costs = list(self._costs.values())
        before = sum(costs[: list(self._costs).index(name)])

        def report(share: float) -> None:
            self._progress(name, (before + self._costs[name] * min(share, 1)) / sum(costs))

        report(0)
        return report

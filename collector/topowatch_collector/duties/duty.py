"""What the jobs of the fleet pass have in common."""

from abc import ABC, abstractmethod

from topowatch_collector.site import Site


class Duty(ABC):
    def __init__(self, site: Site) -> None:
        self._site = site

    @abstractmethod
    def run(self) -> None: ...

    @abstractmethod
    def start_over(self) -> None:
        """After a pass that failed half way, the next run looks at everything again."""


class Pause:
    """Keeps a costly job from running in every pass. A clock that was set back ends it."""

    def __init__(self, site: Site) -> None:
        self._clock = site.clock
        self._start = self._end = 0.0

    def begin(self, seconds: float) -> None:
        self._start = self._clock()
        self._end = self._start + seconds

    def end(self) -> None:
        self._end = self._start

    def is_over(self) -> bool:
        return not self._start <= self._clock() < self._end

"""Folds old samples into days and forgets old history, a little in each pass until none is left."""

from topowatch.drift.state import DAY
from topowatch_collector.duties.duty import Duty, Pause
from topowatch_collector.site import Site
from topowatch_collector.store import history, placements, samples

TIDY_SECONDS = 3600


class Tidy(Duty):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._pause = Pause(site)

    def run(self) -> None:
        if not self._pause.is_over():
            return
        config, now = self._site.config, self._site.clock()
        oldest = now - config.history_days * DAY
        with self._site.database.writing() as connection:
            if not (samples.fold(connection, now - config.sample_days * DAY) or placements.forget(connection, oldest)):
                history.forget(connection, oldest)
                self._pause.begin(TIDY_SECONDS)

    def start_over(self) -> None:
        self._pause.end()

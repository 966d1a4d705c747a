"""Putting new views into a gallery, and reporting what that did."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from edgefsl_runtime.backends.contract import Backend
from edgefsl_runtime.enrollment.collecting import Collector, Material
from edgefsl_runtime.enrollment.report import EnrollReport, find_clashes
from edgefsl_runtime.enrollment.views import View, embed_shots
from edgefsl_runtime.errors import InputError
from edgefsl_runtime.gallery.follower import Follower
from edgefsl_runtime.gallery.identity import ModelIdentity
from edgefsl_runtime.gallery.store import Gallery, Member
from edgefsl_runtime.gallery.transfer import convert_views, open_archive
from edgefsl_runtime.live.regions import Regions

Progress = Callable[[Iterable], Iterable]
"""Wraps a loop to show its progress, as `tqdm` does."""


@dataclass(frozen=True)
class Teacher:
    gallery: Gallery
    backend: Backend
    identity: ModelIdentity
    follower: Follower

    def teach(
        self, lessons: Iterable[tuple[Member, Material]], regions: Regions, *, seconds: float | None, progress: Progress
    ) -> list[EnrollReport]:
        """Enrol all of `lessons` as one change, with one fit."""
        if regions.boxes == ():
            raise InputError("There is nothing to enrol: give at least one box.")
        collectors: dict[Member, Collector] = {}

        def views() -> Iterator[tuple[Member, View]]:
            for member, material in progress(lessons):
                collector = Collector(self.backend, regions, seconds, allow_dark=member.negative)
                collector = collectors.setdefault(member, collector)
                yield from ((member, view) for view in embed_shots(collector.shots(material), self.backend))
            if not collectors:
                raise InputError("There is nothing to enrol: give at least one object.")

        return self._report(self.gallery.add(views(), self.identity), collectors)

    def merge(self, path: Path, *, progress: Progress) -> list[EnrollReport]:
        """Add the views of an archive, or of another gallery, as one change."""
        with open_archive(path) as archive, closing(convert_views(archive, self.identity, self.backend)) as views:
            return self._report(self.gallery.add(progress(views), self.identity, verb="import"), {})

    def _report(self, added: Mapping[Member, int], collectors: Mapping[Member, Collector]) -> list[EnrollReport]:
        fit = self.follower.refresh()
        indices = {name: index for index, name in enumerate(fit.head.names)}
        reports = []
        for member, views in added.items():
            shots, collector = len(self.gallery.digests(member)), collectors.get(member)
            competes = not member.negative and member.name in indices
            reports.append(
                EnrollReport(
                    name=member.name or None,
                    views=views,
                    shots=shots,
                    frames=collector.frames if collector else views,
                    is_new=shots == views,
                    skipped=tuple(collector.skipped) if collector else (),
                    negative=member.negative,
                    **(find_clashes(fit, indices[member.name]) if competes else {}),
                )
            )
        return reports

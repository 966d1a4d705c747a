"""Putting new views into a gallery, and reporting what that did."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass

from edgefsl_runtime.classifier.view import View
from edgefsl_runtime.common.parallel import Progress
from edgefsl_runtime.detection.regions import Regions
from edgefsl_runtime.embedding.embedder import Embedder
from edgefsl_runtime.embedding.views import embed_shots
from edgefsl_runtime.enrollment.collecting import Collector, EnrollInput
from edgefsl_runtime.enrollment.head_cache import HeadCache
from edgefsl_runtime.enrollment.report import EnrollReport, find_clashes, silenced
from edgefsl_runtime.errors import InputError
from edgefsl_runtime.gallery.identity import ModelIdentity
from edgefsl_runtime.gallery.store import EMPTY_SCENE, Gallery, Member
from edgefsl_runtime.gallery.transfer import convert_views, open_archive


@dataclass(frozen=True)
class Enroller:
    gallery: Gallery
    embedder: Embedder
    identity: ModelIdentity
    head_cache: HeadCache

    def teach(
        self,
        lessons: Iterable[tuple[Member, EnrollInput]],
        regions: Regions,
        *,
        seconds: float | None,
        progress: Progress,
    ) -> list[EnrollReport]:
        """Enrol all of `lessons` as one change, with one fit."""
        if regions.boxes == ():
            raise InputError("There is nothing to enrol: give at least one box.")
        collectors: dict[Member, Collector] = {}

        def views() -> Iterator[tuple[Member, View]]:
            for member, material in progress(lessons):
                collector = Collector(self.embedder, regions, seconds, allow_dark=member.negative)
                collector = collectors.setdefault(member, collector)
                yield from ((member, view) for view in embed_shots(collector.shots(material), self.embedder))
            if not collectors:
                raise InputError("There is nothing to enrol: give at least one object.")

        return self._report(self.gallery.add(views(), self.identity), collectors)

    def merge(self, path: str | os.PathLike[str], *, progress: Progress) -> list[EnrollReport]:
        """Add the views of an archive, or of another gallery, as one change."""
        with open_archive(path) as archive, closing(convert_views(archive, self.identity, self.embedder)) as views:
            return self._report(self.gallery.add(progress(views), self.identity, verb="import"), {})

    def _report(self, added: Mapping[Member, int], collectors: Mapping[Member, Collector]) -> list[EnrollReport]:
        fit = self.head_cache.refresh()
        indices = {Member(name): index for index, name in enumerate(fit.head.names)}
        competing = [member for member in added if member in indices]
        clashes = dict(zip(competing, find_clashes(fit, [indices[member] for member in competing]), strict=True))
        if negatives := [member for member in added if member.negative]:
            names = silenced(fit.head, fit.evidence.probes)
            for member in negatives:
                clashes[member] = {"at_risk": tuple(name for name in names if member.name in (name, EMPTY_SCENE))}
        with self.gallery.database.reading():
            shots = {member: len(self.gallery.digests(member)) for member in added}
        return [
            EnrollReport(
                name=member.name or None,
                views=views,
                shots=shots[member],
                frames=collectors[member].frames if collectors else views,
                is_new=shots[member] == views,
                skipped=tuple(collectors[member].skipped) if collectors else (),
                negative=member.negative,
                **clashes.get(member, {}),
            )
            for member, views in added.items()
        ]

"""The one object that users learn."""

import os
import threading
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial

import numpy as np

from edgefsl_runtime.backends.registry import parse_device
from edgefsl_runtime.classifier.head import Head
from edgefsl_runtime.classifier.rule import Rule
from edgefsl_runtime.common.atomic import expand_home
from edgefsl_runtime.common.parallel import Progress
from edgefsl_runtime.detection.finder import Finder, open_finder, resolve_finder
from edgefsl_runtime.detection.regions import BoxesLike, Regions, RegionsLike
from edgefsl_runtime.embedding.loading import open_embedder
from edgefsl_runtime.embedding.views import decode_side
from edgefsl_runtime.enrollment.binding import ModelLike, choose_model
from edgefsl_runtime.enrollment.checkup import GalleryCheck, SimilarView, check_gallery, similar_views
from edgefsl_runtime.enrollment.collecting import EnrollInput, ShotReader
from edgefsl_runtime.enrollment.contact_sheet import save_contact_sheet
from edgefsl_runtime.enrollment.correction import correct
from edgefsl_runtime.enrollment.enroller import Enroller
from edgefsl_runtime.enrollment.head_cache import HeadCache
from edgefsl_runtime.enrollment.report import EnrollReport
from edgefsl_runtime.enrollment.session import EnrollmentSession
from edgefsl_runtime.errors import EdgeFSLError, InputError
from edgefsl_runtime.gallery.store import Gallery
from edgefsl_runtime.gallery.transfer import export_gallery
from edgefsl_runtime.pipeline.events import LINGER, SETTLE, Event, EventDebouncer, debounce
from edgefsl_runtime.pipeline.loop import Watch, recognise, results_only
from edgefsl_runtime.pipeline.predictor import Predictor
from edgefsl_runtime.results.names import clean_name
from edgefsl_runtime.results.predictions import Prediction, Result
from edgefsl_runtime.sources.photos import ImageLike, load_image
from edgefsl_runtime.sources.source import SourceLike, parse_sources

MAX_CANDIDATES = 1000


class Recognizer:
    """Learns objects from a few pictures, and names them in photos and streams. Threads may share one.

    An image is a path, a PIL image, or a uint8 (H, W, 3) array in OpenCV's BGR order.

    Args:
        model: a preset's name or a model folder. Left out: the gallery's own model, else `default`.
        gallery: the file that keeps the objects. Left out: they are kept in memory.
        device: `auto`, `cpu`, `cuda[:N]` or `tensorrt[:N]`. A named device is used, or this raises.
        weights: `auto`, `imprint` or `attention`.
        threshold: a cosine that replaces the derived test for unknown objects.
        strictness: from 0, which names more, to 1, which says unknown more. Left out: as calibrated, or else 0.5.
        metric: False gives Qi's exact rule: the plain cosine with the renormalised mean of the views.
        augment: whether augmented copies count in that mean. Left out: only with the metric.
        turns: False tells an object from itself turned, where its orientation is its identity.
        mirrors: False tells an object from its mirror image.
        base_classes: False hides the classes that the model was trained on.
        candidates: how many of the best classes a prediction lists.
        finder: how `find=True` locates objects: `auto`, or a finder's name.
        smooth: False answers each frame of a stream by itself, and not from its whole presentation.
    """

    def __init__(
        self,
        model: ModelLike | None = None,
        gallery: str | os.PathLike[str] | None = None,
        device: str = "auto",
        *,
        weights: str = "auto",
        threshold: float | None = None,
        strictness: float | None = None,
        metric: bool = True,
        augment: bool | None = None,
        turns: bool = True,
        mirrors: bool = True,
        base_classes: bool = True,
        candidates: int = 5,
        finder: str = "auto",
        smooth: bool = True,
    ) -> None:
        parse_device(device)
        self._finder_name, self._finder_lock = resolve_finder(finder), threading.Lock()
        self._finder: Finder | None = None
        self._smooth = smooth
        if not isinstance(candidates, int) or candidates < 1:
            raise InputError(f"candidates must be a whole number of at least 1, not {candidates!r}.")
        top = min(candidates, MAX_CANDIDATES)
        with ExitStack() as resources:
            self.gallery = resources.enter_context(Gallery(gallery))
            self.model, self.identity = choose_model(model, self.gallery.model())
            self.gallery.require_model(self.identity)
            rule = Rule.choose(
                self.model,
                weights=weights,
                metric=metric,
                augment=augment,
                turns=turns,
                mirrors=mirrors,
                base_classes=base_classes,
                threshold=threshold,
                strictness=strictness,
            )
            self.embedder = resources.enter_context(open_embedder(self.model, device, top=top))
            self._head_cache = HeadCache(self.gallery, self.embedder, self.identity, rule)
            resources.callback(self._head_cache.close)
            self._predictor = Predictor(self.embedder, top=top)
            self._enroller = Enroller(self.gallery, self.embedder, self.identity, self._head_cache)
            self._resources: ExitStack | None = resources.pop_all()

    def __enter__(self) -> "Recognizer":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        resources, self._resources = self._resources, None
        if resources is not None:
            resources.close()

    @property
    def device(self) -> str:
        """The device that is really in use."""
        return self.embedder.device

    @property
    def labels(self) -> list[str]:
        """Every name that a prediction can give: enrolled objects and base classes."""
        return sorted(self._head().names)

    def refresh(self) -> None:
        """After an edit made through `gallery`: return once every later answer shows it. Streams go on meanwhile."""
        self._require_open()
        self._head_cache.refresh()

    def regions(self, roi: RegionsLike = None, *, find: bool = False) -> Regions:
        """What `roi` and `find` stand for, as one value that can be given as `roi`. The finder opens on first use."""
        resources = self._require_open()
        if isinstance(roi, Regions):
            return roi
        if not find:
            return Regions.of(roi)
        with self._finder_lock:
            if self._finder is None:
                self._finder = open_finder(self._finder_name, self.embedder)
                resources.callback(self._finder.close)
        return Regions.of(roi, self._finder)

    def enroll(
        self,
        name: str,
        images: EnrollInput,
        *,
        roi: RegionsLike = None,
        find: bool = False,
        seconds: float | None = None,
        allow_twin: bool = False,
    ) -> EnrollReport:
        """Teach an object, or add views to it. It is on disk when this returns.

        `images` is an image, a folder, a video or a camera, or a list of them. Photos are all kept. From a video or
        camera a few views are chosen, out of the first `seconds`: by default 3 of a camera and all of a file.
        A new name that is nearly another object's raises `TwinNameError`, unless `allow_twin` is given.
        """
        return self.enroll_many({clean_name(name): images}, roi=roi, find=find, seconds=seconds, allow_twin=allow_twin)[
            0
        ]

    def enroll_many(
        self,
        objects: Mapping[str, EnrollInput],
        *,
        roi: RegionsLike = None,
        find: bool = False,
        seconds: float | None = None,
        allow_twin: bool = False,
        progress: Progress = iter,
    ) -> list[EnrollReport]:
        """Teach many objects as one change, which is much faster than one by one."""
        enroller, regions = self._enroller, self.regions(roi, find=find)
        readers = [(enroller.member(name), ShotReader(enroller, regions, objects[name], seconds)) for name in objects]
        return enroller.enroll(readers, allow_twin=allow_twin, progress=progress)

    def enroll_negative(
        self,
        name: str | None,
        images: EnrollInput,
        *,
        roi: RegionsLike = None,
        find: bool = False,
        seconds: float | None = None,
    ) -> EnrollReport:
        """Teach what the object `name` is not, or with None the empty scene, which is no object at all."""
        reader = ShotReader(self._enroller, self.regions(roi, find=find), images, seconds, negative=True)
        return self._enroller.enroll([(self._enroller.member(name, negative=True), reader)])[0]

    def start_enrollment(
        self, *, roi: RegionsLike = None, find: bool = False, negative: bool = False
    ) -> EnrollmentSession:
        """A session that is fed frames as they come, and is finished with a name or cancelled."""
        return EnrollmentSession(self._enroller, self.regions(roi, find=find), negative=negative)

    def check_name(self, name: str, *, negative: bool = False, allow_twin: bool = False) -> str:
        """`name` as it would be stored. This raises what teaching it would, before anything has been filmed."""
        self._require_open()
        name = self._enroller.member(name, negative=negative).name
        if not (negative or allow_twin):
            self._enroller.refuse_twins([name])
        return name

    def correct(
        self,
        image: ImageLike,
        name: str | None,
        *,
        roi: RegionsLike = None,
        find: bool = False,
        wrong: str | None = None,
        allow_twin: bool = False,
    ) -> EnrollReport:
        """Say what a picture really shows: `name`, or with None none of the objects. It is one step of undo.

        Afterwards the picture gets that answer, or the report's `blocked` says why not. `wrong` is the name that was
        given, if that was for another copy of the picture. With `find`, a box stands for the object that fills it.
        """
        pictures = self.pictures(image, roi=roi, find=find)
        name = None if name is None else self.check_name(name, allow_twin=allow_twin)
        if wrong is not None:  # with a right name, it need not be an object any more
            wrong = clean_name(wrong) if name else self.check_name(wrong, negative=True)
        if name and name == wrong:
            raise InputError("The right name is the same as the wrong one.")
        return correct(self._enroller, pictures, name, wrong)

    def pictures(self, image: ImageLike, *, roi: RegionsLike = None, find: bool = False) -> list[np.ndarray]:
        """The uint8 BGR picture that each box of an image stands for: with `find`, the object that fills it."""
        regions = self.regions(roi, find=find)
        side = decode_side(self.model.manifest.size) if regions.is_whole else None
        return regions.pointed_at(load_image(image, min_side=side)[0])

    def forget(self, name: str, *, purge: bool = False) -> None:
        """Remove an object. `undo` brings it back, unless `purge` has erased its pictures."""
        self._require_open()
        self.gallery.forget(clean_name(name), purge=purge)
        self._head_cache.expire()

    def rename(self, old: str, new: str, *, merge: bool = False) -> None:
        self._require_open()
        self.gallery.rename(old, new, merge=merge)
        self._head_cache.expire()

    def undo(self) -> str | None:
        """Take the gallery's last change back, and describe it."""
        self._require_open()
        undone = self.gallery.undo()
        self._head_cache.expire()
        return undone

    def redo(self) -> str:
        """Bring back what `undo` took last, and describe it."""
        self._require_open()
        redone = self.gallery.redo()
        self._head_cache.expire()
        return redone

    def export_gallery(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> int:
        """Write the objects to one file, and return how many there are."""
        self._require_open()
        return export_gallery(self.gallery, path, overwrite=overwrite)

    def import_gallery(
        self, path: str | os.PathLike[str], *, allow_twin: bool = False, progress: Progress = iter
    ) -> list[EnrollReport]:
        """Merge in the objects of an exported file, whichever model it was made with."""
        self._require_open()
        return self._enroller.merge(path, allow_twin=allow_twin, progress=progress)

    def check(self, *, sheet: str | os.PathLike[str] | None = None) -> GalleryCheck:
        """Estimate each object's accuracy from its own views, and say what to mend. `sheet` saves a picture of them."""
        self._require_open()
        check = check_gallery(self.gallery, self._head_cache.refresh(), self._head_cache.rule)
        if sheet is not None:
            save_contact_sheet(self.gallery, check, expand_home(sheet))
        return check

    def similar_views(
        self, image: ImageLike, label: str, *, roi: BoxesLike | None = None, count: int = 3
    ) -> list[SimilarView]:
        """The stored views of `label` that the image, or one box of it, most resembles."""
        label = self.check_name(label, negative=True)
        embedding = self.embedder.embed(self._predictor.prepare(image, Regions.one(roi)).images)[0]
        return similar_views(self.gallery, self._head_cache.current(), embedding, label, count)

    def predict(self, image: ImageLike, *, roi: BoxesLike | None = None) -> Prediction:
        """Name what the image shows, or what one x1, y1, x2, y2 box of it does."""
        return self.predict_regions(image, roi=Regions.one(roi))[0]

    def predict_regions(self, image: ImageLike, *, roi: RegionsLike = None, find: bool = False) -> list[Prediction]:
        """A prediction for each of (N, 4) x1, y1, x2, y2 boxes, such as a detector gives."""
        return self._predictor.predict([self._predictor.prepare(image, self.regions(roi, find=find))], self._head())[0]

    def predict_batch(self, images: Iterable[ImageLike]) -> list[Prediction]:
        head = self._head()
        return [
            regions[0] for batch in self._predictor.batches(images) for regions in self._predictor.predict(batch, head)
        ]

    def embed(self, images: Iterable[ImageLike]) -> np.ndarray:
        """float32 (N, D) unit rows, in the backbone's own space."""
        self._require_open()
        batches = [
            self.embedder.embed([crops.images[0] for crops in batch]) for batch in self._predictor.batches(images)
        ]
        return np.concatenate([np.zeros((0, self.model.manifest.dimension), np.float32), *batches])

    def stream(
        self, *sources: SourceLike, roi: RegionsLike = None, find: bool = False, reuse: bool = True
    ) -> Iterator[Result]:
        """Results for one or many sources: every frame of a file, and the newest of a live source, which reconnects.

        With `reuse`, a frame in which nothing has changed takes the last answer without running the network.
        """
        return results_only(self.watch(*sources, roi=roi, find=find, reuse=reuse))

    def events(
        self,
        *sources: SourceLike,
        roi: RegionsLike = None,
        find: bool = False,
        reuse: bool = True,
        settle: float = SETTLE,
        linger: float = LINGER,
    ) -> Generator[Event, None, None]:
        """One `appeared` and one `left` for each presentation of an object, and cameras' `offline` and `online`.

        A name has to prevail for `settle` seconds to appear, and to be gone for `linger` seconds to leave.
        """
        parsed = parse_sources(sources)
        debouncer = EventDebouncer(parsed, settle=settle, linger=linger)
        return debounce(self.watch(*parsed, roi=roi, find=find, reuse=reuse), debouncer)

    def watch(
        self,
        *sources: SourceLike,
        roi: RegionsLike = None,
        find: bool = False,
        reuse: bool = True,
        reduced: bool = False,
    ) -> Watch:
        """`stream`, with notices of sources that go offline, and None ten times a second while nothing arrives."""
        self._head()
        parsed, regions = parse_sources(sources), self.regions(roi, find=find)
        head = partial(self._head, wait=False)
        return recognise(parsed, regions, self._predictor, head, reuse=reuse, smooth=self._smooth, reduced=reduced)

    def _head(self, *, wait: bool = True) -> Head:
        self._require_open()
        return self._head_cache.current(wait=wait).head

    def _require_open(self) -> ExitStack:
        if self._resources is None:
            raise EdgeFSLError("This Recognizer has been closed.")
        return self._resources

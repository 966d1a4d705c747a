"""A recogniser's methods that tell how well it does."""

import os
from functools import partial

from edgefsl_runtime.common.parallel import Progress
from edgefsl_runtime.detection.regions import BoxesLike, Regions, RegionsLike
from edgefsl_runtime.errors import InputError
from edgefsl_runtime.gallery.calibration import Calibration, describe_basis, remove_calibration, save_calibration
from edgefsl_runtime.recognizer.recognising import Recognising
from edgefsl_runtime.sources.photos import ImageLike
from edgefsl_runtime.verification.calibrating import check_bound, find_calibration
from edgefsl_runtime.verification.checkup import GalleryCheck, SimilarView, check_gallery, similar_views
from edgefsl_runtime.verification.contact_sheet import save_contact_sheet
from edgefsl_runtime.verification.labelled import Answered, Examiner, LabelledPhotos
from edgefsl_runtime.verification.plot import draw_plot
from edgefsl_runtime.verification.report import GalleryTest, summarise_test
from edgefsl_runtime.verification.saving import picture_path, save_picture


class Verifying(Recognising):
    @property
    def calibration(self) -> Calibration | None:
        """The gallery's calibration, which says whether it is stale or overridden."""
        return self.read_calibration()

    def read_calibration(self, *, wait: bool = True) -> Calibration | None:
        """`calibration`. Without `wait`, just after a change it may be that of the head which still serves."""
        self._head(wait=wait)
        return self._head_cache.calibration

    def test(
        self,
        photos: LabelledPhotos,
        *,
        roi: RegionsLike = None,
        find: bool = False,
        plot: str | os.PathLike[str] | None = None,
        progress: Progress = iter,
    ) -> GalleryTest:
        """Try the gallery on labelled photos. `plot` saves a picture of right against wrong names.

        `photos` is a folder with a subfolder for each name, or a mapping from names to images. A name that the gallery
        lacks stands for untaught things. With `find`, the folder may be labelled with boxes, as for COCO or YOLO.
        """
        target = None if plot is None else picture_path(plot)
        report = summarise_test(self._examine(photos, roi, find, progress), set(self.labels), self.calibration)
        if target:
            save_picture(draw_plot(report), target)
        return report

    def calibrate(
        self,
        photos: LabelledPhotos,
        *,
        max_wrong: float,
        roi: RegionsLike = None,
        find: bool = False,
        progress: Progress = iter,
    ) -> Calibration:
        """Set the gallery so that at most `max_wrong` percent of the names given to photos like these are wrong.

        `photos` is as for `test`. The bound holds for nine samples in ten. If these cannot show it, this raises
        `InputError`, which says what would, and changes nothing.
        """
        self._require_open()
        max_wrong, rule = check_bound(max_wrong), self._head_cache.rule
        if rule.strictness is not None or rule.threshold is not None:
            raise InputError("A strictness or a threshold overrides any calibration. Calibrate without them.")
        basis = describe_basis(self.gallery, self.model, rule)
        calibration = find_calibration(self._examine(photos, roi, find, progress), max_wrong)
        if basis != describe_basis(self.gallery, self.model, rule):
            raise InputError("The gallery has changed in the meantime. Calibrate again.")
        save_calibration(self.gallery, calibration, basis)
        self.refresh()
        return calibration

    def remove_calibration(self) -> bool:
        """Go back to the default operating point. False if the gallery had no calibration."""
        self._require_open()
        removed = remove_calibration(self.gallery)
        self.refresh()
        return removed

    def check(self, *, sheet: str | os.PathLike[str] | None = None) -> GalleryCheck:
        """Estimate each object's labels from its own views, and say what to mend. `sheet` saves a picture of them."""
        self._require_open()
        check = check_gallery(self.gallery, self._head_cache.refresh(), self._head_cache.rule)
        if sheet is not None:
            save_contact_sheet(self.gallery, check, picture_path(sheet))
        return check

    def similar_views(
        self, image: ImageLike, label: str, *, roi: BoxesLike | None = None, count: int = 3
    ) -> list[SimilarView]:
        """The stored views of `label` that the image, or one box of it, most resembles."""
        self._require_open()
        label = self._enroller.member(label, negative=True).name
        embedding = self.embedder.embed(self._predictor.prepare(image, Regions.one(roi)).images)[0]
        return similar_views(self.gallery, self._head_cache.current(), embedding, label, count)

    def _examine(self, photos: LabelledPhotos, roi: RegionsLike, find: bool, progress: Progress) -> Answered:
        regions = self.regions(roi, find=find)
        predict = partial(self.predict_regions, roi=regions)
        return Examiner(predict, regions, set(self.labels), self.gallery, self.embedder).ask(photos, progress)

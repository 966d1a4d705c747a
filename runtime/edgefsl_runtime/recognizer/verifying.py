"""A recogniser's methods that tell how well it does."""

import os

from edgefsl_runtime.common.atomic import expand_home
from edgefsl_runtime.detection.regions import BoxesLike, Regions
from edgefsl_runtime.recognizer.base import RecognizerBase
from edgefsl_runtime.sources.photos import ImageLike
from edgefsl_runtime.verification.checkup import GalleryCheck, SimilarView, check_gallery, similar_views
from edgefsl_runtime.verification.contact_sheet import save_contact_sheet


class Verifying(RecognizerBase):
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
        self._require_open()
        label = self._enroller.member(label, negative=True).name
        embedding = self.embedder.embed(self._predictor.prepare(image, Regions.one(roi)).images)[0]
        return similar_views(self.gallery, self._head_cache.current(), embedding, label, count)

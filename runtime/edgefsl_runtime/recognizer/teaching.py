"""A recogniser's methods that teach objects and mend answers."""

import os
from collections.abc import Mapping

import numpy as np

from edgefsl_runtime.common.atomic import expand_home
from edgefsl_runtime.common.parallel import Progress
from edgefsl_runtime.detection.regions import RegionsLike
from edgefsl_runtime.embedding.views import decode_side
from edgefsl_runtime.enrollment.collecting import EnrollInput, ShotReader, folder_objects
from edgefsl_runtime.enrollment.correction import correct
from edgefsl_runtime.enrollment.report import EnrollReport
from edgefsl_runtime.enrollment.session import EnrollmentSession
from edgefsl_runtime.errors import InputError
from edgefsl_runtime.recognizer.recognising import Recognising
from edgefsl_runtime.results.names import clean_name
from edgefsl_runtime.sources.photos import ImageLike, load_image


class Teaching(Recognising):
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
        objects = {clean_name(name): images}
        return self.enroll_many(objects, roi=roi, find=find, seconds=seconds, allow_twin=allow_twin)[0]

    def enroll_many(
        self,
        objects: Mapping[str, EnrollInput] | str | os.PathLike[str],
        *,
        roi: RegionsLike = None,
        find: bool = False,
        seconds: float | None = None,
        allow_twin: bool = False,
        progress: Progress = iter,
    ) -> list[EnrollReport]:
        """Teach many objects as one change, which is much faster than one by one.

        A path is a folder with a subfolder for each object, or one that is labelled in COCO's or YOLO's format.
        """
        if isinstance(objects, str | os.PathLike):
            objects = folder_objects(expand_home(objects))
        if not isinstance(objects, Mapping):
            raise InputError(f"Give a dict of names and their images, or one folder, not {type(objects).__name__}.")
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

        If the picture was named `name`, or got no name and had it among its best three candidates, this is a
        confirmation. Each object keeps a bounded number of those, the ones that teach most.
        """
        pictures = self.pictures(image, roi=roi, find=find)
        name = None if name is None else self.check_name(name, allow_twin=allow_twin)
        if wrong is not None:  # with a right name, it need not be an object any more
            wrong = clean_name(wrong) if name else self.check_name(wrong, negative=True)
        if name and name == wrong:
            raise InputError("The right name is the same as the wrong one. To confirm it, give only the right one.")
        return correct(self._enroller, pictures, name, wrong, self.predict_batch)

    def pictures(self, image: ImageLike, *, roi: RegionsLike = None, find: bool = False) -> list[np.ndarray]:
        """The uint8 BGR picture that each box of an image stands for: with `find`, the object that fills it."""
        if (regions := self.regions(roi, find=find)).boxes == ():
            raise InputError("Give at least one box, or leave `roi` out for the whole picture.")
        side = decode_side(self.model.manifest.size) if regions.is_whole else None
        return regions.pointed_at(load_image(image, min_side=side)[0])

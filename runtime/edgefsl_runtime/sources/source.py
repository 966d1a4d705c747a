"""What a SOURCE string means."""

import enum
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np
from PIL import Image

from edgefsl_runtime.errors import InputError, SourceError
from edgefsl_runtime.sources.folders import Contents, left_out, list_photos
from edgefsl_runtime.sources.photos import ImageLike, is_photo

_STREAM_SCHEMES = ("rtsp", "rtsps", "http", "https")
# A password may itself hold "@", "#" or "/". To connect, it runs to the first "@" that a host follows.
_LOGIN = re.compile(
    r"^(?P<scheme>\w+://)(?P<user>[^:/\s]*):(?!\d+/)(?P<password>.*?)@(?=(?:[\w.-]+|\[[^]]+\])(?::\d+)?(?:[/?]|$))"
)
# To hide it, anything that might be one goes, in a mistyped URL too.
_MAYBE_PASSWORD = re.compile(r"(?<=[^:/\s]):(?![/\\])(?:(?! ! ).)*@")
_SECRET_SETTING = re.compile(r"(?i)((?:pas+(?:word|wd)?|pwd?|token|secret|key|auth)=)(\"[^\"]*\"|[^&\s]+)")


class Kind(enum.Enum):
    PHOTO = "photo"
    FOLDER = "folder"
    VIDEO = "video"
    STREAM = "stream"
    CAMERA = "camera"
    PIPELINE = "pipeline"
    MEMORY = "memory"


@dataclass(frozen=True, repr=False)
class Source:
    """A parsed source. Only `name` may be shown: `location` can hold a password."""

    kind: Kind
    location: str
    name: str
    images: Iterable[ImageLike] = ()
    """The consecutive frames of a source in memory."""
    photos: tuple[str, ...] = ()
    """For a folder, the photos to read in place of all that it holds."""
    live: bool = False
    """Whether `images` arrive as a camera's do: only the newest counts, and after a failure they are iterated again."""

    def __repr__(self) -> str:
        return f"Source({self.name!r})"

    @property
    def is_live(self) -> bool:
        return self.live or self.kind in (Kind.STREAM, Kind.CAMERA, Kind.PIPELINE)

    @property
    def is_timed(self) -> bool:
        """Whether its frames have true times. Arrays have only the time at which they happened to be read."""
        return self.kind is not Kind.MEMORY or self.is_live

    @property
    def is_still(self) -> bool:
        """Whether its pictures are unrelated photos, not consecutive frames."""
        return self.kind in (Kind.PHOTO, Kind.FOLDER)


SourceLike = str | int | os.PathLike[str] | Iterable[ImageLike] | Source


def parse_sources(sources: Sequence[SourceLike | Sequence[SourceLike]]) -> list[Source]:
    """Parse many sources, given one by one or in a list. Repeated names are numbered, so that each is unique."""
    flat: list = []
    for source in sources:
        is_list = isinstance(source, list | tuple) and not (source and isinstance(source[0], np.ndarray | Image.Image))
        flat += source if is_list else [source]  # type: ignore[arg-type]
    if not flat:
        raise InputError("Give at least one source.")
    parsed = []
    seen: Counter[str] = Counter()
    for source in map(parse_source, flat):
        seen[source.name] += 1
        parsed.append(source if seen[source.name] == 1 else replace(source, name=f"{source.name} #{seen[source.name]}"))
    return parsed


def parse_source(source: SourceLike) -> Source:
    """Tell a photo, folder, video, camera, stream and GStreamer pipeline apart, without opening a device."""
    if isinstance(source, Source):
        return source
    if not isinstance(source, str | int | os.PathLike):
        if isinstance(source, Iterable) and not isinstance(source, bytes) and getattr(source, "ndim", 4) == 4:
            return Source(Kind.MEMORY, "", "frames", source)
        raise InputError(f"A source is a path, a camera index, a URL or a run of frames, not {type(source).__name__}.")
    text = str(source) if isinstance(source, int) else os.fspath(source)
    scheme = text.partition("://")[0].lower() if "://" in text else ""
    if not text:
        raise InputError("A source cannot be empty.")
    if isinstance(source, int) or text.startswith(("/dev/video", "/dev/v4l/")):
        return Source(Kind.CAMERA, text, text)
    if os.path.isdir(text):  # noqa: PTH112  (Path raises on a pipeline too long to be a file name)
        return Source(Kind.FOLDER, text, text)
    if os.path.isfile(text):  # noqa: PTH113
        return Source(Kind.PHOTO if is_photo(Path(text)) else Kind.VIDEO, text, text)
    if isinstance(source, str) and re.fullmatch(r"[0-9]{1,3}", text):
        return Source(Kind.CAMERA, text, text)
    if scheme == "csi" and text[6:].isdecimal():
        return Source(Kind.PIPELINE, _csi_pipeline(int(text[6:])), text)
    if scheme in _STREAM_SCHEMES:
        return Source(Kind.STREAM, _LOGIN.sub(_escape_login, scheme + text[len(scheme) :]), hide_secrets(text))
    if " ! " in text:
        return Source(Kind.PIPELINE, _ending_in_bgr(text), hide_secrets(text))
    if scheme:
        raise SourceError(f"Cannot open {hide_secrets(text)}: use rtsp://, http://, https:// or csi://0.")
    raise SourceError(f"Cannot open {hide_secrets(text)}: there is no such file or folder.")


def gather_photos(paths: Sequence[str]) -> tuple[Source, list[str]]:
    """Photos and folders of photos as one source, in the order given, and what is wrong with each other path."""
    photos: list[str] = []
    problems = []
    for path in paths:
        try:
            photos += photos_at(parse_source(path))
        except (SourceError, InputError) as error:
            problems.append(str(error))
    if not photos:
        raise SourceError("\n".join(problems[:5]))
    return Source(Kind.FOLDER, "", "photos", photos=tuple(photos)), problems


def photos_at(source: Source) -> list[str]:
    """The path of a photo, or of each photo in a folder."""
    if not source.is_still:
        raise SourceError(f"{source.name} is not a photo. For a video or a camera, use `edgefsl run`.")
    if source.kind is Kind.PHOTO:
        return [source.location]
    if not (found := source.photos or list_photos(Path(source.location))):
        raise SourceError(f"{source.name} holds no photos.")
    return list(map(str, found))


def split_folder(source: Source, skip: Callable[[str], object]) -> list[Source]:
    """A folder's photos as one source, and each of its videos as another. `skip` is told what else it holds."""
    if source.kind is not Kind.FOLDER or source.photos:
        return [source]
    found = Contents.of(Path(source.location))
    if found.others:
        skip(left_out(found.others))
    photos = [replace(source, photos=tuple(map(str, found.photos)))] if found.photos else []
    return [*photos, *map(parse_source, found.videos)]


def hide_secrets(text: str) -> str:
    """`text` with the passwords of its URLs and settings replaced by stars."""
    return _SECRET_SETTING.sub(r"\1***", _MAYBE_PASSWORD.sub(":***@", text))


def _escape_login(login: re.Match[str]) -> str:
    def escape(part: str) -> str:
        already_escaped = re.fullmatch(r"(?:[\w.~!$&'()*+,;=:-]|%[0-9A-Fa-f]{2})*", part)
        return quote(unquote(part) if already_escaped else part, safe="")

    return f"{login['scheme']}{escape(login['user'])}:{escape(login['password'])}@"


def _csi_pipeline(sensor: int) -> str:
    if Path("/etc/nv_tegra_release").exists():
        camera = f"nvarguscamerasrc sensor-id={sensor} ! video/x-raw(memory:NVMM),width=1280,height=720 ! nvvidconv"
        camera += " ! video/x-raw,format=BGRx"
    elif sensor == 0:
        camera = "libcamerasrc ! video/x-raw,width=1280,height=720,format=NV12"
    else:
        raise SourceError(
            f"csi://{sensor} needs a Jetson. Elsewhere give a pipeline: 'libcamerasrc camera-name=NAME ! videoconvert'."
        )
    return _ending_in_bgr(camera)


def _ending_in_bgr(pipeline: str) -> str:
    """A user's own appsink gets BGR too. OpenCV would hand over the planes of NV12, say, as one grey picture."""
    whole = pipeline if "appsink" in pipeline else f"{pipeline} ! appsink drop=true max-buffers=1"
    return re.sub(r"!\s*appsink\b", "! videoconvert ! video/x-raw,format=BGR ! appsink", whole)

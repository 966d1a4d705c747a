"""Teaching a running server from another process or machine."""

import json
import logging
import re
import ssl
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

import httpx2
from pydantic import TypeAdapter

from edgefsl_runtime.enrollment.collecting import LIVE_SECONDS, first_seconds
from edgefsl_runtime.enrollment.report import EnrollReport
from edgefsl_runtime.errors import EdgeFSLError, InputError, SourceError, TwinNameError
from edgefsl_runtime.results.boxes import Box
from edgefsl_runtime.server.http.admission import MOST_PIXELS
from edgefsl_runtime.server.http.auth import TOKEN, restore_pluses
from edgefsl_runtime.server.http.bodies import MAX_UPLOAD
from edgefsl_runtime.server.jpegs import encode
from edgefsl_runtime.sources.photos import read_header
from edgefsl_runtime.sources.reader import frames_only, read
from edgefsl_runtime.sources.source import Source, photos_at, split_folder

log = logging.getLogger(__name__)

_BYTES_AT_ONCE = MAX_UPLOAD * 3 // 4
_FILES_AT_ONCE = 500
_MOST_FRAMES = 40

_File = tuple[str, bytes]


class HttpClient:
    """A server at `url`, which may be the link that `edgefsl serve` prints, token and all."""

    def __init__(self, url: str, token: str | None = None) -> None:
        base, *extras = re.split("[?#]", url if "://" in url else f"http://{url}")
        token = token or next(
            (restore_pluses(found[0]) for each in extras if (found := parse_qs(each).get("token"))), None
        )
        if not re.fullmatch(r"https?://[\w.\-\[\]:]+(/[\w./-]*)?", base) or (token and not TOKEN.fullmatch(token)):
            raise InputError("A server's URL is like http://127.0.0.1:8000, and its token is ASCII with no blanks.")
        self._url = base.rstrip("/")
        self._http = httpx2.Client(
            headers={"Authorization": f"Bearer {token}"} if token else None,
            verify=ssl.create_default_context(),
            timeout=httpx2.Timeout(600, connect=5),
            trust_env=False,  # a proxy that is set for the internet would see the token, and not reach the server
        )

    def close(self) -> None:
        self._http.close()

    def enroll(
        self,
        name: str | None,
        sources: Sequence[Source],
        *,
        camera: int = 0,
        negative: bool = False,
        roi: Sequence[Box] | None = None,
        find: bool = False,
        seconds: float | None = None,
        allow_twin: bool = False,
    ) -> Iterator[EnrollReport]:
        """Teach from `sources`, which are read here unless the server holds them, or with none from its `camera`."""
        teaching = {"name": name, "empty": name is None, "negative": negative, "find": find or None}
        teaching |= {"allow_twin": True} if allow_twin else {}  # a server of 0.2.0 refuses the field
        cameras = {each["source"]: each["camera"] for each in self._ask("GET", "status")["cameras"]}
        held = {source.name: cameras[source.name] for source in sources if source.is_live and source.name in cameras}
        for number in held.values() if sources else [camera]:
            log.info("Watching for %g seconds. Turn the object slowly.", seconds or LIVE_SECONDS)
            body = {**teaching, "roi": roi, "seconds": seconds or LIVE_SECONDS}
            yield _report(self._ask("POST", f"cameras/{number}/enroll", json=body))
        form = {key: value for key, value in teaching.items() if value} | ({"roi": json.dumps(roi)} if roi else {})
        parts = [each for source in sources for each in split_folder(source, _skip) or [source]]
        for files in _photo_batches([part for part in parts if part.is_still]):
            yield self._upload(form, files)
        broken = 0
        for part in (each for each in parts if not each.is_still and each.name not in held):
            try:
                frames = _sample_frames(part, seconds)
            except SourceError as error:  # a folder's broken video is passed over, unless that leaves nothing
                if part in sources or (broken := broken + 1) == len(parts):
                    raise
                _skip(str(error))
            else:
                yield self._upload({**form, "frames": True}, frames)

    def _upload(self, form: dict[str, Any], files: list[_File]) -> EnrollReport:
        return _report(self._ask("POST", "enroll", data=form, files=[("images", file) for file in files]))

    def _ask(self, method: str, path: str, **content: Any) -> Any:
        try:
            response = self._http.request(method, f"{self._url}/api/{path}", **content)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise EdgeFSLError(
                    f"{self._url} has a certificate that is not trusted. Name it in SSL_CERT_FILE."
                ) from None
            raise EdgeFSLError(f"Cannot reach {self._url}: {error}. Is `edgefsl serve` running there?") from None
        if response.status_code == 401:
            raise EdgeFSLError(f"{self._url} wants its token. Give it with --token or EDGEFSL_TOKEN.")
        try:
            answer = response.json()
            if response.is_success and ("cameras" in answer or "shots" in answer):
                return answer
            refusal = (
                TwinNameError(answer["name"], answer["twin"]) if "twin" in answer else EdgeFSLError(answer["error"])
            )
        except (ValueError, LookupError, TypeError):
            raise EdgeFSLError(f"{self._url} is not an edgefsl server (it answered {response.status_code}).") from None
        raise refusal


def _report(answer: dict[str, Any]) -> EnrollReport:
    report = TypeAdapter(EnrollReport).validate_python(answer)  # fields of a later release are ignored
    for message in report.skipped:
        _skip(message)
    return report


def _skip(message: str) -> None:
    log.warning("Skipped: %s", message)


def _photo_batches(sources: Sequence[Source]) -> Iterator[list[_File]]:
    """The photos as they are on disk, in as few requests as the server's limits allow."""
    paths = [Path(path) for source in sources for path in photos_at(source)]
    batch: list[_File] = []
    size = pixels = 0
    for path in paths:
        content, header = _read(path), read_header(path)
        own = header.width * header.height if header else 0
        is_full = size + len(content) > _BYTES_AT_ONCE or pixels + own > MOST_PIXELS or len(batch) == _FILES_AT_ONCE
        if batch and is_full:
            yield batch
            batch, size, pixels = [], 0, 0
        batch.append((str(path).encode(errors="replace").decode(), content))
        size, pixels = size + len(content), pixels + own
    if batch:
        yield batch


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_UPLOAD + 1)  # enough to be refused
    except OSError:  # the server then names it among the photos that it skipped
        return b""


def _sample_frames(source: Source, seconds: float | None) -> list[_File]:
    """Evenly spaced frames of a video of any length, of which the server picks a few."""
    kept: list[bytes] = []
    step = 1
    with closing(read(source)) as items:
        for frame in first_seconds(frames_only(items, _skip), seconds):
            if frame.index % step == 0:
                kept.append(encode(frame.image, side=None, quality=92))
                if len(kept) > _MOST_FRAMES or (len(kept) > 1 and sum(map(len, kept)) > _BYTES_AT_ONCE):
                    kept, step = kept[::2], 2 * step
    return [(source.name, jpeg) for jpeg in kept]

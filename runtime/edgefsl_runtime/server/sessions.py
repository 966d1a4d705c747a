"""The enrolment sessions that watch the server's cameras, which the API calls lessons."""

import secrets
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from edgefsl_runtime.enrollment.report import EnrollReport
from edgefsl_runtime.enrollment.session import EnrollmentSession
from edgefsl_runtime.errors import InputError, SourceError
from edgefsl_runtime.server.camera import Camera
from edgefsl_runtime.server.virtual_cameras import Busy

LONGEST = 120.0
"""Seconds after which a session that nobody has finished is dropped, with nothing learnt."""
MOST_AT_ONCE = 4


@dataclass(frozen=True)
class CameraSession:
    id: str
    camera: Camera
    session: EnrollmentSession
    report: Future[EnrollReport]
    """Comes once the session has been stopped, or its time is up."""
    sender: str | None = None


class CameraSessions:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sessions: tuple[CameraSession, ...] = ()
        self._workers = ThreadPoolExecutor(MOST_AT_ONCE, thread_name_prefix="edgefsl-session")

    def close(self) -> None:
        for each in self._sessions:
            each.session.cancel()
        self._workers.shutdown()

    def start(
        self, camera: Camera, session: EnrollmentSession, name: str | None, seconds: float | None, sender: str | None
    ) -> CameraSession:
        """Offer the camera's frames to `session` for `seconds`, or until it is stopped. `name` has been checked.

        A `sender` holds one button, so its earlier session is one that it has lost, as by a reload.
        """

        def finish() -> EnrollReport:
            if not session.stopped.wait(seconds or LONGEST) and seconds is None:
                session.cancel(InputError(f"Teaching was not finished within {LONGEST:g} seconds. Nothing was learnt."))
            with session:
                return session.finish(name, allow_twin=True)

        with self._lock:
            running = [each for each in self._sessions if not each.report.done()]
            lost = [each for each in running if sender and each.sender == sender and not each.session.stopped.is_set()]
            for each in lost:
                each.session.cancel()
            if len(running) - len(lost) >= MOST_AT_ONCE:
                raise Busy(f"{MOST_AT_ONCE} lessons are under way already. Try again when one has ended.")
            new = CameraSession(secrets.token_hex(8), camera, session, self._workers.submit(finish), sender)
            # A few that are over are kept, so that whoever comes to finish one can learn why it failed.
            over = [each for each in self._sessions if each not in running]
            self._sessions = (*over[-MOST_AT_ONCE:], *running, new)
        self.update(camera)
        return new

    def get(self, identity: str) -> CameraSession | None:
        return next((each for each in self._sessions if each.id == identity), None)

    def update(self, camera: Camera) -> None:
        """Pass on the camera's newest frame, or that it has gone offline."""
        latest = camera.latest
        for each in self._sessions:
            if each.camera is camera and not each.session.stopped.is_set():
                if latest:
                    each.session.offer(latest.image)
                else:
                    each.session.cancel(SourceError(f"{camera.name} went offline, so nothing was learnt. Teach again."))

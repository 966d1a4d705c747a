"""A real RTSP server on loopback (MediaMTX), fed with a looping clip."""

import json
import shutil
import socket
import subprocess
import threading
import time
from contextlib import suppress

import av

MEDIAMTX = shutil.which("mediamtx")


class RtspServer:
    """Serves `clip` in a loop at each of `paths`. `drop` hangs up on a path's viewers, as a rebooting camera does."""

    def __init__(self, folder, clip, *, paths=("live",), password=None):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self._port = probe.getsockname()[1]
        viewer = {"user": "admin", "pass": password} if password else {"user": "any"}
        users = [
            {"user": "any", "permissions": [{"action": "publish"}]},
            {**viewer, "permissions": [{"action": "read"}]},
        ]
        settings = {"logLevel": "error", "rtspAddress": f"127.0.0.1:{self._port}", "rtspTransports": ["tcp"]}
        off = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False)
        self._settings = folder / "mediamtx.yml"
        self._settings.write_text(
            json.dumps({**settings, **off, "authInternalUsers": users, "paths": {"all_others": None}})
        )
        login = f"admin:{password}@" if password else ""
        self.urls = [f"rtsp://{login}127.0.0.1:{self._port}/{path}" for path in paths]
        self.sent = {path: {} for path in paths}  # when each of the clip's frames last went out
        self._clip, self._closed = clip, threading.Event()
        self._drops = [threading.Event() for _ in paths]
        self._publishers = [
            threading.Thread(target=self._publish, args=each) for each in zip(paths, self._drops, strict=True)
        ]

    def __enter__(self):
        self.process = subprocess.Popen(
            [MEDIAMTX, self._settings], stdout=subprocess.DEVNULL, cwd=self._settings.parent
        )
        for publisher in self._publishers:
            publisher.start()
        return self

    def __exit__(self, *exception):
        self._closed.set()
        self.process.kill()
        self.process.wait()
        for publisher in self._publishers:
            publisher.join()

    def drop(self, index=0):
        self._drops[index].set()

    def _publish(self, path, drop):
        while not self._closed.wait(0.1):
            drop.clear()
            url, options = f"rtsp://127.0.0.1:{self._port}/{path}", {"rtsp_transport": "tcp"}
            with (
                suppress(av.FFmpegError, OSError),
                av.open(url, "w", "rtsp", options) as out,
                av.open(str(self._clip)) as clip,
            ):
                source = clip.streams.video[0]
                stream, offset, end, start = out.add_stream_from_template(source), 0, 0, time.monotonic()
                while not (drop.is_set() or self._closed.is_set()):
                    clip.seek(0)
                    for index, packet in enumerate(clip.demux(source)):
                        if drop.is_set() or self._closed.is_set():
                            break
                        if packet.size:
                            packet.pts = packet.dts = packet.pts + offset
                            end = packet.pts + packet.duration
                            time.sleep(max(0, start + float(packet.pts * source.time_base) - time.monotonic()))
                            packet.stream = stream
                            self.sent[path][index] = time.monotonic()
                            out.mux(packet)
                    offset = end

"""An MJPEG camera on loopback, which a test can stall, unplug and resize."""

import base64
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np


class NetworkCamera(ThreadingHTTPServer):
    """Each frame's grey level is its number, so a test can tell how far behind a result is.

    With `files` it answers each path with what that function gives, and stalls on None.
    """

    def __init__(self, *, fps=30, login=None, recording=None, files=None, hangs_up_after=float("inf")):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.fps, self.login, self.recording, self.files = fps, login, recording, files
        self.hangs_up_after, self.connections = hangs_up_after, 0
        self.state, self.side, self.sent = "up", 64, 0
        self.closing = threading.Event()
        self.url = f"http://{f'{login}@' if login else ''}127.0.0.1:{self.server_port}/video"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *arguments):
        """Clients hang up in the middle of a frame."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        camera = self.server
        if (
            camera.login
            and self.headers["Authorization"] != f"Basic {base64.b64encode(camera.login.encode()).decode()}"
        ):
            self._start(401, {"WWW-Authenticate": 'Basic realm="camera"', "Content-Length": "0"})
        elif camera.files:
            if (content := camera.files(self.path)) is None:
                camera.closing.wait()
            self._start(200, {"Content-Length": str(len(content))})
            self.wfile.write(content)
        elif camera.recording:
            self._start(200, {"Content-Length": str(len(camera.recording))})
            self.wfile.write(camera.recording)
        elif camera.state != "down":
            self._start(200, {"Content-Type": "multipart/x-mixed-replace; boundary=frame"})
            camera.connections += 1
            last = camera.sent + camera.hangs_up_after
            while camera.state != "down" and camera.sent < last and not camera.closing.wait(1 / camera.fps):
                if camera.state == "up":
                    camera.sent += 1
                    jpeg = cv2.imencode(".jpg", np.full((camera.side, camera.side, 3), camera.sent % 256, np.uint8))[1]
                    head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                    self.wfile.write(head.encode() + jpeg.tobytes() + b"\r\n")

    def _start(self, status, headers):
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()

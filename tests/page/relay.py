"""What lies between a browser and its server, on loopback, and can fail as a network or a proxy does."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

_BAD_GATEWAY = b"HTTP/1.1 502 Bad Gateway\r\nConnection: close\r\nContent-Length: 11\r\n\r\nBad Gateway"


class Relay:
    def __init__(self, server):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/"
        self._sockets, self._flowing, self._as_proxy = [], threading.Event(), False
        self.lead_to(server)
        threading.Thread(target=self._accept, daemon=True).start()

    def lead_to(self, server):
        """Another server is the same one after a restart, as far as a browser can tell."""
        self._cut(urlsplit(server.url).port)

    def stop(self, *, as_proxy=False):
        """Connections are dropped at once, or answered with 502."""
        self._as_proxy = as_proxy
        self._cut(None)

    def freeze(self):
        """Connections stay open, and nothing passes."""
        self._flowing.clear()

    def thaw(self):
        self._flowing.set()

    def close(self):
        self._sockets.append(self._listener)
        self.stop()

    def _cut(self, port):
        self._port, sockets, self._sockets = port, self._sockets, []
        for each in sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
        self.thaw()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client):
        self._sockets.append(client)
        with client, suppress(OSError):
            request = client.recv(1 << 16)
            if self._port is None:
                client.sendall(_BAD_GATEWAY * self._as_proxy)
                client.shutdown(socket.SHUT_WR)
                while client.recv(1 << 16):  # or the answer would be lost with the rest of an upload
                    pass
                return
            with socket.create_connection(("127.0.0.1", self._port)) as server:
                self._sockets.append(server)
                threading.Thread(target=self._copy, args=[server, client], daemon=True).start()
                self._copy(client, server, request)

    def _copy(self, source, sink, first=None):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            content = first or source.recv(1 << 16)
            while content and self._flowing.wait():
                sink.sendall(content)
                content = source.recv(1 << 16)
            sink.shutdown(socket.SHUT_RDWR)

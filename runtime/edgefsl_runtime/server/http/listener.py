"""Listening: the socket, the token that an address calls for, and the links to give to people."""

import errno
import ipaddress
import logging
import os
import secrets
import socket
import ssl
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import psutil
import uvicorn

from edgefsl_runtime.common.atomic import replacing
from edgefsl_runtime.errors import EdgeFSLError, InputError
from edgefsl_runtime.server.http.app import create_app
from edgefsl_runtime.server.http.auth import TOKEN, Access, is_loopback
from edgefsl_runtime.server.http.bodies import LingeringMiddleware
from edgefsl_runtime.server.service import Service


def is_exposed(host: str, names: Sequence[str]) -> bool:
    """Whether other machines can reach the server: by its address, or through a proxy that has a name."""
    return not all(map(is_loopback, (host, *names)))


def kept_token(path: Path) -> str:
    """The token in the file, which is made on first use, so that phones stay signed in across restarts."""
    if not path.exists():
        with replacing(path, keep_existing=True) as new:
            new.touch(0o600)
            new.write_text(f"{secrets.token_urlsafe(18)}\n")
    if not TOKEN.fullmatch(token := path.read_text("utf-8-sig", errors="replace").strip()):
        raise InputError(f"{path} holds no token. Delete it, and a new one is made.")
    return token


class WebServer(AbstractContextManager["WebServer"]):
    """The port is taken at once, so that a clash shows before a model is loaded. `start` begins to answer."""

    def __init__(
        self,
        host: str = "127.0.0.1",
        port: int = 0,
        *,
        token: str | None = None,
        names: Sequence[str] = (),
        certificate: Path | None = None,
        key: Path | None = None,
    ) -> None:
        if token is not None and not TOKEN.fullmatch(token):
            raise InputError("A token is made of ASCII letters, digits and signs, with no blanks.")
        if token is None and is_exposed(host, names):
            raise InputError("A server that other machines can reach needs a token.")
        if certificate is not None:
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
            except OSError:
                raise InputError(f"Cannot use {certificate}: give a PEM certificate and its unencrypted key.") from None
        self._access, self._certificate, self._key = Access.of(host, token, names), certificate, key
        self._socket = _listen(host, port)
        self.port: int = self._socket.getsockname()[1]
        self._running: tuple[uvicorn.Server, threading.Thread] | None = None

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._running is not None:
            server, thread = self._running
            # uvicorn cuts off a viewer that has stopped reading, as it should, but logs that with a traceback.
            logger, silence = logging.getLogger("uvicorn.error"), logging.Filter("nothing")
            logger.addFilter(silence)
            server.should_exit = True
            thread.join()
            logger.removeFilter(silence)
        self._socket.close()

    def start(self, service: Service) -> None:
        config = uvicorn.Config(
            LingeringMiddleware(create_app(service, self._access)),
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,  # a URL may hold the token
            server_header=False,
            timeout_graceful_shutdown=1,
            ssl_certfile=self._certificate,
            ssl_keyfile=self._key,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([self._socket],), name="edgefsl-http", daemon=True)
        thread.start()
        self._running = (server, thread)

    def urls(self) -> list[str]:
        """Where the page is, with the address that a phone most likely reaches first."""
        bound = ipaddress.ip_address(self._socket.getsockname()[0])
        hosts = _own_addresses() if bound.is_unspecified else [f"[{bound}]" if bound.version == 6 else str(bound)]
        return [f"{'https' if self._certificate else 'http'}://{host}:{self.port}/" for host in hosts]


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
    except (OSError, ValueError, TypeError) as error:
        if (number := getattr(error, "errno", None) or 0) == errno.EADDRINUSE:
            raise EdgeFSLError(f"Port {port} is in use. Stop what holds it, or choose another with --port.") from None
        reason = os.strerror(number) if number > 0 else "there is no such address"
        raise EdgeFSLError(f"Cannot listen on {host}:{port}: {reason}. Check --host and --port.") from None
    # Connections inherit this. Without it, an answer's body waits some 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _own_addresses() -> list[str]:
    found = []
    with suppress(OSError):
        for interface, addresses in psutil.net_if_addrs().items():
            if not interface.startswith(("docker", "br-", "veth", "virbr", "l4tbr")):
                found += [each.address for each in addresses if each.family == socket.AF_INET]
    return sorted({*found, "127.0.0.1"}, key=lambda each: (is_loopback(each), not each.startswith("192.168."), each))

"""Where a broker is, and the names that a device goes by there."""

import hashlib
import re
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from edgefsl_runtime.errors import InputError

# The password runs to the last "@", so that it may itself hold "@", "#" or "/".
_URL = re.compile(
    r"(?P<scheme>mqtts?)://(?:(?P<user>[^:]*)(?::(?P<password>.*))?@)?"
    r"(?P<host>(?:[\w-]{1,63}\.?)|(?:[\w-]{1,63}\.)+[\w-]{0,63}|\[[0-9a-f:.]+\])(?::(?P<port>\d{1,5}))?"
    r"(?P<prefix>(?:/[\w.-]+)*)/?",
    re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True)
class BrokerAddress:
    host: str
    port: int
    tls: bool = False
    prefix: str = "edgefsl"
    """What every topic starts with."""
    user: str | None = None
    password: str | None = field(default=None, repr=False)

    @classmethod
    def parse(cls, url: str) -> "BrokerAddress":
        """From mqtt://user:password@host:port/prefix, of which only the host is needed."""
        parts = _URL.fullmatch(url if "://" in url else f"mqtt://{url}")
        if parts is None or not 0 < int(parts["port"] or 1) < 2**16:  # the URL is not quoted: it may hold a password
            raise InputError("A broker's URL is mqtt://[USER:PASSWORD@]HOST[:PORT][/PREFIX], or mqtts:// for TLS.")
        tls = parts["scheme"].lower() == "mqtts"
        port = int(parts["port"] or (8883 if tls else 1883))
        login = (_unescape(parts[key]) for key in ("user", "password"))
        return cls(parts["host"].strip("[]"), port, tls, parts["prefix"][1:] or cls.prefix, *login)

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def topic_word(text: str) -> str:
    """`text`, if it is safe as one level of a topic and as an id in Home Assistant."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", text):
        raise InputError(f"{text[:70]!r} cannot be part of a topic. Use up to 64 ASCII letters, digits, - and _.")
    return text


def default_device_name(port: int) -> str:
    """The same after a restart, and different for two servers, even on machines that are both called raspberrypi."""
    machine = ""
    with suppress(OSError):
        machine = Path("/etc/machine-id").read_text()
    host = re.sub(r"[^A-Za-z0-9-]", "-", socket.gethostname().partition(".")[0])[:40]
    return f"{host}-{hashlib.sha256(f'edgefsl {machine} {port}'.encode()).hexdigest()[:6]}"


def _unescape(part: str | None) -> str | None:
    is_escaped = part is not None and re.fullmatch(r"(?:[^%@#/]|%[0-9A-Fa-f]{2})*", part)
    return unquote(part) if part is not None and is_escaped else part

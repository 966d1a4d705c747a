"""`edgefsl serve`."""

import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from edgefsl.cli.options import open_recognizer, recognizer_options, region_options
from edgefsl.cli.output import note
from edgefsl.cli.run import counting_options, debouncing_options

_File = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("serve")
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@click.option("--host", default="127.0.0.1", help="The address to listen on; 0.0.0.0 lets phones in, with a token.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes any free port.")
@click.option("--token", envvar="EDGEFSL_TOKEN", help="What clients must show. [default: made, unless on loopback]")
@click.option("--allow-host", multiple=True, metavar="NAME", help="Another name that leads here. May be repeated.")
@click.option("--certificate", type=_File, help="Serve HTTPS with this PEM certificate.")
@click.option("--key", type=_File, help="The certificate's private key, unless it is in the same file.")
@click.option("--mqtt", envvar="EDGEFSL_MQTT", metavar="URL", help="mqtt[s]://[USER:PASSWORD@]HOST[:PORT][/PREFIX]")
@click.option("--name", metavar="WORD", help="This device's name in MQTT topics. [default: from the host's name]")
@click.option("--share", metavar="WORD", help="Share the gallery with the broker's other devices that give this word.")
@click.option("--discovery/--no-discovery", default=True, help="Describe the device to Home Assistant.")
@counting_options
@debouncing_options
@region_options
@recognizer_options
def command(
    sources: tuple[str, ...],
    host: str,
    port: int,
    token: str | None,
    allow_host: tuple[str, ...],
    certificate: Path | None,
    key: Path | None,
    mqtt: str | None,
    name: str | None,
    share: str | None,
    discovery: bool,
    count: bool,
    line: Any,
    reuse: bool,
    settle: float | None,
    linger: float | None,
    roi: Any,
    find: bool,
    **options: Any,
) -> None:
    """Show cameras on a web page that teaches them, and send events over HTTP and MQTT.

    A SOURCE is as for `edgefsl run`; a file plays in a loop. With none, the page uses the browser's camera.
    """
    from edgefsl_runtime.pipeline.counting import ObjectCounter
    from edgefsl_runtime.pipeline.events import LINGER, SETTLE
    from edgefsl_runtime.server.http.listener import WebServer, is_exposed, kept_token
    from edgefsl_runtime.server.mqtt.address import BrokerAddress, default_device_name, topic_word
    from edgefsl_runtime.server.mqtt.connection import MqttClient
    from edgefsl_runtime.server.mqtt.publisher import Publisher
    from edgefsl_runtime.server.mqtt.sync.exchange import Exchange
    from edgefsl_runtime.server.service import Service
    from edgefsl_runtime.sources.source import parse_sources

    if (share and not mqtt) or (key and not certificate):
        raise click.UsageError("--key needs --certificate." if key else "--share needs a broker. Add --mqtt URL.")
    parsed = parse_sources(sources) if sources else []
    address = BrokerAddress.parse(mqtt) if mqtt else None
    name, share = name and topic_word(name), share and topic_word(share)
    token_file = Path(f"{options['gallery']}.token") if not token and is_exposed(host, allow_host) else None
    token = kept_token(token_file) if token_file else token or None
    with suppress(KeyboardInterrupt), ExitStack() as running:
        web = WebServer(host, port, token=token, names=allow_host, certificate=certificate, key=key)
        running.enter_context(web)
        recognizer = open_recognizer(options)
        regions = recognizer.regions(roi, find=find or line is not None)
        counter = ObjectCounter(line) if count or line else None
        service = Service(
            recognizer,
            parsed,
            regions=regions,
            reuse=reuse,
            settle=settle or SETTLE,
            linger=linger or LINGER,
            counter=counter,
            lines_file=Path(f"{options['gallery']}.lines"),
        )
        if address:
            broker = MqttClient(address, name or default_device_name(web.port))
            Publisher(service, broker, discovery=discovery)
            exchange = Exchange(recognizer, broker, share) if share else None
            running.enter_context(broker)
            if exchange:
                service.links["sharing"] = running.enter_context(exchange).to_dict
        running.enter_context(service)
        web.start(service)
        _invite(web.urls(), token_file, token)
        while not service.ended.wait(0.5):  # Windows would not hear Ctrl-C in an endless wait
            pass
        if service.failure:
            raise service.failure
        note("Every source has ended.")


def _invite(urls: list[str], token_file: Path | None, token: str | None) -> None:
    """A token that was made here is shown to a person at a terminal, and never to what may be a log."""
    shown = token_file is not None and sys.stdout.isatty()
    links = [f"{url}#token={quote(token or '', safe='')}" if shown else url for url in urls]
    if shown:
        click.echo(_qr_code(links[0]))
    for link in links:
        click.echo(f"Serving at {link}")
    if token_file is not None:
        note(f"The token is in {token_file}. Delete that file to get a new one at the next start.")


def _qr_code(text: str) -> str:
    import cv2
    import numpy as np

    light = np.pad(cv2.QRCodeEncoder.create().encode(text) > 0, ((1, 2), (1, 1)), constant_values=True)
    rows = ("".join(" ▄▀█"[cell] for cell in row) for row in 2 * light[:-1:2] + light[1::2])
    return "\n".join(click.style(row, fg="bright_white", bg="black") for row in rows)

from __future__ import annotations

import logging
import os
import signal
import sys

import click

from darknet_py.cli.options import Model, detection_settings, running_model
from darknet_py.cli.terminal import note
from darknet_py.detection.settings import Settings
from darknet_py.errors import UsageError
from darknet_py.extras import require


@click.command("serve")
@running_model
@detection_settings(Settings.conf)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@click.option("--no-key", is_flag=True, help="Let anyone who can reach it use it.")
def command(model: Model, settings: Settings, host: str, port: int, no_key: bool) -> None:
    """Serve a detector over HTTP, also in DeepStack's protocol.

    Clients must send the key in $DARKNET_PY_API_KEY, if that is set. On any address but loopback,
    it must be set.

    \b
    Example:
      darknet-py serve --model yolov4-tiny
    """
    for library in ("starlette", "uvicorn", "python_multipart"):
        require(library)
    from darknet_py.serving.access import KEY_VARIABLE, Access, is_loopback
    from darknet_py.serving.app import make_app
    from darknet_py.serving.desk import Desk
    from darknet_py.serving.server import bind, serve

    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # the client is told
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if key and no_key:
        raise UsageError(f"${KEY_VARIABLE} is set, so leave out --no-key, or else unset it.")
    with bind(host, port) as listener:
        address, port, *_ = listener.getsockname()
        if not (key or no_key or is_loopback(address)):
            raise UsageError(
                f"On {address}, other machines could use this server. Set ${KEY_VARIABLE} to a "
                "secret, or add --no-key."
            )
        app = make_app(Desk(model.detector(), settings), Access(key, is_loopback(address)))
        shown = f"[{address}]" if ":" in address else address
        # Once it has finished, uvicorn passes the signal on. For a server it is the normal end.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        note(f"Serving on http://{shown}:{port}/{', with a key' * bool(key)}. Ctrl-C stops.")
        serve(app, listener)

"""`evalkit ui`: start, open or stop the embedded Phoenix."""

import argparse
import os
import sys
import webbrowser

from evalkit.phoenix import server


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stop", action="store_true", help="stop the embedded Phoenix; its data is kept")


def run(args: argparse.Namespace) -> int:
    if args.stop:
        was_running = server.stop_embedded()
        print("Phoenix stopped; its data is kept." if was_running else "The embedded Phoenix is not running.")
        return 0
    if not server.named() and not server.embedded_process():
        print("Starting Phoenix…", file=sys.stderr)
    phoenix = server.connect()
    print(phoenix.url, flush=True)
    if sys.stdout.isatty() and _has_desktop():
        webbrowser.open(phoenix.url)
    return 0


def _has_desktop() -> bool:
    """Without one, `webbrowser` would take over the terminal with a text browser."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))

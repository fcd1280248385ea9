"""The connection to a Ray cluster's head."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from evalkit.records import BadInputError

_ANSWER_SECONDS = 5


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """The `ray` module, connected. A connection that the calling program made is used, and left open."""
    found = re.fullmatch(r"auto|(?:[\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", address)
    if not found or int(found[1] or 0) > 65535:  # for some other words, Ray would start a cluster
        raise BadInputError(
            "--ray takes the HOST:PORT of a cluster's head, as `ray start` prints it, or auto"
        )
    try:
        import ray
    except ImportError:
        raise BadInputError("--ray needs Ray; install it with `pip install ray`") from None
    if ray.is_initialized():
        yield ray
        return
    if address != "auto" and not _answers(address):
        raise BadInputError(f"no Ray cluster answers at {address}; check --ray, or give --ray '' to run here")
    try:
        ray.init(address, log_to_driver=False, logging_level="CRITICAL")
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise BadInputError(f"cannot join the Ray cluster at {address}: {gist(error)}") from None
    try:
        yield ray
    finally:
        ray.shutdown()


def gist(error: BaseException) -> str:
    """One line of an error of Ray's: the first, or a traceback's last."""
    lines = [line for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
    return lines[-1 if "Traceback" in str(error) else 0].strip()[:300]


def _answers(address: str) -> bool:
    """Ray itself tries a wrong address for many minutes. This check does not speak its TLS."""
    import grpc

    if os.environ.get("RAY_USE_TLS", "").lower() in ("1", "true"):
        return True
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        try:
            channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=_ANSWER_SECONDS)
        except grpc.RpcError as error:
            return bool(error.code() == grpc.StatusCode.UNAUTHENTICATED)
    return True

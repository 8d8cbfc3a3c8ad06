"""What Vertex AI, SageMaker and KServe tell a container as they start it."""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from stoker.core.platforms import SAGEMAKER_MODEL_FOLDER, USUAL_PORT
from stoker.runtime.bundle import IN_AN_IMAGE
from stoker.spec.errors import SpecError, shown

_PORT_VARIABLES = ("SAGEMAKER_BIND_TO_PORT", "AIP_HTTP_PORT", "PORT")
_HEALTH_ROUTES = ("/health", "/ping", "/v2/health/ready")
MOUNTS = (SAGEMAKER_MODEL_FOLDER, "/mnt/models")  # the second is KServe's


@dataclass(frozen=True)
class Start:
    folder: Path
    host: str
    port: int
    name: str | None
    health_routes: tuple[str, ...]
    predict_route: str | None
    named_weights: str | None  # an address or a folder, which must hold them
    was_promised_a_card: bool
    ignored: tuple[str, ...]


def read_start(arguments: Sequence[str], variables: Mapping[str, str]) -> Start:
    parser = argparse.ArgumentParser(prog="IMAGE [serve]", description="Serve the image's model.", allow_abbrev=False)
    parser.add_argument("--folder", type=Path, default=IN_AN_IMAGE, help=argparse.SUPPRESS)
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on")
    parser.add_argument("--http_port", help=f"by default {', '.join(_PORT_VARIABLES)} or {USUAL_PORT}")
    parser.add_argument("--model_name", help="the model's name in routes")
    parser.add_argument("--model_dir", help="a folder of weights to use in place of the image's")
    given, rest = parser.parse_known_args(arguments)
    if rest and rest[0] != "serve" and not rest[0].startswith("-"):
        raise SpecError(
            f"This image only serves, and takes no {shown(rest[0])}. To run another program, set the entry point."
        )
    ports = [("--http_port", given.http_port), *((name, variables.get(name)) for name in _PORT_VARIABLES)]
    is_a_usual_mount = given.model_dir and given.model_dir.rstrip("/") in MOUNTS  # passed whether filled or not
    return Start(
        folder=given.folder.absolute(),
        host=given.host,
        port=next((_read_port(name, text) for name, text in ports if text), USUAL_PORT),
        name=given.model_name,
        health_routes=tuple(filter(None, [*_HEALTH_ROUTES, variables.get("AIP_HEALTH_ROUTE")])),
        predict_route=variables.get("AIP_PREDICT_ROUTE"),
        named_weights=(None if is_a_usual_mount else given.model_dir) or variables.get("AIP_STORAGE_URI") or None,
        was_promised_a_card=variables.get("AIP_ACCELERATOR_TYPE", "").startswith("NVIDIA"),
        ignored=tuple(word.partition("=")[0] for word in rest if word.startswith("-")),
    )


def _read_port(name: str, text: str) -> int:
    if not (text.isdecimal() and len(text) <= 5 and int(text) <= 65_535):
        raise SpecError(f"{name} is {shown(text)}, which is not a port. Give a number up to 65535.")
    return int(text)

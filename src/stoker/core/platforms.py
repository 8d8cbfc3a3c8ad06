"""What an image that was built for a managed platform expects to find."""

import zlib

from stoker.spec.choices import Platform
from stoker.spec.endpoint import EndpointSpec

USUAL_PORT = 8080  # both platforms' too
SAGEMAKER_MODEL_FOLDER = "/opt/ml/model"
SAGEMAKER_ARGUMENTS = ("serve",)
GRACE_SECONDS = 30  # from SIGTERM to SIGKILL, as on SageMaker


def health_route(spec: EndpointSpec) -> str | None:
    """Of the server that takes the requests. None if neither the user nor a contract names one."""
    if spec.containers:
        return spec.health or spec.containers[main_container(spec)].health
    if spec.platform is Platform.VERTEX:
        return spec.health or spec.env.get("AIP_HEALTH_ROUTE") or "/health"
    return spec.health or ("/ping" if spec.platform else "/health" if spec.engine else None)


def main_container(spec: EndpointSpec) -> str:
    """The member of a group that takes the requests."""
    listeners = (name for name, each in spec.containers.items() if each.port and spec.port in (None, each.port))
    portless = (name for name, each in spec.containers.items() if not each.port)
    return next(listeners, None) or next(portless, None) or next(iter(spec.containers), "")


def variables(spec: EndpointSpec, name: str, port: int, files: str | None) -> dict[str, str]:
    if spec.platform is Platform.SAGEMAKER:
        return {"SAGEMAKER_BIND_TO_PORT": str(port)}
    if spec.platform is not Platform.VERTEX:
        return {}
    digits = str(zlib.crc32(name.encode()))  # Vertex AI's ids are numbers
    return {
        "AIP_HTTP_PORT": str(port),
        "AIP_HEALTH_ROUTE": health_route(spec) or "",
        "AIP_PREDICT_ROUTE": "/predict",
        "AIP_STORAGE_URI": files or "",
        **dict.fromkeys(("AIP_ENDPOINT_ID", "AIP_MODEL_NAME", "AIP_DEPLOYED_MODEL_ID", "AIP_VERSION_NAME"), digits),
        "AIP_MODE": "PREDICTION",
        "AIP_MODE_VERSION": "1.0.0",
        "AIP_FRAMEWORK": "CUSTOM_CONTAINER",
        "AIP_MACHINE_TYPE": "local",
        "AIP_PROJECT_NUMBER": "0",
    }

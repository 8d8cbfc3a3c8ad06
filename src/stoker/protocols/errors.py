"""Stoker's errors, and the shapes in which other platforms' clients expect them."""

from enum import Enum, auto

import msgspec


class BadRequest(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


def bad_request(message: str) -> BadRequest:
    return BadRequest(400, "bad_request", message)


class Dialect(Enum):
    STOKER = auto()  # KServe's and Triton's clients read this shape too
    OPENAI = auto()
    MLFLOW = auto()
    SAGEMAKER = auto()
    VERTEX = auto()


class Failure(msgspec.Struct):
    """The body of one of Stoker's errors."""

    error: str
    code: str


# Each platform's name for a status. Others get the name for 400 or 500.
_OPENAI_TYPES = {
    400: "invalid_request_error", 401: "authentication_error", 403: "permission_error", 429: "rate_limit_error",
    500: "server_error",
}  # fmt: skip
_MLFLOW_CODES = {
    400: "BAD_REQUEST", 401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "RESOURCE_DOES_NOT_EXIST",
    429: "REQUEST_LIMIT_EXCEEDED", 500: "INTERNAL_ERROR", 503: "TEMPORARILY_UNAVAILABLE", 504: "DEADLINE_EXCEEDED",
}  # fmt: skip
_SAGEMAKER_TYPES = {
    400: "ValidationError", 401: "UnrecognizedClientException", 403: "AccessDeniedException",
    429: "ThrottlingException", 500: "InternalFailure", 503: "ServiceUnavailable",
}  # fmt: skip
_VERTEX_STATUSES = {
    400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED", 500: "INTERNAL", 503: "UNAVAILABLE", 504: "DEADLINE_EXCEEDED",
}  # fmt: skip
_MODELS_OWN = ("bad_input", "model_error", "out_of_memory", "cuda_error", "model_crashed", "model_hung")
_LASTING = ("model_error", "closed", "stopped")  # asking again at once changes nothing


def reword(dialect: Dialect, status: int, failure: Failure) -> tuple[int, bytes, bytes]:
    """The status, the body and more headers."""
    message, code, headers = failure.error, failure.code, b""
    body: object = failure
    if dialect is Dialect.OPENAI:
        code = "model_not_found" if code == "no_such_endpoint" else code
        body = {"error": {"message": message, "type": _named(status, _OPENAI_TYPES), "param": None, "code": code}}
        headers = b"x-should-retry: false\r\n" if code in _LASTING else b""
    elif dialect is Dialect.MLFLOW:
        body = {"error_code": _named(status, _MLFLOW_CODES), "message": message, "error": message, "code": code}
    elif dialect is Dialect.VERTEX:
        body = {"error": {"code": status, "message": message, "status": _named(status, _VERTEX_STATUSES)}}
    elif dialect is Dialect.SAGEMAKER:
        kind, body = _named(status, _SAGEMAKER_TYPES), {"Message": message}
        if code in _MODELS_OWN:
            body = {"Message": message, "OriginalStatusCode": status, "OriginalMessage": message}
            kind, status = "ModelError", 424
        headers = f"x-amzn-errortype: {kind}\r\n".encode()
    return status, msgspec.json.encode(body), headers


def _named(status: int, names: dict[int, str]) -> str:
    return names.get(status) or names[500 if status >= 500 else 400]

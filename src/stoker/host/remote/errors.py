"""How a download fails, and how another library's account of it is made safe to show."""

import re
from collections.abc import Iterable, Iterator

from stoker.spec.errors import SpecError

_LONGEST_CAUSE = 300
_SHORTEST_SECRET = 6
# By name, since each SDK brings its own HTTP client.
_NETWORK_ERRORS = {
    *("ConnectionError", "TimeoutError", "gaierror", "IncompleteRead"),
    *("ClientConnectionError", "ClientPayloadError", "HTTPClientError", "TransportError", "OfflineModeIsEnabled"),
    *("ServiceRequestError", "ServiceResponseError", "RetryError"),
}


class Unreachable(SpecError):
    """The source gave no answer, so nothing is known about what it holds now."""


def changed(what: str) -> SpecError:
    return SpecError(
        f"{what} has changed since it was pinned, and the pinned version is gone. "
        "Run `stoker apply` to use what is there now."
    )


def failure(what: str, error: BaseException) -> SpecError:
    """For an error that means the same whatever the source."""
    if "CERTIFICATE_VERIFY_FAILED" in " ".join(map(str, causes(error))):
        return SpecError(
            f"The certificate of {what} is not trusted. For an authority of your own, name its file in `env`: "
            "SSL_CERT_FILE, or AWS_CA_BUNDLE for S3, or REQUESTS_CA_BUNDLE for MLflow."
        )
    if kinds_of(error) & _NETWORK_ERRORS:
        return unreachable(what)
    return SpecError(f"{what} could not be downloaded.")


def unreachable(what: str) -> Unreachable:
    return Unreachable(f"{what} could not be reached. Check the address and the network, and try again.")


def causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def kinds_of(error: BaseException) -> set[str]:
    return {kind.__name__ for cause in causes(error) for kind in type(cause).__mro__}


def some_of(names: Iterable[str], most: int = 10) -> str:
    listed = list(names)
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more or "none"


def redact(text: str, secrets: Iterable[str]) -> str:
    """One short line without passwords, queries or secrets, nor the parts of a key file or a connection string."""
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    text = re.sub(r"\?[^\s'\"]+", "?***", text)
    parts = {part for secret in secrets for part in (secret, *re.split(r"[\s;&=\"']+|\\n", secret))}
    for part in sorted(parts, key=len, reverse=True):
        if len(part) >= _SHORTEST_SECRET:
            text = text.replace(part, "***")
    return " ".join(text.split())[:_LONGEST_CAUSE]

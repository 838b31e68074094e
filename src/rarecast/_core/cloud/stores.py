"""Connecting to a bucket with this process's credentials, and wording what goes wrong."""

import errno
import os
import re
from collections.abc import Callable
from datetime import timedelta
from functools import lru_cache
from typing import Any, TypeVar

from rarecast._core.errors import needs_extra

T = TypeVar("T")

_SETTINGS = ("AWS_", "GOOGLE_", "AZURE_")
_AWS_CREDENTIALS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_",
    "AWS_SKIP_SIGNATURE",
)
_NO_CREDENTIALS = (
    "there are no credentials. Set them in the environment of each machine, for S3 as "
    "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
)
# obstore gives many failures one class, so its text decides. The first pattern that matches
# applies. That text is never shown, since a server's answer can repeat a key or a token.
_FAILURES = {
    "^PreconditionError": (
        errno.ESTALE,
        "it has changed since it was opened. Wait until it is complete, and start again",
    ),
    "<Code>(NoSuchBucket|ContainerNotFound)<": (
        errno.ENODEV,
        "there is no such bucket. Check its name",
    ),
    "^FileNotFoundError": (errno.ENOENT, "there is no such object"),
    "/latest/(api/token|meta-data)|error: Missing (SecretAccessKey|AccessKeyId)": (
        errno.EINVAL,
        _NO_CREDENTIALS,
    ),
    "redirect without LOCATION|<Code>AuthorizationHeaderMalformed<": (
        errno.EINVAL,
        "the bucket is in another region. Name that in AWS_REGION",
    ),
    "^(PermissionDenied|Unauthenticated)Error|status code: 40[13]|<Code>(Expired|Invalid)Token<": (
        errno.EACCES,
        "the store refused the credentials. Check those in the environment of each machine, and "
        "what they permit",
    ),
    "InvalidHeaderValue": (errno.EINVAL, "a credential holds a line break or the like. Remove it"),
    "HTTP error: builder error": (
        errno.EINVAL,
        "the endpoint is not an https:// address. Correct it, or for S3 set AWS_ALLOW_HTTP=true",
    ),
    "HTTP error": (
        errno.EHOSTUNREACH,
        "the store does not answer. Check the network and the endpoint (AWS_ENDPOINT_URL for S3)",
    ),
}


def request(bucket: str, address: str, send: Callable[[Any], T]) -> T:
    """Call ``send`` with the bucket's obstore store. Any failure is an OSError, as on a disk."""
    settings = frozenset(item for item in os.environ.items() if item[0].startswith(_SETTINGS))
    if _lacks_aws_credentials(bucket, {name: value for name, value in settings if value}):
        raise OSError(errno.EINVAL, _NO_CREDENTIALS, address)
    try:
        return send(_store(bucket, settings, os.getpid()))
    except ImportError:
        failure = errno.ENOSYS, needs_extra("an address", "obstore", "cloud").rstrip(".")
    except BaseException as error:
        is_failure = isinstance(error, Exception) or type(error).__name__ == "PanicException"
        if not is_failure or isinstance(error, MemoryError):
            raise
        failure = _worded(error)
    raise OSError(*failure, address)  # outside the handler, so that it holds no other error


def _lacks_aws_credentials(bucket: str, settings: dict[str, str]) -> bool:
    """Honour AWS's switch for the metadata service, which obstore would ask all the same."""
    return (
        bucket.startswith("s3:")
        and settings.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true"
        and not any(name.startswith(_AWS_CREDENTIALS) for name in settings)
    )


@lru_cache(maxsize=16)
def _store(bucket: str, settings: object, process: int) -> Any:
    """Keep a store's connections for as long as the settings and the process are the same."""
    from obstore.store import from_url

    # By default, obstore tries an endpoint that does not answer for up to three minutes.
    return from_url(bucket, retry_config={"max_retries": 5, "retry_timeout": timedelta(seconds=10)})


def _worded(error: BaseException) -> tuple[int, str]:
    text = f"{type(error).__name__}: {error}"
    for pattern, failure in _FAILURES.items():
        if re.search(pattern, text):
            return failure
    codes = re.findall(r"(?:status code: |<Code>)(\w+)", text) or [type(error).__name__]
    cause = " ".join(dict.fromkeys(codes))
    return errno.EIO, f"the request failed ({cause}). Check the store's settings, and try again"

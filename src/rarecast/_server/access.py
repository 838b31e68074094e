"""Who may call the service: the bearer token, and the hosts that need one."""

import hashlib
import hmac
import ipaddress
from dataclasses import dataclass, field

from rarecast._core.errors import UsageError

TOKEN_VARIABLE = "RARECAST_TOKEN"


@dataclass(frozen=True)
class BearerToken:
    """A secret, kept as its digest, so that comparing takes the same time whatever its length."""

    digest: bytes = field(repr=False)

    def admits(self, authorization: str) -> bool:
        """Say whether the value of an Authorization header carries this token."""
        scheme, _, given = authorization.partition(" ")
        matches = hmac.compare_digest(_digest(given.strip(" ")), self.digest)
        return matches and scheme.lower() == "bearer"


def required_token(secret: str | None, host: str, no_auth: bool) -> BearerToken | None:
    """Return the token that requests must carry, and refuse to serve the network without one."""
    if secret is None:
        if no_auth or _is_loopback(host):
            return None
        raise UsageError(
            f"--host {host} is not a loopback address, so other machines could call the service. "
            f"Set {TOKEN_VARIABLE} to a secret that they must send as a bearer token, or pass "
            "--no-auth if something else guards it."
        )
    secret = secret.strip()  # a secret that was read from a file ends in a line break
    if not (secret and secret.isascii() and secret.isprintable()):
        raise UsageError(
            f"{TOKEN_VARIABLE} is empty, or has characters that a header cannot carry. "
            "Set it to a secret of printable ASCII, or unset it."
        )
    return BearerToken(_digest(secret))


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:  # any other name may resolve to anything
        return host.lower() == "localhost"

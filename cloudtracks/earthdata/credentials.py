"""Find the Earthdata token, and decide which hosts may see it."""

import ipaddress
import os
from urllib.parse import SplitResult, urlsplit

from cloudtracks.errors import CloudtracksError, CredentialsError

LOGIN_HOST = "urs.earthdata.nasa.gov"
NEW_TOKEN = f"generate a token at https://{LOGIN_HOST} and set EARTHDATA_TOKEN to it"

_CMR = "https://cmr.earthdata.nasa.gov/search/"
_EARTHDATA_DOMAINS = (".earthdata.nasa.gov", ".earthdatacloud.nasa.gov", ".eosdis.nasa.gov")


def find_token() -> str:
    """Find the token that downloads need.

    Returns:
        `EARTHDATA_TOKEN`, or else the token from one login with `EARTHDATA_USERNAME` and
        `EARTHDATA_PASSWORD`, or with your netrc file. It is a secret, so do not let a notebook show it.

    Raises:
        CredentialsError: There are no credentials, or the login failed.

    Example:
        ```python
        from cloudtracks.earthdata.credentials import find_token

        token = find_token()
        ```
    """
    if token := os.environ.get("EARTHDATA_TOKEN", "").strip():
        return checked(token)
    # A run against a local stand-in must not send the user's password to NASA.
    if not is_loopback(cmr_override() or "") and (issued := _log_in()):
        return issued
    raise CredentialsError(f"No Earthdata credentials were found: {NEW_TOKEN}.")


def checked(token: str) -> str:
    """Refuse what cannot be a header value, before an HTTP library quotes it in an exception."""
    if not (token.isascii() and token.isprintable()):
        raise CredentialsError(
            "The Earthdata token holds a line break or a non-ASCII character: "
            "copy it into EARTHDATA_TOKEN again, on one line."
        )
    return token


def cmr_override() -> str | None:
    """The search address that replaces NASA's, if one is set."""
    if not (url := os.environ.get("CLOUDTRACKS_CMR_URL", "").strip()):
        return None
    if not _address(url):
        raise CloudtracksError(
            "CLOUDTRACKS_CMR_URL is not a web address: set it like http://127.0.0.1:8000/search/ or unset it."
        )
    return url.rstrip("/") + "/"


def search_url() -> str:
    return f"{cmr_override() or _CMR}granules.umm_json"


def is_loopback(url: str) -> bool:
    host = address.hostname if (address := _address(url)) else None
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def may_send_token(url: str, first_url: str) -> bool:
    """Whether `url`, reached by redirects from `first_url`, may see the token."""
    address, first = _address(url), _address(first_url)
    if not address or not first:
        return False
    if is_loopback(url):
        return (address.scheme, address.hostname, address.port) == (first.scheme, first.hostname, first.port)
    secure = address.scheme == "https" and address.port in (None, 443)
    return secure and (address.hostname or "").endswith(_EARTHDATA_DOMAINS)


def _address(url: str) -> SplitResult | None:
    try:
        parts = urlsplit(url)
        return parts if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 else None
    except ValueError:
        return None


def _log_in() -> str | None:
    """One try only, because repeated bad logins lock the account."""
    import earthaccess
    from earthaccess.exceptions import LoginAttemptFailure, LoginStrategyUnavailable

    has_password = os.environ.get("EARTHDATA_USERNAME") and os.environ.get("EARTHDATA_PASSWORD")
    source = "EARTHDATA_USERNAME and EARTHDATA_PASSWORD" if has_password else "your netrc file"
    # earthaccess would take a blank token in preference to the password.
    os.environ.pop("EARTHDATA_TOKEN", None)
    try:
        auth = earthaccess.Auth().login(strategy="environment" if has_password else "netrc")
    except LoginStrategyUnavailable:
        return None
    except LoginAttemptFailure:
        raise CredentialsError(f"Earthdata refused the login in {source}: fix it, or {NEW_TOKEN}.") from None
    except (OSError, KeyError, ValueError) as error:
        raise CredentialsError(
            f"Logging in to Earthdata with {source} failed ({type(error).__name__}): "
            f"check the network, or {NEW_TOKEN}."
        ) from None
    return auth.token["access_token"] if auth.token else None

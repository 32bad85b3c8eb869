"""Decides who may use the HTTP routes: the key, and the checks that keep other sites' pages out."""

import hmac
import ipaddress
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import urlsplit

from starlette.requests import Request

from ._refusal import Refusal, forbidden
from ._settings import Settings

# No site on the internet can own a name that ends in one of these, or that has no dot.
_PRIVATE_SUFFIXES = (".local", ".lan", ".home.arpa", ".internal", ".svc")


def _host_name(authority: str) -> str:
    with suppress(ValueError):
        return (urlsplit(f"//{authority}").hostname or "").removesuffix(".")
    return authority


def _is_address(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host) is not None
    return False


class Access:
    def __init__(self, settings: Settings, is_loopback_only: bool) -> None:
        self._key = None if settings.key is None else settings.key.encode()
        self._proxies = {each.lower() for each in settings.allowed_hosts}
        self._allowed_hosts = set(map(_host_name, self._proxies))
        self._is_loopback_only = is_loopback_only

    def require_key(self, request: Request, form_key: bytes = b"") -> None:
        if self._key is None:
            return
        scheme, _, text = request.headers.get("authorization", "").partition(" ")
        header_key = text.encode("latin-1") if scheme.lower() == "bearer" else b""
        if not any(hmac.compare_digest(key.strip(), self._key) for key in (header_key, form_key)):
            raise Refusal(
                HTTPStatus.UNAUTHORIZED,
                "the key is missing or wrong: send it as 'Authorization: Bearer KEY', or in the "
                "form field api_key",
            )

    def refuse_other_sites(self, request: Request) -> None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if origin is not None:
            # With its port, since another program's pages may have the same name.
            authority = origin.partition("://")[2].lower()
            if not authority or authority not in (host.lower(), *self._proxies):
                raise forbidden(
                    f"a page from {origin!r:.200} may not use this gateway. If that is your proxy, "
                    "give its name and any port to --allow-host"
                )
        # A browser gives every POST an origin, so this is a program, whichever name it has used.
        is_program = request.method == "POST" and origin is None and not self._is_loopback_only
        if self._key is None and not is_program and not self._is_own_name(_host_name(host)):
            raise forbidden(
                f"the name {host!r:.200} could be another site's: if it is yours, give it to "
                "--allow-host"
            )

    def _is_own_name(self, name: str) -> bool:
        """A site can point its own name at this machine, and its pages then share our origin."""
        if name in ("", "localhost", *self._allowed_hosts) or _is_address(name):
            return True
        is_private = "." not in name or name.endswith(_PRIVATE_SUFFIXES)
        return is_private and not self._is_loopback_only

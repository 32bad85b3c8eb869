"""Tells a stream's address from a file's name, and hides the secrets in one."""

import itertools
import re

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
# Up to the last @, since people type passwords with @, / and # in them as they are.
_USER = re.compile(r"://(.*)@", re.DOTALL)
# Cameras put these in the path as well as in the query.
_PARAMETER = re.compile(r"(?:pas|pw|token|key|secret|auth|sig|cred)[\w-]{0,40}=([^&]*)", re.I)


def is_address(source: object) -> bool:
    return isinstance(source, str) and bool(_SCHEME.match(source))


def without_secrets(address: str) -> str:
    """With *** for the user and password, and for parameters such as `password=` and `token=`."""
    secret = [False] * len(address)
    for found in itertools.chain(_USER.finditer(address), _PARAMETER.finditer(address)):
        secret[found.start(1) : found.end(1)] = [True] * len(found[1])
    runs = itertools.groupby(zip(address, secret, strict=True), key=lambda pair: pair[1])
    return "".join("***" if hidden else "".join(c for c, _ in run) for hidden, run in runs)

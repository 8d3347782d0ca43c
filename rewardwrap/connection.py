"""HTTP requests to a model's server, with retries while it is busy or unreachable."""

import contextlib
import functools
import os
import re
import time
import urllib.parse
from typing import Any

from rewardwrap.checks import check_int, check_positive
from rewardwrap.extras import require

_BUSY = (429, 502, 503, 504)
_LONGEST_BACKOFF = 10.0
_KEPT_SOCKETS = 256


class Connection:
    """Sends requests that are safe to repeat. It follows no redirect, so frames go only to `url`.

    Args:
        url: The server's address.
        timeout: Seconds to wait for the server on each try. It also caps a Retry-After header.
        retries: Further tries after a time-out, a lost connection or a busy server.
        extra: The extra that a user without urllib3 is told to install.
        refusal: The exception for status 400. Any other failure is a ConnectionError.
        key_variable: An environment variable with a bearer token. It is read for each request, so
            that no copy or pickle of this object holds the token.
    """

    def __init__(
        self,
        url: str,
        timeout: float,
        retries: int,
        refusal: type[Exception] = ConnectionError,
        key_variable: str | None = None,
    ) -> None:
        require("urllib3", "client")
        address = urllib.parse.urlsplit(str(url))
        if address.scheme not in ("http", "https") or not address.hostname:
            raise ValueError(
                f'url must be an address such as "http://localhost:8000", got {url!r}.'
            )
        self.url, self._refusal = url.rstrip("/"), refusal
        self._timeout, self._retries = (
            check_positive("timeout", timeout),
            check_int("retries", retries, 0),
        )
        self._key_variable = key_variable

    def request(self, method: str, path: str, **content: Any) -> bytes:
        """Returns the reply's body. `content` is urllib3's `body`, `json`, `fields`, `headers`."""
        url = f"{self.url}/{path}"
        if key := read_key(self._key_variable):
            content["headers"] = {**content.get("headers", {}), "Authorization": f"Bearer {key}"}
        reply = self._first_answer(method, url, content)
        if reply.status != 200:
            kind = self._refusal if reply.status == 400 else ConnectionError
            is_denied = reply.status in (401, 403) and self._key_variable
            hint = f" The key is read from {self._key_variable}." if is_denied else ""
            raise kind(f"{url} answered {reply.status}: {self.quote(reply.data)}{hint}")
        return reply.data

    def quote(self, body: bytes) -> str:
        """Returns the start of a reply for an error message, without the key if it is echoed."""
        text, key = body.decode(errors="replace"), read_key(self._key_variable)
        return (text.replace(key, "[key]") if key else text)[:500]

    def _first_answer(self, method: str, url: str, content: dict[str, Any]) -> Any:
        urllib3, wait = require("urllib3", "client"), 0.0
        for tries in range(self._retries + 1):
            if wait:
                time.sleep(wait)
            wait = min(2.0 ** min(tries - 1, 8), _LONGEST_BACKOFF) if tries else 0.0
            try:
                reply = _pool(urllib3, os.getpid()).request(
                    method, url, timeout=self._timeout, retries=False, redirect=False, **content
                )
            except urllib3.exceptions.HTTPError as error:
                problem = str(error)
                continue
            if reply.status not in _BUSY:
                return reply
            problem = f"status {reply.status}, {self.quote(reply.data)}"
            with contextlib.suppress(urllib3.exceptions.InvalidHeader):
                asked = urllib3.Retry().get_retry_after(reply) or 0.0
                wait = max(wait, min(asked, self._timeout))
        raise ConnectionError(
            f"No answer from {url} in {self._retries + 1} tries: {problem}. Check that the server "
            "is up, or raise timeout= or retries=."
        )


def read_key(variable: str | None) -> str:
    """Returns the key in an environment variable, or "".

    A malformed key is rejected here, because the error of `http.client` would print it.
    """
    key = os.environ.get(variable, "").strip() if variable else ""
    if not re.fullmatch(r"[ -~]*", key):
        raise ValueError(f"The key in {variable} must be one line of ASCII text.")
    return key


@functools.cache
def _pool(urllib3: Any, process: int) -> Any:
    """Each process has its own pool, or a forked worker could read its parent's replies."""
    return urllib3.PoolManager(maxsize=_KEPT_SOCKETS)

"""HTTP requests to a model's server, tried again while it is busy or away."""

import functools
import os
import urllib.parse
from typing import Any

from rewardwrap.checks import positive, whole
from rewardwrap.extras import require

_BUSY = (429, 502, 503, 504)


class Connection:
    """For requests that are safe to repeat. It follows no redirect, so frames go nowhere else.

    Args:
        url: The server's address.
        timeout: Seconds to wait for the server, on each try.
        retries: Further tries after a time-out, a lost connection or a busy server.
        extra: What a user without urllib3 is told to install.
        refusal: What is raised for status 400. Any other failure is a ConnectionError.
    """

    def __init__(
        self,
        url: str,
        timeout: float,
        retries: int,
        extra: str,
        refusal: type[Exception] = ConnectionError,
    ) -> None:
        require("urllib3", extra)
        address = urllib.parse.urlsplit(str(url))
        if address.scheme not in ("http", "https") or not address.hostname:
            raise ValueError(f'url must be such as "http://localhost:8000", got {url!r}.')
        self.url, self._extra, self._refusal = url.rstrip("/"), extra, refusal
        self._timeout, self._retries = positive("timeout", timeout), whole("retries", retries, 0)

    def request(self, method: str, path: str, **content: Any) -> bytes:
        """The reply's body. `content` is urllib3's `body`, `json`, `fields` or `headers`."""
        urllib3, url = require("urllib3", self._extra), f"{self.url}/{path}"
        retry = urllib3.Retry(
            self._retries,
            allowed_methods=None,
            status_forcelist=_BUSY,
            backoff_factor=0.5,
            backoff_max=10,
            respect_retry_after_header=False,
        )
        try:
            reply = _pool(urllib3, os.getpid()).request(
                method, url, timeout=self._timeout, retries=retry, redirect=False, **content
            )
        except urllib3.exceptions.HTTPError as error:
            raise ConnectionError(
                f"No answer from {url} in {self._retries + 1} tries: {error}. Check that the "
                "server is up, or raise timeout= or retries=."
            ) from error
        if reply.status != 200:
            kind = self._refusal if reply.status == 400 else ConnectionError
            reason = reply.data[:500].decode(errors="replace")
            raise kind(f"{url} answered {reply.status}: {reason}")
        return reply.data


@functools.cache
def _pool(urllib3: Any, process: int) -> Any:
    """One for each process: a forked worker on its parent's socket would read others' replies."""
    return urllib3.PoolManager()

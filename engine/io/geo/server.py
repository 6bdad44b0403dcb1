"""Requests to a GEO server: spaced out, with timeouts, and tried a bounded number of times."""

import io
import logging
from collections.abc import Callable, Iterator
from email.utils import mktime_tz, parsedate_tz
from time import monotonic, sleep, time
from typing import Any, TypeVar

import httpx

import genesift
from genesift.engine.errors import InputError
from genesift.engine.names import quoted
from genesift.engine.progress import progress_bar

MAX_BYTES = 2 << 30
"""Of one download."""
REQUEST_GAP_SECONDS = 0.4
"""NCBI asks for under three requests a second."""
LONGEST_WAIT_SECONDS = 120
SLOWEST_BYTES_PER_SECOND = 1_000
"""Without this, a server that drips bytes would never time out."""
_TRANSIENT_STATUSES = (403, 408, 429, 500, 502, 503, 504)
"""NCBI answers 403 for a while to a client that it finds too eager."""
_log = logging.getLogger("genesift")
Taken = TypeVar("Taken")


class FetchError(Exception):
    """Another try would end the same way."""


class AbsentError(FetchError):
    """The server has no such file."""


class TransientError(FetchError):
    """Another try may succeed, after ``wait`` seconds at the least."""

    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait


class Server:
    def __init__(self, address: str, timeout: float, retries: int, progress: bool) -> None:
        self.address, self.timeout, self.retries, self.progress = _checked(address), timeout, retries, progress
        headers = {"User-Agent": f"genesift/{genesift.__version__}", "Accept-Encoding": "identity"}
        try:
            self._client = httpx.Client(headers=headers, timeout=timeout)
        except (ImportError, OSError, ValueError, httpx.InvalidURL) as error:
            raise InputError(
                f"The network settings cannot be used ({error}). Check HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE."
            ) from None
        self._next_request = 0.0

    def close(self) -> None:
        self._client.close()

    def get(self, path: str, name: str, take: Callable[[io.BufferedReader], Taken]) -> Taken:
        """Hand a file's bytes to ``take``, and start again if it or the transfer fails in a way that may pass."""
        tries = 0
        while True:
            try:
                return self._try(path, name, take)
            except TransientError as error:
                wait = max(error.wait, min(2**tries, LONGEST_WAIT_SECONDS))
                if wait > LONGEST_WAIT_SECONDS:
                    raise FetchError(f"{error}, and asks for a wait of {wait:,.0f} s") from None
                if (tries := tries + 1) > self.retries:
                    raise FetchError(f"{error}, at try {tries} of {tries}") from None
                _log.info("%s: %s. Trying again in %.0f s.", name, error, wait)
                sleep(wait)

    def _try(self, path: str, name: str, take: Callable[[io.BufferedReader], Taken]) -> Taken:
        sleep(max(0, self._next_request - monotonic()))
        self._next_request = monotonic() + REQUEST_GAP_SECONDS
        try:
            with self._client.stream("GET", self.address + path) as response:
                _check_status(response)
                with progress_bar(name, int(response.headers.get("Content-Length", 0)), self.progress) as advance:
                    return take(io.BufferedReader(_Body(self._chunks(response, advance))))
        except httpx.TimeoutException:
            raise TransientError(f"the server did not respond for {self.timeout:g} s") from None
        except httpx.TransportError as error:
            raise TransientError(f"the connection failed ({error})") from None

    def _chunks(self, response: httpx.Response, advance: Callable[[float], None]) -> Iterator[bytes]:
        """Raw, so that a .gz file stays packed even if the server calls that its encoding."""
        started, size = monotonic(), 0
        for chunk in response.iter_raw():
            size += len(chunk)
            if size > MAX_BYTES:
                raise FetchError(f"it is larger than {MAX_BYTES >> 30} GiB, which is the limit")
            if monotonic() - started > self.timeout + size / SLOWEST_BYTES_PER_SECOND:
                raise TransientError(f"the server sent under {SLOWEST_BYTES_PER_SECOND:,} bytes a second")
            advance(len(chunk))
            yield chunk


class _Body(io.RawIOBase):
    """Chunks as a file."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size


def _checked(address: str) -> str:
    try:
        url = httpx.URL(address)
        reachable = url.host.encode("idna") and 0 <= (url.port or 0) < 1 << 16
        if url.scheme in ("http", "https") and reachable and not (url.query or url.fragment):
            return f"{str(url).rstrip('/')}/"
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise InputError(
        f"{quoted(address)} is not a web address. Set --server or GENESIFT_GEO_SERVER to the http:// or https:// "
        "address of the folder that holds series/ and platforms/."
    )


def _check_status(response: httpx.Response) -> None:
    status = response.status_code
    answer = f"the server answered {status} {httpx.codes.get_reason_phrase(status)}".strip()
    if status == httpx.codes.NOT_FOUND:
        raise AbsentError(answer)
    if status in _TRANSIENT_STATUSES:
        raise TransientError(answer, _asked_wait(response.headers.get("Retry-After", "")))
    if response.has_redirect_location:
        raise FetchError(
            f"the server redirects to {quoted(response.headers['Location'])}, and redirects are not followed"
        )
    if status != httpx.codes.OK:
        raise FetchError(answer)


def _asked_wait(retry_after: str) -> float:
    """The header holds seconds or a date. Anything else asks for nothing."""
    if retry_after.isdecimal():
        return float(retry_after)
    try:
        date = parsedate_tz(retry_after)
        return mktime_tz(date) - time() if date else 0
    except (ValueError, OverflowError):
        return 0

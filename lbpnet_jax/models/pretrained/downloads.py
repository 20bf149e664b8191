"""Downloads, caches and verifies pretrained weight files."""

import contextlib
import functools
import hashlib
import http.client
import logging
import os
import time
from pathlib import Path
from typing import Any, NamedTuple

from lbpnet_jax.errors import UserError
from lbpnet_jax.models.pretrained.sources import WeightSource
from lbpnet_jax.stored_keys import WeightProvenance
from lbpnet_jax.system.caches import (
    create_temporary_directory,
    create_writable_directory,
    get_cache_directory,
    get_writable_cache_directory,
)

WEIGHTS_ENV_VAR = "LBPNET_WEIGHTS"
MAX_RETRY_COUNT = 3  # The delays before the retries are 1, 2 and 3 seconds.

_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)

_logger = logging.getLogger(__name__)
# A timeout of over 2**31 milliseconds overflows epoll in the hub's HTTP client.
_MAX_TIMEOUT_SECONDS = 86_400


class FetchedWeights(NamedTuple):
    """A weight file on the local disk.

    Attributes:
        path: The file's path.
        provenance: The file's origin.
    """

    path: Path
    provenance: WeightProvenance


def fetch_weights(source: WeightSource) -> FetchedWeights:
    """Locate a weight file, downloading it if necessary, and verify its checksum.

    The directory in LBPNET_WEIGHTS is searched first, then the cache.

    Args:
        source: The file to fetch.

    Returns:
        The local file and its provenance.

    Raises:
        UserError: If the download fails, or the file matches none of `source.checksums`.
    """
    path = _find_local_weight_file(source)
    if path is None:
        path = _fetch_hub_weights(source) if source.repository else _fetch_url_weights(source)
    if source.checksums and not _is_verified_file(path, source):
        raise UserError(f"{path} does not have the expected checksum. Download it again from {source.url}")
    provenance = compute_weight_provenance(path)
    provenance["address"] = source.url
    provenance["licence"] = source.license
    return FetchedWeights(path, provenance)


def compute_weight_provenance(path: Path) -> WeightProvenance:
    """Return the file's name and checksum."""
    return {"name": path.name, "sha256": _compute_digest(path, "sha256")}


def _find_local_weight_file(source: WeightSource) -> Path | None:
    if not os.environ.get(WEIGHTS_ENV_VAR):
        return None
    directory = Path(os.environ[WEIGHTS_ENV_VAR]).expanduser()
    path = directory / source.repository / source.name
    if path.is_file():
        return path
    # Hub repositories share one file name, so a top-level file must be identified by its checksum.
    top_level_path = directory / source.name
    return top_level_path if _is_verified_file(top_level_path, source) else None


def _fetch_url_weights(source: WeightSource) -> Path:
    # `cache_directory` may be read-only, as in a container image.
    cache_directory = get_cache_directory("weights")
    if cache_directory is not None and _is_verified_file(cache_directory / source.name, source):
        return cache_directory / source.name
    path = get_writable_cache_directory("weights") / source.name
    if not _is_verified_file(path, source):
        _download_url_file(source, path.parent)
    return path


def _download_url_file(source: WeightSource, directory: Path) -> None:
    """Download `source` into `directory`. Pooch discards a download whose checksum is wrong."""
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    fetcher = pooch.Pooch(
        directory,
        base_url="",
        registry={source.name: source.checksums[0]},
        urls={source.name: source.url},
        retry_if_failed=MAX_RETRY_COUNT,
    )
    try:
        fetcher.fetch(source.name, downloader=functools.partial(_attempt_download, source))
    except OSError as error:
        raise _create_download_error(source, error) from error
    except ValueError as error:
        raise _create_download_error(source, "checksum mismatch") from error
    _logger.info("Downloaded %s (%s) from %s", source.name, source.license, source.url)


def _attempt_download(source: WeightSource, url: str, output_file: str, fetcher: Any) -> None:
    """Make one download attempt.

    Permanent failures raise UserError, since Pooch retries `requests` errors.
    """
    import pooch
    import requests
    from urllib3.exceptions import MaxRetryError

    try:
        pooch.HTTPDownloader(progressbar=os.isatty(2))(url, output_file, fetcher)
    except requests.HTTPError as error:
        if _find_http_status(error) in _TRANSIENT_STATUSES:
            raise
        raise _create_download_error(source, error) from error
    except requests.ConnectionError as error:
        if isinstance(error.__context__, MaxRetryError):
            # MaxRetryError means that no connection was established, as when the host is offline.
            raise _create_download_error(source, error) from error
        raise


def _fetch_hub_weights(source: WeightSource) -> Path:
    import huggingface_hub

    revision = source.url.split("/")[-2]
    cached_path = huggingface_hub.try_to_load_from_cache(source.repository, source.name, revision=revision)
    if isinstance(cached_path, str) and source.checksums:
        return Path(cached_path)
    _clamp_hub_timeout()
    try:
        if not isinstance(cached_path, str):
            _check_hub_connection(source, revision)
        return _download_hub_file(source, revision)
    except Exception as error:  # huggingface_hub and its HTTP client have no common exception base class.
        raise _create_download_error(source, error) from error


def _clamp_hub_timeout() -> None:
    """Limit the hub's metadata timeout, which `hf_hub_download` prefers to its `etag_timeout` argument."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)


def _check_hub_connection(source: WeightSource, revision: str) -> None:
    """Raise immediately on a connection failure, which `hf_hub_download` would retry for 30 seconds."""
    import httpx2
    import huggingface_hub
    from huggingface_hub.errors import HfHubHTTPError

    url = huggingface_hub.hf_hub_url(source.repository, source.name, revision=revision)
    # These exceptions imply that the hub is reachable, so delegate retries to `hf_hub_download`.
    with contextlib.suppress(
        HfHubHTTPError, httpx2.ReadError, httpx2.ReadTimeout, httpx2.RemoteProtocolError
    ):
        huggingface_hub.get_hf_file_metadata(url, timeout=huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT)


def _download_hub_file(source: WeightSource, revision: str) -> Path:
    """Download, retrying a 5xx response to the GET request. `hf_hub_download` retries other failures."""
    import huggingface_hub
    from huggingface_hub.errors import HfHubHTTPError

    download_file = functools.partial(
        huggingface_hub.hf_hub_download,
        source.repository,
        source.name,
        revision=revision,
        cache_dir=_select_hub_cache(),
    )
    for delay_seconds in range(1, MAX_RETRY_COUNT + 1):
        try:
            return Path(download_file())
        except HfHubHTTPError as error:
            if not error.response.is_server_error:
                raise
        time.sleep(delay_seconds)
    return Path(download_file())


def _select_hub_cache() -> Path:
    """Return the hub's cache directory or, if it is undefined or read-only, a temporary directory."""
    from huggingface_hub import constants

    directory = Path(constants.HF_HUB_CACHE)
    if not str(directory).startswith("~") and create_writable_directory(directory, 0o777):
        return directory
    directory = create_temporary_directory("hub downloads", "HF_HOME")
    os.environ.setdefault("HF_XET_CACHE", str(directory / "xet"))
    return directory


def _find_http_status(error: BaseException | None) -> int | None:
    """Return the status of the HTTP response that caused `error`, or None if there was none."""
    while error is not None:
        response = getattr(error, "response", None)
        if response is not None:
            return response.status_code
        error = error.__cause__
    return None


def _format_error_message(error: Exception) -> str:
    status = _find_http_status(error)
    if status is None:
        return getattr(error, "strerror", None) or type(error).__name__
    return f"HTTP {status} {http.client.responses.get(status, '')}".rstrip()


def _create_download_error(source: WeightSource, cause: Exception | str) -> UserError:
    if isinstance(cause, Exception):
        cause = _format_error_message(cause)
    return UserError(
        f"Could not download {source.name} from {source.url} ({cause}). Download it manually, "
        f"save it as DIR/{Path(source.repository, source.name).as_posix()} and set {WEIGHTS_ENV_VAR}=DIR."
    )


def _is_verified_file(path: Path, source: WeightSource) -> bool:
    """Return whether `path` is a file that matches one of `source.checksums`."""
    checksums = (checksum.split(":") for checksum in source.checksums)
    return path.is_file() and any(
        _compute_digest(path, algorithm) == expected for algorithm, expected in checksums
    )


def _compute_digest(path: Path, algorithm: str) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()

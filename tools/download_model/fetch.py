"""Downloads what the cache lacks, and gives up when nothing arrives."""

import os
import signal
import sys
from pathlib import Path
from typing import Any, NoReturn

from huggingface_hub import constants, hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError, RemoteEntryNotFoundError
from tqdm import tqdm

from .cache import CONFIG, INDEX, SMALL_FILES, WEIGHTS, Need, cached_snapshot, is_gpt2, shard_names

DEFAULT_STALL_SECONDS = 60


class BadModelError(Exception):
    """The id names nothing that Headroom can load, so trying again will not help."""


class Stalled(BaseException):
    """Nothing has arrived for too long. It is no Exception, which a retry loop would swallow."""


def stall_seconds() -> int:
    """Returns how long a download may receive nothing."""
    setting = os.environ.get("HEADROOM_STALL_SECONDS", "")
    return min(max(int(setting), 1), 86_400) if setting.isdecimal() else DEFAULT_STALL_SECONDS


def raise_stalled(*_: object) -> NoReturn:
    """Handles the alarm. Raising lets huggingface_hub delete its partial file."""
    raise Stalled(f"nothing has arrived for {stall_seconds()} seconds")


class Progress(tqdm):  # type: ignore[type-arg]  # Only the stubs make tqdm generic.
    """A progress bar, shown on a terminal, that puts off the alarm while bytes arrive."""

    def __init__(self, **settings: Any) -> None:
        hidden = constants.HF_HUB_DISABLE_PROGRESS_BARS or not sys.stderr.isatty()
        settings.update(disable=hidden, leave=False)
        super().__init__(**settings)

    def update(self, n: float | None = 1) -> bool | None:
        signal.alarm(stall_seconds())
        return super().update(n)


def root_cause(error: BaseException) -> BaseException:
    """Returns the server's answer or the system's error, which the libraries wrap in their own."""
    while error.__cause__ and not isinstance(error, HfHubHTTPError):
        error = error.__cause__
    return error


def http_status(error: BaseException) -> int | None:
    """Returns the status that the server refused with, if it did."""
    cause = root_cause(error)
    return cause.response.status_code if isinstance(cause, HfHubHTTPError) else None


def fetch(model: str, name: str, revision: str) -> Path | None:
    """Downloads one file. Returns None if the model has no such file."""
    signal.alarm(stall_seconds())
    try:
        return Path(hf_hub_download(model, name, revision=revision, tqdm_class=Progress))
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        # A mirror's bare 404 does not say whether the file or the model is missing. Once the config
        # has come, it is the file.
        bare_404 = http_status(error) == 404 and name != CONFIG
        if bare_404 or isinstance(error, RemoteEntryNotFoundError):
            return None
        raise
    finally:
        signal.alarm(0)


def download(model: str, need: Need) -> Path:
    """Downloads the config, then the small files, then the weights. Returns their folder."""
    config = fetch(model, CONFIG, "main")
    if config is None:
        raise BadModelError(f"it has no {CONFIG}. If it is a LoRA adapter, name its base model")
    snapshot = config.parent
    if need == Need.CONFIG or not is_gpt2(snapshot):
        return snapshot

    # The folder is named for the config's commit, and every other file must be of that one.
    commit = snapshot.name
    for name in SMALL_FILES:
        fetch(model, name, commit)
    if need == Need.WEIGHTS and not fetch(model, WEIGHTS, commit):
        if not fetch(model, INDEX, commit):
            raise BadModelError(
                f"it has no {WEIGHTS}. Load it with transformers, write it to a folder with "
                "save_pretrained(), and pass that folder"
            )
        for name in shard_names(snapshot):
            if not fetch(model, name, commit):
                raise BadModelError(f"it lacks {name}, which its {INDEX} names")
    return snapshot


def find_or_download(model: str, need: Need) -> Path:
    """Returns the model's folder in the cache. It connects only if something is missing."""
    if snapshot := cached_snapshot(model, need):
        return snapshot
    if constants.HF_HUB_OFFLINE:
        raise BadModelError(
            "it is no folder and is not wholly cached, and HF_HUB_OFFLINE forbids a download. "
            "Unset that, or pass a folder"
        )
    print(f"run: downloading {model} into {constants.HF_HUB_CACHE}", file=sys.stderr)
    # Progress is told once a chunk, and the usual 10 MiB would make a slow line look stalled.
    constants.DOWNLOAD_CHUNK_SIZE = 16 * 1024
    signal.signal(signal.SIGALRM, raise_stalled)
    return download(model, need)

"""Files from the Hugging Face hub. A file that is already here causes no connection.

The hub's own library waits out a 429 or a 503, and takes up a dropped transfer. This says what to do when it gives up.
"""

import errno
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path

from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

from histofuse.errors import GatedWeightsError, WeightsError, first_line
from histofuse.progress import log

NO_SAFETENSORS = (
    "histofuse reads no pickled checkpoint, since one can run code. If you trust these weights, save them as one "
    "model.safetensors in a folder with their config.json, and give that folder as the encoder."
)
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS)


def cached_hub_file(repository: str, name: str) -> Path | None:
    """The local copy of one file of a repository, if there is one."""
    return Path(cached) if isinstance(cached := try_to_load_from_cache(repository, name), str) else None


def hub_file(repository: str, name: str) -> Path:
    """The local copy of one file of a repository, downloaded if need be."""
    try:
        if cached := cached_hub_file(repository, name):
            return cached
        log.info("Downloading %s of %s", name, repository)
        return Path(hf_hub_download(repository, name))
    except errors.GatedRepoError as error:
        raise GatedWeightsError(
            f"{repository} is gated. Ask for access at https://huggingface.co/{repository}, "
            "then sign in with `hf auth login` or set HF_TOKEN."
        ) from error
    except Exception as error:  # those of its HTTP client and of Xet share no base with its own
        cause, advice = _diagnosis(error, name)
        raise WeightsError(f"cannot download {name} of {repository}: {cause}.\n{advice}") from error


def download_failure(what: str, error: Exception) -> WeightsError:
    """The error for weights whose host cannot be reached."""
    return WeightsError("cannot download {}: {}.\n{}".format(what, *_unreachable(error)))


def _diagnosis(error: Exception, name: str) -> tuple[str, str]:
    """The cause and the fix. The library blames the connection for most answers, and keeps the answer as the cause."""
    causes = list(_causes(error))
    status = next((own.response.status_code for own in causes if isinstance(own, errors.HfHubHTTPError)), None)
    if isinstance(error, errors.HFValidationError):
        return "that is no hub id", "Give one such as timm/resnet18.a1_in1k, or a folder that exists."
    if isinstance(error, errors.RepositoryNotFoundError) or status == HTTPStatus.UNAUTHORIZED:
        return "the hub shows no such repository", "Check the name. A private or gated one needs a valid HF_TOKEN."
    if status == HTTPStatus.FORBIDDEN:
        return "access is refused (403)", (
            "If you use a token, allow it to read gated repositories at https://huggingface.co/settings/tokens. "
            "Otherwise ask whoever runs your proxy or mirror."
        )
    if status == HTTPStatus.NOT_FOUND:
        other = "Choose a repository in the format of timm or transformers."
        return "the repository has no such file", NO_SAFETENSORS if name.endswith(".safetensors") else other
    if status:
        return f"the hub answers {status}", "It is busy or down. Run this again later."
    if isinstance(error, OSError) and error.errno in _DISK_FAULTS:
        return str(error.strerror), "Free some space, or set HF_HOME to a folder that you can write to."
    if isinstance(error, errors.LocalEntryNotFoundError):
        return _unreachable(causes[:2][-1])
    return f"the transfer broke off ({first_line(error)})", "Run this again, on a steadier connection if you can."


def _unreachable(error: BaseException) -> tuple[str, str]:
    fix = "Check the connection, or run this on a connected machine and copy the weights from its ~/.cache."
    return first_line(error), fix


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__

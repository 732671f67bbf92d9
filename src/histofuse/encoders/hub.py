"""Files from the Hugging Face hub. A file that is already here causes no connection."""

from pathlib import Path

from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

from histofuse.errors import GatedWeightsError, WeightsError
from histofuse.progress import log


def hub_file(repository: str, name: str) -> Path:
    """The local copy of one file of a repository, downloaded if need be."""
    try:
        if isinstance(cached := try_to_load_from_cache(repository, name), str):
            return Path(cached)
        log.info("Downloading %s of %s", name, repository)
        return Path(hf_hub_download(repository, name))
    except errors.GatedRepoError as error:
        raise GatedWeightsError(
            f"{repository} is gated. Ask for access at https://huggingface.co/{repository}, "
            "then sign in with `hf auth login` or set HF_TOKEN."
        ) from error
    except (OSError, ValueError, errors.EntryNotFoundError) as error:
        raise download_failure(f"{name} of {repository}", error) from error


def download_failure(what: str, error: Exception) -> WeightsError:
    cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
    return WeightsError(
        f"cannot download {what}: {cause}\n"
        "Check the name and the connection, or run this on a connected machine and copy the weights from its ~/.cache."
    )

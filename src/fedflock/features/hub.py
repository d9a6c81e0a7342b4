"""Files from the Hugging Face hub. One that is already cached costs no connection."""

import logging
from contextlib import suppress
from pathlib import Path

from fedflock.errors import FedflockError


def fetch(repository: str, filename: str, remedy: str) -> Path:
    """`remedy` ends the error's sentence: what else the user can do without this file."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    with suppress(FileNotFoundError):
        return Path(hf_hub_download(repository, filename, local_files_only=True))
    # The hub's client logs every retry, and the error below says all that matters.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        # Fails at once with no network, where a download would retry for half a minute.
        get_hf_file_metadata(hf_hub_url(repository, filename))
        return Path(hf_hub_download(repository, filename))
    except Exception as error:  # The client, its HTTP library and the disk each have their own.
        raise FedflockError(
            f"The weights {repository} could not be downloaded: "
            f"connect to the network for one run, or {remedy}."
        ) from error

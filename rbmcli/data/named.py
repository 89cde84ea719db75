"""Data sets known by name: one in the package, and two that are downloaded once."""

import logging
import os
from pathlib import Path
from typing import NamedTuple

from ..errors import DataError

_log = logging.getLogger(__name__)

SHIPPED = "mnist-5k"


class Download(NamedTuple):
    mirrors: tuple[str, ...]
    checksums: dict[str, str]


DOWNLOADS = {
    "mnist": Download(
        (
            "https://ossci-datasets.s3.amazonaws.com/mnist/",
            "https://storage.googleapis.com/cvdf-datasets/mnist/",
        ),
        {
            "train-images-idx3-ubyte.gz": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
            "train-labels-idx1-ubyte.gz": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
            "t10k-images-idx3-ubyte.gz": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
            "t10k-labels-idx1-ubyte.gz": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
        },
    ),
    "fashion-mnist": Download(
        ("https://storage.googleapis.com/tensorflow/tf-keras-datasets/",),
        {
            "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
            "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
            "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
        },
    ),
}
NAMES = (SHIPPED, *DOWNLOADS)


def locate(name: str, split: str) -> Path:
    """The file of its images, downloaded if need be. The labels are in it, or beside it."""
    if name != SHIPPED:
        prefix = "train" if split == "train" else "t10k"
        files = (file for file in DOWNLOADS[name].checksums if file.startswith(prefix))
        images, _ = (_fetch(name, file) for file in files)
        return images
    if split != "train":
        raise DataError(f"{SHIPPED} has no {split} split. Use mnist:{split}, which is downloaded.")
    return Path(__file__).with_name(f"{SHIPPED}.npz")


def _fetch(name: str, file: str) -> Path:
    import platformdirs
    import pooch

    pooch.get_logger().setLevel(logging.ERROR)
    folder = Path(os.environ.get("RBM_DATA_DIR") or platformdirs.user_cache_dir("rbmcli"), name)
    mirrors, checksums = DOWNLOADS[name]
    failure: Exception | None = None
    if not (folder / file).exists():
        _log.info("Downloading %s into %s", file, folder)
    for mirror in mirrors:
        try:
            return Path(pooch.retrieve(mirror + file, checksums[file], file, folder))
        except (OSError, ValueError) as error:
            failure = error
    cause = "its checksum does not match" if isinstance(failure, ValueError) else str(failure)
    if type(failure).__module__.startswith("requests"):
        cause = f"the request failed ({type(failure).__name__})"
    raise DataError(
        f"Cannot download {mirrors[0]}{file}: {cause}. Put that file in {folder}, set RBM_DATA_DIR"
        f" to a directory that contains {name}/, or use {SHIPPED}, which needs no download."
    ) from failure

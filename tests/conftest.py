import signal

import pytest
from synthetic import BACKBONES, SIZE, write_images

# A shell starts background jobs with interrupts ignored, which commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HF_HOME", str(tmp_path_factory.mktemp("hub")))
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield


@pytest.fixture(scope="session")
def bars(tmp_path_factory):
    """Synthetic images: six people, three labels, eight images of each."""
    return write_images(tmp_path_factory.mktemp("data") / "bars")


@pytest.fixture(scope="session")
def untrained_backbones(_own_cache):
    """Two of timm's miniature models, exported into the cache with random weights."""
    from fedflock.features import backbones, export_backbone, pretrained

    def create(name, size, **_):
        return pretrained.create_timm_model(name, size, pretrained=False)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(export_backbone, "create_timm_model", create)
        for name in BACKBONES:
            path = backbones.backbone_path(name, SIZE)
            path.write_bytes(export_backbone.export_backbone(name, SIZE))

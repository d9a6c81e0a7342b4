"""Past a limit, the refusal comes before the work."""

import numpy as np
import pytest
from data.data_files import touch

import fedflock
from fedflock.data import read
from fedflock.features.store import ImageStore
from fedflock.progress import Progress
from fedflock.runs import holdings


@pytest.mark.parametrize(("limit", "noun"), [("MAX_LABELS", "labels"), ("MAX_SITES", "sites")])
def test_too_many_labels_or_sites(tmp_path, monkeypatch, limit, noun):
    monkeypatch.setattr(holdings, limit, 2)
    touch(tmp_path, "a/x/1.png", "b/y/1.png", "c/z/1.png")
    with pytest.raises(fedflock.FedflockError, match=f"has 3 {noun} and the limit is 2"):
        fedflock.inspect(tmp_path, layout="{site}/{label}/*", quiet=True)


def test_too_many_channels_stop_at_the_first_recording(tmp_path):
    header = ",".join(f"c{number}" for number in range(65))
    (tmp_path / "a.csv").write_text(f"time,{header}\n0{',1' * 65}\n99{',1' * 65}")
    (tmp_path / "b.csv").write_text("never read")
    (tmp_path / "labels.csv").write_text("subject,label,start_s,end_s\na,x,0,99\nb,y,0,99")
    with pytest.raises(fedflock.FedflockError, match="65 channels and the limit is 64"):
        fedflock.inspect(tmp_path, quiet=True)


def test_an_array_larger_than_the_disk(bars):
    store = ImageStore(read(bars), Progress(quiet=True))
    with pytest.raises(fedflock.FedflockError, match="XDG_CACHE_HOME"):
        store.allocate([2**60], np.uint8)

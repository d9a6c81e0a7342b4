import pytest
import torch

from fedflock.learners.gradient.blueprint import SeededDropout


def drop(values, rate, seed=0):
    dropout = SeededDropout(rate)
    dropout.generator = torch.Generator().manual_seed(seed)
    return dropout(values)


@pytest.mark.parametrize("rate", [0.1, 0.25, 0.9])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_every_channel_loses_its_share_and_the_rest_are_scaled_up(rate, layout):
    dropped = drop(torch.ones(41, 5, 15, 15).contiguous(memory_format=layout), rate)
    assert (dropped == 0).float().mean(dim=(0, 2, 3)) == pytest.approx([rate] * 5, abs=0.02)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    assert dropped.is_contiguous(memory_format=layout)


def test_the_seed_alone_decides_what_is_dropped():
    values = torch.ones(7, 33, dtype=torch.bfloat16)
    assert drop(values, 0.5).equal(drop(values, 0.5))
    assert not drop(values, 0.5).equal(drop(values, 0.5, seed=1))

import shutil
import subprocess
import sys

import pytest
from scenes import write_masks, write_objects
from synthetic import BACKBONES, SIZE, outcome, write_images

import fedflock
from fedflock.checkpoints import Checkpoints
from fedflock.errors import FedflockError
from fedflock.learners.pipeline import assembly, learner

pytestmark = pytest.mark.usefixtures("untrained_backbones")

SMALL = {
    "pipeline.backbone": BACKBONES[0],
    "pipeline.patch": SIZE,
    "pipeline.head_width": 32,
    "pipeline.head_rounds": 12,
    "pipeline.head_learning_rate": 0.005,
    "pipeline.iterations": 3,
    "network.width": 16,
    "network.learning_rate": 0.02,
    "network.rounds": 16,
    "network.batch_size": 4,
    "sites": 2,
}


def train(data, out, more=None, **options):
    return fedflock.train(
        data, out, recipe="fp-sfoa", set=SMALL | (more or {}), quiet=True, **options
    )


def trained_on_scenes(folder, write):
    for seed, (part, images) in enumerate({"train": 48, "test": 12}.items()):
        write(folder / "data" / part, images=images, sites=0, seed=seed)
    shutil.copy(folder / "data" / "train" / "classes.txt", folder / "data")
    return folder / "data", folder / "run", train(folder / "data", folder / "run")


@pytest.fixture(scope="module")
def boxes(tmp_path_factory, untrained_backbones):
    return trained_on_scenes(tmp_path_factory.mktemp("boxes"), write_objects)


def test_it_finds_boxes_and_its_file_scores_as_the_sites_did(boxes):
    data, run, metrics = boxes
    evaluated = fedflock.evaluate(run / "model.onnx", data, quiet=True)

    assert metrics.map50 > 0.6
    assert (evaluated.map50, evaluated.map50_95) == (metrics.map50, metrics.map50_95)
    assert sum(note.endswith("SFOA.") for note in metrics.notes) == 2


def test_it_paints_masks_and_its_file_scores_as_the_sites_did(tmp_path):
    data, run, metrics = trained_on_scenes(tmp_path, write_masks)

    assert metrics.mean_iou > 0.5
    assert fedflock.evaluate(run, data, quiet=True).confusion == metrics.confusion


def test_class_folders_skip_segnet(tmp_path):
    write_images(tmp_path / "data" / "train", people=5)
    write_images(tmp_path / "data" / "test", people=1, seed=1)
    more = {"split": "sample"}
    metrics = train(tmp_path / "data", tmp_path / "run", more)

    assert metrics.accuracy > 0.9
    assert "SegNet" not in metrics.model
    evaluated = fedflock.evaluate(tmp_path / "run", tmp_path / "data", quiet=True)
    assert evaluated.confusion == metrics.confusion
    assert evaluated.log_loss == pytest.approx(metrics.log_loss, abs=1e-4)


def test_the_file_predicts_without_torch(boxes):
    data, run, _ = boxes
    program = (
        "import sys, fedflock; print(len(fedflock.predict(*sys.argv[1:], quiet=True)));"
        "assert not {'torch', 'onnx'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", program, run / "model.onnx", data / "test" / "images"]
    assert int(subprocess.check_output(command)) >= 10


@pytest.mark.parametrize(
    ("more", "summary"),
    [
        ({"pipeline.head": "softmax", "pipeline.textures": False}, "softmax head"),
        ({"pipeline.head": "none"}, "SegNet"),
    ],
    ids=["softmax", "none"],
)
def test_an_ablation_keeps_segnet_and_describes_nothing_again(
    boxes, more, summary, tmp_path, monkeypatch
):
    data, run, whole = boxes
    monkeypatch.setattr(assembly, "halved", lambda _: pytest.fail("A patch was described again."))
    metrics = train(data, tmp_path, more | {"pipeline.keep_segnet": True}, init=run)

    assert summary in metrics.model.rpartition(", then")[2]
    assert metrics.protocol == whole.protocol
    assert metrics.map50 > 0.5
    assert not list((tmp_path / "state").glob("*segnet*"))


def test_a_run_cut_between_the_stages_resumes_to_the_same_model(boxes, tmp_path, monkeypatch):
    data, run, whole = boxes

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(learner._Fit, "add_head", interrupt)
        with pytest.raises(KeyboardInterrupt):
            train(data, tmp_path)
    saved, save = [], Checkpoints.save
    monkeypatch.setattr(Checkpoints, "save", lambda *a: (saved.append(a[1]), save(*a)))

    assert outcome(train(data, tmp_path, resume=True)) == outcome(whole)
    assert (tmp_path / "model.onnx").read_bytes() == (run / "model.onnx").read_bytes()
    assert not [name for name in saved if "segnet" in name]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"pipeline.head": "none"}, "need a head"),
        ({"pipeline.keep_segnet": True}, "give --init"),
        ({"privacy.epsilon": 4}, "no differential privacy"),
        ({"search.scope": "site"}, "no search at each site"),
        ({"search.trials": 3}, "trains none"),
    ],
)
def test_settings_that_cannot_be_met_are_refused(bars, more, message, tmp_path):
    with pytest.raises(FedflockError, match=message):
        train(bars, tmp_path, more)

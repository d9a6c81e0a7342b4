import csv
import json

import numpy as np
import pytest
from synthetic import NETWORK, outcome, run_command, write_images
from wearables import FOREST, write_recordings, write_table

import fedflock
from fedflock.data.recordings import read_recording
from fedflock.inference.fusion import fuse
from fedflock.inference.model import Answer

COLUMNS = {"data.label_column": "Mood", "data.subject_column": "Who"}


@pytest.fixture(scope="module")
def wrists(tmp_path_factory):
    root = tmp_path_factory.mktemp("wrists")
    data, others = write_recordings(root / "data"), write_recordings(root / "new", 2, first=6)
    return data, others, root / "run", fedflock.train(data, root / "run", set=FOREST, quiet=True)


def test_it_learns_and_tunes_the_window(wrists):
    _, others, run, metrics = wrists
    assert metrics.unseen_people
    assert metrics.balanced_accuracy > 0.9
    assert sorted(trial.point["signal.window"] for trial in metrics.search.trials) == [5, 15, 30]
    assert fedflock.evaluate(run, others, quiet=True).balanced_accuracy > 0.9
    assert "test windows" in (run / "report.html").read_text()


def test_its_settings_repeat_it_on_one_worker(wrists, tmp_path):
    data, _, run, metrics = wrists
    recipe = run / "settings.toml"
    again = fedflock.train(data, tmp_path, recipe=recipe, set=["workers=1"], quiet=True)
    assert outcome(again) == outcome(metrics)
    assert (tmp_path / "model.onnx").read_bytes() == (run / "model.onnx").read_bytes()


def test_stages_in_a_fixed_order_teach_it_nothing(tmp_path):
    data = write_recordings(tmp_path / "data", 9, effect=0)
    metrics = fedflock.train(data, tmp_path / "run", set=FOREST, search="none", quiet=True)
    assert metrics.balanced_accuracy < 0.65


def test_predict_gives_a_row_for_each_window(wrists):
    _, others, run, metrics = wrists
    header, *rows = csv.reader(run_command("predict", run, others).stdout.splitlines())
    assert header == ["path", "start_s", "end_s", "label", "confidence"]
    assert {row[0] for row in rows} == {str(others / "P6"), str(others / "P7")}
    assert rows[1][1:3] == ["5", str(metrics.preprocessing.window + 5)]
    assert [row[3] for row in rows if row[2] in ("180", "280")] == ["tense", "calm"] * 2


def test_a_live_stream_answers_as_the_recording_does(wrists):
    model, recording = fedflock.load(wrists[2]), read_recording(wrists[1] / "P6")
    events = sorted((t, name, v) for name, c in recording.items() for t, v in zip(*c, strict=True))
    stream, live = model.stream(), []
    for second in range(20, 400, 20):
        while events[0][0] <= second:
            time, name, value = events.pop(0)
            stream.push(name, time, value)
        live.append(stream.answer(second + 0.5).probabilities)
    whole = [answer.probabilities for answer in model(recording, range(20, 400, 20))]
    np.testing.assert_allclose(live, whole, atol=1e-6)
    assert stream.answer(500) is None
    assert stream.answer(1.7e9) is None


def test_the_papers_pooled_forest(wrists, tmp_path):
    scale = {"forest.trees": 5, "folds": 3}
    metrics = fedflock.train(wrists[0], tmp_path, recipe="multi-emo", set=scale, quiet=True)
    assert "15 trees, the sites' own, on 3 features" in metrics.model


def test_the_papers_network(bars, tmp_path):
    scale = {"network.width": 2, "network.rounds": 1, "network.local_epochs": 1}
    metrics = fedflock.train(bars, tmp_path, recipe="multi-emo", set=scale, quiet=True)
    assert metrics.model.startswith("The multi-emo network (19,")


def answer(*probabilities):
    return Answer(
        "abc"[np.argmax(probabilities)], max(probabilities), np.array(probabilities), False
    )


def test_the_vote_breaks_a_tie_between_the_two_votes_only():
    first, second = answer(0.55, 0, 0.45), answer(0, 0.6, 0.4)
    assert fuse([first, second], "vote", "abc").label == "b"
    assert fuse([first, second], "confidence", "abc").label == "c"


def test_a_guess_has_no_weight_and_a_missing_answer_none_either():
    sure, guess = answer(0.1, 0.8, 0.1), answer(1 / 3, 1 / 3, 1 / 3)
    assert fuse([guess, sure], "confidence", "abc").confidence == pytest.approx(0.8)
    assert fuse([None, sure], "vote", "abc") is sure
    assert fuse([None, None], "confidence", "abc") is None


def test_fusing_two_tables_beats_each_and_covers_their_gaps(tmp_path):
    data, others = write_table(tmp_path / "a.csv"), write_table(tmp_path / "b.csv", seed=1)
    for name in "ab":
        settings = FOREST | COLUMNS | {"data.features": name}
        fedflock.train(data, tmp_path / name, set=settings, folds=1, quiet=True)
    scores = json.loads(run_command("evaluate", tmp_path / "a", tmp_path / "b", others).stdout)
    both, first, second = scores["presence"]
    assert both["fused"] > max(both["runs"]) + 0.02
    assert (first["runs"], second["runs"]) == ([first["fused"], None], [None, second["fused"]])
    assert scores["samples"] == both["samples"] + first["samples"] + second["samples"]
    rows = fedflock.predict(tmp_path / "a", others, quiet=True)
    filled = [n for n, line in enumerate(others.read_text().splitlines()) if ",nan," not in line]
    assert [row.row for row in rows] == filled[1:]


def test_faces_with_signals(wrists, tmp_path):
    """The pairing is synthetic, as are both halves."""
    _, others, signals, _ = wrists
    renames = {"data.label_map": {"left": "calm", "right": "tense"}}
    faces = write_images(tmp_path / "faces", labels=["left", "right"])
    fedflock.train(faces, tmp_path / "run", set=NETWORK | renames, search="none", quiet=True)
    calm, tense = faces / "left" / "p0" / "0.png", faces / "right" / "p0" / "0.png"
    rows = f"{calm},calm,P6,280\n{tense},tense,,\n,tense,P7,180.5\n{tense},tense,P7,9000"
    (others / "pairs.txt").write_text(f"path,label,recording,time_s\n{rows}")
    scores = fedflock.evaluate([tmp_path / "run", signals], others / "pairs.txt", quiet=True)
    assert [each.samples for each in scores.presence] == [1, 2, 1]
    assert (scores.accuracy, [each.samples for each in scores.runs]) == (1, [3, 2])


def test_data_of_the_wrong_kind_is_named(wrists, bars, tmp_path):
    with pytest.raises(fedflock.FedflockError, match="give signals instead"):
        fedflock.evaluate(wrists[2], bars, quiet=True)
    with pytest.raises(fedflock.FedflockError, match="holds no recording"):
        fedflock.predict(wrists[2], bars, quiet=True)
    with pytest.raises(fedflock.FedflockError, match="is signals, which the network"):
        fedflock.train(wrists[0], tmp_path, recipe="fed-hoer", quiet=True)

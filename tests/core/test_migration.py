"""Version 1 files of drifting rules continue as they do in the release that wrote them."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import urnest as ur
from urnest.cli.main import main

DIRECTORY = Path(__file__).with_name("version1")
SAVED = Path(__file__).parents[1] / "saved"
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())
TOLERANCE = 1e-9  # processors differ in their use of fused and vector instructions


@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize("name", EXPECTED["predictives"])
def test_predictive_continues_as_in_release(name, is_saved_again, tmp_path):
    expected = EXPECTED["predictives"][name]
    predictive = ur.load(DIRECTORY / f"{name}.urn")
    if is_saved_again:
        predictive.save(tmp_path / "current.urn")
        predictive = ur.load(tmp_path / "current.urn")
    log_scores = predictive.observe(expected["values"], **expected["columns"])
    np.testing.assert_allclose(log_scores, expected["log_scores"], rtol=TOLERANCE)
    if expected["samples"] is not None:  # they depend on the hash of the data
        samples = predictive.simulate(1, 5, rng=0).ravel()
        np.testing.assert_allclose(samples, expected["samples"], rtol=1e-6)


@pytest.mark.parametrize("name", EXPECTED["watch"])
def test_watch_state_continues_as_in_release(name, tmp_path):
    expected = EXPECTED["watch"][name]
    state = shutil.copy(DIRECTORY / f"{name}.state", tmp_path)
    arguments = ["watch", str(DIRECTORY / "events.csv"), "--json", "--state", state]
    result = CliRunner().invoke(main, [*arguments, *expected["options"]])
    assert result.exit_code == 0, result.output
    events = [json.loads(line) for line in result.stdout.splitlines()]
    assert len(events) == len(expected["events"]) > 0
    for event, expected_event in zip(events, expected["events"], strict=True):
        assert event.keys() - expected_event.keys() == {"incident", "reason"}
        assert {field: event[field] for field in expected_event} == {
            field: pytest.approx(value, rel=1e-5) if isinstance(value, float) else value
            for field, value in expected_event.items()
        }


def test_released_watch_state_continues_as_in_release():
    watcher = ur.Watcher.load(SAVED / "watch.v1.state")
    assert watcher.time_filters == {}
    log_scores = watcher.predictives["a"].observe([1.5, 4.0], times=[1704103800, 1704103920])
    np.testing.assert_allclose(
        log_scores, [-2.6420435833849663, -2.474778732015407], rtol=TOLERANCE
    )


@pytest.mark.parametrize("name", ["automatic_numbers", "labels"])
def test_packed_array_of_wrong_shape_is_refused(name, tmp_path):
    with zipfile.ZipFile(DIRECTORY / f"{name}.urn") as archive:
        document = json.loads(archive.read("urnest.json"))
        arrays = archive.read("arrays")
    _, shape = document["arrays"][0]
    shape[-1] -= 10 if len(shape) == 1 else 1  # one component, or one rate
    with zipfile.ZipFile(tmp_path / "damaged.urn", "w") as archive:
        archive.writestr("urnest.json", json.dumps(document))
        archive.writestr("arrays", arrays)
    with pytest.raises(ur.BadFile, match="damaged"):
        ur.load(tmp_path / "damaged.urn")

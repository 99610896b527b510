"""Saving and loading every rule, and the files of released versions."""

import json
import pickle
import zipfile

import numpy as np
import pytest
from saved_examples import SAVED_DIRECTORY, fit_example, score_points

import urnest as ur
from examples import EXAMPLES, NORMAL

WITH_CODE = {"sphere", "adaptive", "smoothed", "species sampling", "custom"}
EXPECTED = json.loads((SAVED_DIRECTORY / "expected.json").read_text())


def format_sample(predictive):
    """A set's order depends on the addresses of its new labels, so its members are sorted."""
    sample = predictive.sample(5, rng=0)
    if isinstance(sample[0], frozenset):
        return [sorted(map(repr, labels)) for labels in sample]
    return repr(sample)


@pytest.mark.parametrize("name", EXAMPLES)
def test_loaded_copy_continues_identically(name, tmp_path):
    predictive, later = fit_example(name)
    if name in WITH_CODE:
        with pytest.raises(TypeError, match="pickle"):
            predictive.save(tmp_path / "p.urn")
        assert not list(tmp_path.iterdir())
        return
    predictive.save(tmp_path / "p.urn")
    loaded = ur.load(tmp_path / "p.urn")
    for _ in range(4):
        np.testing.assert_array_equal(loaded.observe(later), predictive.observe(later))
    assert (loaded.n, loaded.log_evidence) == (predictive.n, predictive.log_evidence)
    assert format_sample(loaded) == format_sample(predictive)


@pytest.mark.parametrize("file", EXPECTED)
def test_files_of_released_versions_open(file):
    loaded = ur.load(SAVED_DIRECTORY / file)
    expected = EXPECTED[file]
    points = expected["points"]
    columns = {name: expected.get(name) for name in ("covariates", "groups")}
    assert loaded.n == expected["n"]
    log_scores = score_points(loaded, points, **columns)
    np.testing.assert_allclose(log_scores, expected["log_scores"], rtol=1e-8)
    assert loaded.observe(points, **columns)[0] == pytest.approx(log_scores[0])


def test_every_serializable_rule_has_a_fixture():
    built_in = {cls for cls in ur.rule_classes() if cls.__module__.startswith("urnest.")}
    assert built_in - {type(ur.load(SAVED_DIRECTORY / file).rule) for file in EXPECTED} == {
        ur.Custom,
        ur.SpeciesSampling,
    }


def test_labels_keep_their_types(tmp_path):
    labels = ["1", 1, 2.5, (1, "a"), b"x", "ü\n"]
    ur.fit(labels, kind="labels").save(tmp_path / "p.urn")
    assert ur.load(tmp_path / "p.urn").partition.first_values.tolist() == labels


def rewrite_document(path, transform):
    with zipfile.ZipFile(path) as archive:
        document, arrays = archive.read("urnest.json").decode(), archive.read("arrays")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("urnest.json", transform(document))
        archive.writestr("arrays", arrays)


@pytest.mark.parametrize(
    "corrupt, message",
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-40]), "truncated"),
        (lambda path: path.write_text("a,b\n1,2\n"), "not a file saved by urnest"),
        (lambda path: path.write_bytes(pickle.dumps(1)), "not a file saved by urnest"),
        (
            lambda path: rewrite_document(
                path, lambda text: text.replace('"version": 2', '"version": 9')
            ),
            "newer",
        ),
        (
            lambda path: rewrite_document(path, lambda text: text.replace('"norm"', '"describe"')),
            "not a distribution",
        ),
        (
            lambda path: rewrite_document(
                path, lambda text: text.replace("[3, ", "[300000000000, ")
            ),
            "corrupt",
        ),
    ],
)
def test_invalid_file_is_rejected_and_kept(corrupt, message, tmp_path):
    path, p = tmp_path / "p.urn", ur.Copula(NORMAL, 0.5).fit([0.3])
    p.save(path)
    corrupt(path)
    before = path.read_bytes()
    for call in (ur.load, p.save):
        with pytest.raises(ur.BadFile, match=message):
            call(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("file", list(EXPECTED)[::4])
def test_fuzzed_files_load_or_are_refused(file, tmp_path):
    rng, path, rejected_count = np.random.default_rng(0), tmp_path / "p.urn", 0

    def mutate(text):
        index = rng.integers(len(text))
        return text[:index] + rng.choice(["0", "9", "-", "[]", "null", ""]) + text[index + 1 :]

    for _ in range(60):
        path.write_bytes((SAVED_DIRECTORY / file).read_bytes())
        rewrite_document(path, mutate)
        try:
            assert isinstance(ur.load(path), ur.Predictive)
        except ur.BadFile:
            rejected_count += 1
    assert rejected_count > 20

import numpy as np
import pytest

from urnest.errors import InputError
from urnest.rules.drift.incidents import IncidentDetector

ONSET = 2400
DAYS = np.arange(3000) / 24


def create_noise(seed=0, size=3000):
    return np.random.default_rng(seed).normal(100, 2, size)


def detect_late(values, *arguments):
    incidents = IncidentDetector().detect(values, *arguments)
    return {row: reason for row, reason in incidents.items() if row >= ONSET}


@pytest.mark.parametrize(
    ("change", "max_delay", "reason"),
    [
        (lambda x: np.append(130, x[1:]), 0, "unprecedented value: 130, above"),
        (lambda x: x - 3.5, 40, "sustained shift: recent values average 9"),
        (lambda x: 100 + (x - 100) / 5, 200, "change of variance"),
    ],
)
def test_episode_opens_once_with_its_reason(change, max_delay, reason):
    values = create_noise()
    values[ONSET:] = change(values[ONSET:])
    ((row, text),) = detect_late(values).items()
    assert row - ONSET <= max_delay
    assert text.startswith(reason)


def test_missing_cycle_within_the_usual_range_needs_times():
    is_daytime = np.arange(3000) % 24 < 12
    values = create_noise() + 50 * is_daytime
    values[ONSET : ONSET + 12] -= 50
    row, reason = next(iter(detect_late(values, DAYS).items()))
    assert row <= ONSET + 5
    assert reason.startswith("broken cycle")
    assert min(detect_late(values), default=np.inf) > ONSET + 5


def test_large_incident_does_not_hide_the_next():
    values = create_noise()
    values[ONSET : ONSET + 10] = 5000
    values[ONSET + 300] = 160
    assert list(detect_late(values)) == [ONSET, ONSET + 300]


def test_direction_ignores_the_other_side():
    values = create_noise()
    values[[ONSET, ONSET + 300]] = 130, 70
    assert list(detect_late(values, None, "up")) == [ONSET]
    assert list(detect_late(values, None, "down")) == [ONSET + 300]
    with pytest.raises(InputError, match="direction"):
        detect_late(values, None, "left")


@pytest.mark.parametrize("transform", [np.asarray, np.exp, np.round, np.zeros_like])
def test_steady_streams_have_under_one_incident_in_ten_thousand(transform):
    streams = transform(np.random.default_rng(0).normal(size=(30, 12_400)))
    assert sum(len(detect_late(stream)) for stream in streams) < 30


def test_old_records_expire():
    values = create_noise(size=120_000)
    values[100:3000] = 100 + 50 * (values[100:3000] - 100)
    values[[20_000, 110_000]] = 130
    assert [row in detect_late(values) for row in (20_000, 110_000)] == [False, True]


def test_batches_and_saved_states_continue_alike():
    values = np.random.default_rng(0).standard_t(2, 3000).cumsum()
    expected = IncidentDetector().detect(values, DAYS)
    detector = IncidentDetector()
    observed = {}
    for start in range(0, 3000, 77):
        batch = detector.detect(values[start : start + 77], DAYS[start : start + 77])
        observed |= {start + row: reason for row, reason in batch.items()}
        detector = IncidentDetector.from_state(*detector.get_state())
    assert observed == expected != {}


def test_rare_spike_is_reported_each_time():
    values = create_noise(size=300_000)
    rows = range(10_000, len(values), 20_000)
    values[rows] += 60
    assert set(rows) <= IncidentDetector().detect(values).keys()


def test_missing_cycle_does_not_hide_a_later_one():
    hours = np.arange(len(DAYS)) % 24
    values = np.random.default_rng(0).poisson(np.where((hours > 5) & (hours < 22), 55, 2))
    values[40 * 24 + 12 : 41 * 24 + 14] = 0
    values[100 * 24 + 7 : 100 * 24 + 19] = 0
    assert [row // 24 for row in detect_late(values, DAYS)] == [100]

import numpy as np
import pytest

from panoworld.curation.positions import clean_positions
from panoworld.curation.resampling import space_evenly
from panoworld.geometry.poses import arc_length


def helix(times):
    """Flown at 1.3 m/s."""
    return np.column_stack([3 * np.cos(0.4 * times), 3 * np.sin(0.4 * times), 0.5 * times])


def flown(piece):
    return arc_length(piece.curve(np.linspace(piece.start, piece.end, 4000)))[-1] / (piece.end - piece.start)


@pytest.mark.parametrize(("rate", "jitter"), [(1, 0), (1, 0.02), (10, 0.05), (200, 0.1), (400, 0)])
def test_jitter_adds_no_length_and_smoothing_takes_none(rate, jitter):
    times = np.arange(40 * rate) / rate
    noisy = helix(times) + np.random.default_rng(0).normal(0, jitter, (len(times), 3))
    (piece,) = clean_positions(times, noisy, 0, exact=False).pieces
    assert flown(piece) == pytest.approx(1.3, rel=0.005)
    assert np.sqrt(((piece.curve(times) - helix(times)) ** 2).sum(1).mean()) <= 1.5 * piece.error + 0.001


@pytest.mark.parametrize("resolution", [0.111, 1.11])
def test_rounded_positions_are_not_a_staircase(resolution):
    times = np.arange(3000) / 50
    rounded = helix(times)
    rounded[:, :2] = np.round(rounded[:, :2] / resolution) * resolution
    (piece,) = clean_positions(times, rounded, resolution, exact=False).pieces
    assert flown(piece) == pytest.approx(1.3, rel=0.02 + 0.04 * resolution)


@pytest.mark.parametrize("rate", [5, 100])
def test_spikes_are_removed_and_a_jump_splits(rate):
    times = np.arange(30 * rate) / rate
    positions = helix(times) + np.random.default_rng(0).normal(0, 0.02, (len(times), 3))
    positions[5 * rate] += [20, 0, 0]
    positions[10 * rate : int(10.6 * rate)] += [0, 2, -1]
    positions[20 * rate :] += [1.5, 0, 0]
    path = clean_positions(times, positions, 0, exact=False)
    assert [round(piece.start) for piece in path.pieces] == [0, 20]
    assert path.outliers == 1 + int(0.6 * rate)
    assert [flown(piece) for piece in path.pieces] == pytest.approx([1.3, 1.3], rel=0.01)


def test_frames_far_apart_are_taken_whole_and_frames_too_far_apart_end_a_run():
    moves = np.array([0.44, 0.47, 0, 0.43, 0.46, 0.9, 0.45])
    positions = np.outer(np.append(0, np.cumsum(moves)), [1, 0, 0])
    spacing = space_evenly(positions, moves > 0, np.zeros(7, bool), 0.45)
    assert [run.tolist() for run in spacing.runs] == [[0, 1, 2, 4, 5], [6, 7]]
    assert spacing.too_coarse == pytest.approx([0.9])

"""Tracks and crossings, from boxes that are made up."""

import tracemalloc
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from matplotlib.path import Path as Polygon

from darknet_py import DarknetError, Detections
from darknet_py.counting.watching import Watch, Watcher
from darknet_py.results.style import Style
from darknet_py.sources.frames import Frame, Reel
from darknet_py.zones import Line, Region

NAMES = "car", "truck"


def box(y, x=200, kind=0, score=0.8):
    return [x - 30, y - 30, x + 30, y + 30, score, kind]


def watched(frames, line="0,200,400,200", region=None, watcher=None, reel=None, start=0):
    """Yield a result for each list of boxes."""
    watch = Watch(Region.several(region), True, Line.several(line))
    watcher, reel = watcher or Watcher(watch, 0.25, Style()), reel or Reel(Fraction(25))
    for index, boxes in enumerate(frames, start):
        rows = np.float32(sorted(boxes, key=lambda row: -row[4])).reshape(-1, 6)
        columns = rows[:, :4], rows[:, 4], rows[:, 5].astype(int)
        found = Detections(*columns, NAMES, 400, 400, "v", index, None, index / 25)
        yield watcher(Frame(b"", "v", "v", index, True, found.time, reel), found)


def totals(frames, **options):
    """Objects, forward and backward."""
    *_, last = watched(frames, **options)
    return tuple(map(dict, (last.counts.objects, *last.counts.lines[0][1:])))


def path(*waypoints):
    steps = [np.arange(a, b, 5 * np.sign(b - a)) for a, b in pairwise(waypoints)]
    return [[box(y)] for y in np.concatenate(steps)]


HOVER = [215, 185] * 6


@pytest.mark.parametrize(
    ("waypoints", "forward", "backward"),
    [
        ([50, 350], 1, 0),
        ([350, 50], 0, 1),
        ([50, 190, 50], 0, 0),
        ([50, 300, 50, 300], 2, 1),
        ([50, *HOVER, 350], 1, 0),
        ([50, *HOVER], 1, 0),
        ([50, *HOVER, 50], 0, 0),
        ([198, 350], 1, 0),  # it crosses before it has an id
    ],
)
def test_crossings(waypoints, forward, backward):
    objects, *crossings = totals(path(*waypoints))
    assert objects == {"car": 1}
    assert crossings == [{"car": n} if n else {} for n in (forward, backward)]


@pytest.mark.parametrize(
    ("line", "forward", "backward"),
    [("400,200,0,200", 0, 1), ("0,200,190,200", 0, 0), ("100,100,300,300", 1, 0)],
)
def test_a_line_has_a_direction_and_ends(line, forward, backward):
    assert [sum(one.values()) for one in totals(path(50, 350), line=line)[1:]] == [
        forward,
        backward,
    ]


def test_a_track_takes_the_class_that_it_had_most_also_in_its_earlier_crossing():
    frames = [[box(y, kind=int(y < 220 or y % 25 == 0))] for y in range(170, 390, 5)]
    assert totals(frames[:11]) == ({"truck": 1}, {"truck": 1}, {})
    assert totals(frames) == ({"car": 1}, {"car": 1}, {})
    assert list(watched(frames))[-3].labels == ["car"]


def test_a_vehicle_with_two_classes_is_one_track_and_two_cars_are_two():
    frames = [[box(y), box(y + 4, kind=1, score=0.6), box(y, 235)] for y in range(50, 350, 5)]
    assert totals(frames) == ({"car": 2}, {"car": 2}, {})


def test_weak_boxes_carry_a_track_but_are_not_reported_and_a_flicker_gets_no_id():
    scores = [0.8] * 5 + [0.15] * 60 + [0.8] * 5
    frames = [
        [box(50 + 4 * n, score=score), box(50, 50, score=0.2)] for n, score in enumerate(scores)
    ]
    for n in (10, 11):
        frames[n].append(box(350, 350))
    ids = [found.tracker_id.tolist() for found in watched(frames)]
    assert ids == [[-1]] * 2 + [[1]] * 3 + [[]] * 5 + [[-1]] * 2 + [[]] * 53 + [[1]] * 5


def test_an_object_at_the_edge_of_a_region_is_counted_once():
    frames = [*path(50, 130), *[[box(130)]] * 60, *path(130, 50)]
    assert totals(frames, region="0,0,400,100")[0] == {"car": 1}
    assert not any(len(found) for found in list(watched(frames, region="0,0,400,100"))[12:80])


def test_cameras_side_by_side_have_their_own_tracks():
    watcher = Watcher(Watch(lines=Line.several("0,200,400,200")), 0.25, Style())
    cameras = [
        watched(path(*ends), watcher=watcher, reel=Reel(Fraction(25), live=name))
        for name, ends in (("a", (50, 350)), ("b", (350, 50)))
    ]
    *_, (down, up) = zip(*cameras, strict=True)
    assert down.counts.lines[0][1:] == up.counts.lines[0][:0:-1] == ({"car": 1}, {})


def test_old_tracks_are_forgotten():
    tracemalloc.start()
    try:
        frames = ([box(40 + n % 20 * 18, 40 + n // 20 % 4 * 100)] for n in range(4000))
        sizes = [
            (tracemalloc.get_traced_memory()[0], found.counts.objects.total())
            for found in watched(frames)
            if found.frame in (1599, 3999)
        ]
    finally:
        tracemalloc.stop()
    assert [count for _, count in sizes] == [80, 200] and sizes[1][0] - sizes[0][0] < 30_000


def test_a_polygon_holds_what_matplotlibs_does():
    rng = np.random.default_rng(0)
    for _ in range(20):
        angles = np.sort(rng.uniform(0, 2 * np.pi, 9))
        corners = 50 + rng.uniform(5, 50, (9, 1)) * np.column_stack(
            [np.cos(angles), np.sin(angles)]
        )
        points = rng.uniform(0, 100, (300, 2))
        assert (Region.of(corners).holds(points) == Polygon(corners).contains_points(points)).all()


@pytest.mark.parametrize(
    "given",
    [
        "9,8,1,2",
        " 9, 8  1,2",
        (9, 8, 1, 2),
        [(9, 8), (1, 2)],
        np.array([[9, 8, 1, 2]]),
        ["9,8,1,2"],
    ],
)
def test_a_zone_as_users_write_it(given):
    assert [line.corners for line in Line.several(given)] == [((9, 8), (1, 2))]


@pytest.mark.parametrize(
    ("kind", "given", "message"),
    [
        (Line, "1,2,3", "X,Y,X,Y"),
        (Line, "5,5,5,5", "two different points"),
        (Line, "0,.5,1,.5", "fractions"),
        (Line, "0,nan,9,9", "X,Y,X,Y"),
        (Region, "0,5,9,5", "no area"),
        (Region, "0,0,2,2,4,4", "no area"),
        (Region, "left", "polygon"),
    ],
)
def test_a_bad_zone_is_explained(kind, given, message):
    with pytest.raises(DarknetError, match=message):
        kind.several(given)

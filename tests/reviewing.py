"""Lines whose truth is known, and a reviewer who knows it."""

from datetime import UTC, datetime

from tests.drawn import line

FIRST = datetime(2016, 6, 1, 23, 0, tzinfo=UTC)
FIRST_ID = "MOD021KM.A2016153.2300"
# Upright lines near nadir, whose rows are kilometres: 100, 200 and 100 of them.
TRUE_LINES = [line((600, 10), (600, 110)), line((650, 20), (650, 220), score=0.5)]
FALSE_LINE = line((700, 120), (700, 220))
# 100 km, at a view angle of 57°.
MISSED = [(80, 50), (80, 150)]


def review(scene, missed=(MISSED,)):
    for number, one in enumerate(scene.lines):
        scene.judge(number, "accepted" if one.points[0, 0] < 680 else "rejected")
    for points in missed:
        scene.draw(points)
    scene.finish()
    return scene


def review_all(reviewer, **options):
    done = []
    while scene := reviewer.deal():
        done.append(review(scene, **options))
    return done

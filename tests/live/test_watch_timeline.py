import io

from fedflock.inference.live.timeline import Timeline


def timeline_of(letters, **options):
    """A letter for each quarter of a second."""
    timeline = Timeline(**options)
    for number, letter in enumerate(letters):
        timeline.add(number / 4, letter)
    timeline.close()
    return timeline


def test_flickers_end_no_span_and_changes_are_dated_from_their_start():
    file = io.StringIO()
    timeline_of("aaabaaaa" + "cbbbbbbb" + "====", file=file)
    assert file.getvalue().split() == [
        "start_s,end_s,label",
        "0.000,2.000,a",
        "2.000,4.000,b",
        "4.000,5.000,'=",
    ]


def test_neighbouring_spans_away_are_one():
    assert timeline_of("ffffllllddddffffffffrrrr", ahead="f").summary() == [
        "In 0:06.0: f 50%, l 17%, d 17%, r 17%.",
        "Spans looking away or unseen: 2, 0:03.0 in all.",
        "  0:01.0 to 0:03.0  l, d",
        "  0:05.0 to 0:06.0  r",
    ]


def test_a_long_watch_keeps_totals_and_only_its_latest_spans():
    summary = timeline_of("aaaabbbb" * 2000).summary()
    assert summary[0] == "In 1:06:40.0: a 50%, b 50%."
    assert summary[1].startswith("  3,980 earlier spans")
    assert summary[-1] == "  1:06:39.0 to 1:06:40.0  b"
    assert len(summary) == 22

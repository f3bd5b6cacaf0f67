import pandas
import xarray

from cloudtracks import analysis, publish

TITLE = 'Tracks: "2020" #1 *of* <script>x</script> | [a](b) \\ {{ 7 }} 船 🚢 #'
AUTHORS = ["Zoë O'Neill, Jr.", "no", "1e3", "- a: b"]


def released_as(catalogue, out):
    return publish(catalogue, out, TITLE, AUTHORS, "cc by 4.0").folder


def assert_same(name, catalogue, release, *arguments, **options):
    """An analysis gives the same for both, to the last bit. Returns what it gives."""
    one, other = (getattr(analysis, name)(folder, *arguments, **options) for folder in (catalogue, release))
    if isinstance(one, xarray.Dataset):
        xarray.testing.assert_identical(one, other)
    else:
        pandas.testing.assert_frame_equal(one, other, check_exact=True)
    return one

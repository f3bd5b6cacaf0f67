from functools import partial

from typer import Exit


def check() -> None:
    """Prove this install on one real granule, whose composite is known. Needs EARTHDATA_TOKEN.

    It takes a few minutes, keeps no files, and exits with 1 if a step fails.
    """
    from cloudtracks.check.run import run_check

    print("Checking with Terra's granule 2002121.1920. This downloads a few hundred MB.", flush=True)
    result = run_check(partial(print, flush=True))
    print(f"\n{result.conclusion}")
    if result.failed:
        raise Exit(1)

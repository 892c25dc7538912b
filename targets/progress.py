"""When the built-in targets show their progress."""

_SHARE = 16  # a report follows each time that the effort has grown by one part in so many


def next_report(done: int, limit: int) -> int:
    """The effort at which to report next. It depends on no clock, so runs stay reproducible."""
    return min(limit, done + 1 + done // _SHARE)

"""Presses Ctrl-C at every moment at which Python can notice it, one after another."""

import itertools
import sys


def interrupted_everywhere(action):
    """Calls `action` again and again, with a KeyboardInterrupt at a later point each time, until
    there is no later one. Yields after each call what it returned, or None if it was interrupted.

    Python runs signal handlers when it enters a function and when a C function has returned.
    """
    for target in itertools.count():
        points = itertools.count()

        def press(frame, event, _, points=points, target=target):
            is_point = event in ("call", "c_return") and frame.f_code.co_filename != __file__
            if is_point and next(points) == target:
                raise KeyboardInterrupt

        sys.setprofile(press)
        try:
            result = action()
        except KeyboardInterrupt:
            result = None
        finally:
            sys.setprofile(None)
        yield result
        if next(points) <= target:
            return

"""The program's first and last steps. It imports little, so that Ctrl-C is in hand at once."""

import os
import signal
import sys

_INTERRUPTED = 130


def main() -> None:
    signals: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        signals.append(number)
        raise KeyboardInterrupt

    def in_finalizer(unraisable: "sys.UnraisableHookArgs") -> None:
        # Python cannot raise from a finalizer, and would print a traceback and go on.
        if unraisable.exc_type is KeyboardInterrupt:
            import threading

            threading.Timer(0.01, signal.raise_signal, [signals[-1]]).start()
        elif not signals:
            sys.__unraisablehook__(unraisable)

    # A request to end, or a closed terminal, closes the files as Ctrl-C does.
    numbers = [getattr(signal, name, None) for name in ("SIGINT", "SIGTERM", "SIGHUP")]
    handled = [n for n in numbers if n and signal.getsignal(n) != signal.SIG_IGN]
    try:
        try:
            for number in handled:
                signal.signal(number, interrupt)
            sys.unraisablehook = in_finalizer
            from darknet_py.cli.main import run

            run()
        finally:
            for number in handled:  # from here on, there is nothing left to close
                signal.signal(number, lambda *_: os._exit(_INTERRUPTED))
    except BaseException:
        if not signals:  # a library that is being imported may turn one into any error
            raise
        try:
            os.write(2, b"Error: Interrupted. What was written so far is complete.\n")
        finally:
            sys.exit(_INTERRUPTED)

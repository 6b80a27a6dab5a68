"""darknet-py as tools/run starts it: a command that needs more than the lean install gets it."""

import sys
import threading

import environment
from darknet_py import extras
from darknet_py.cli.start import main

_one_at_a_time = threading.Lock()


def install(name: str) -> None:
    with _one_at_a_time:
        print(f"Installing {name}, which this command needs. That happens once.", file=sys.stderr)
        environment.install(sys.executable, [environment.requirements_of(name)])


if __name__ == "__main__":
    extras.installer = install
    main()

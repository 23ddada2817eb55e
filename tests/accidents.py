"""Killing a call, or filling the disk, at a chosen one of its changes to the working folder.

The call runs in a fork, so the kill is a real one and the imports are already paid for.
"""

import errno
import os
import resource
import signal
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from multiprocessing import get_context
from pathlib import Path

CHANGES = ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir")
LAST_BYTES = 10  # that fit in each file on a full disk


def kill(event):
    os.kill(os.getpid(), signal.SIGKILL)


def fill_the_disk(event):
    """From now on every write is cut short, and no folder can be made."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (LAST_BYTES, LAST_BYTES))
    if event == "os.mkdir":
        raise OSError(errno.ENOSPC, "No space left on device")


def suffer(call, accident=None, moment=0):
    """Return how many changes the call began, and whether it ended well."""
    context = get_context("fork")
    count, here = context.RawValue("i"), Path.cwd()

    def watch(event, arguments):
        if event not in CHANGES or not isinstance(arguments[0], str | os.PathLike):
            return
        path = Path(arguments[0]).absolute()
        is_reading = event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
        is_there = event == "os.mkdir" and path.is_dir()
        if path.is_relative_to(here) and not (is_reading or is_there):
            count.value += 1
            if accident and count.value > moment:
                accident(event)

    def run():
        sys.addaudithook(watch)
        try:
            with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
                call()
        except OSError:
            os._exit(1)
        except BaseException:
            os.write(errors, traceback.format_exc().encode()[-4000:])
            os._exit(2)
        os._exit(0)

    reader, errors = os.pipe()
    process = context.Process(target=run)
    process.start()
    os.close(errors)
    with os.fdopen(reader) as pipe:
        report = pipe.read()
    process.join()
    assert process.exitcode in (0, 1, -signal.SIGKILL), report
    return count.value, process.exitcode == 0


def contents(folder=".", hidden=False):
    """Each file's bytes, by its path from the folder."""
    files = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    shown = (path for path in files if hidden or not path.name.startswith("."))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in shown}

"""The serial or parallel port that takes trigger codes."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from metamerlab.errors import InputError
from metamerlab.formats.profile.devices import TriggerSettings

WRITE_LIMIT_S = 0.05
"""A port that nothing reads must not hang the session."""


@contextmanager
def open_port(settings: TriggerSettings) -> Iterator[Callable[[int], object]]:
    """Yield a function that puts one byte on the port."""
    with ExitStack() as stack:
        try:
            write = _serial(settings, stack) if settings.kind == "serial" else _parallel(settings)
            if settings.pulse_ms:
                write(0)
        except ModuleNotFoundError:
            raise
        except Exception as error:  # The parallel drivers' errors share no base.
            raise InputError(
                f"The {settings.kind} port {settings.port} cannot be opened: {error}. Check "
                "triggers.port in the rig profile, and close other programs that use it."
            ) from None
        yield write


def _serial(settings: TriggerSettings, stack: ExitStack) -> Callable[[int], object]:
    import serial

    port = serial.Serial(settings.port, settings.baud, write_timeout=WRITE_LIMIT_S, exclusive=True)
    stack.callback(port.close)
    return lambda code: port.write(bytes([code]))


def _parallel(settings: TriggerSettings) -> Callable[[int], object]:
    from psychopy import parallel

    if parallel.ParallelPort is None:
        raise OSError("Windows has no driver for it, such as InpOutx64")
    write: Callable[[int], object] = parallel.ParallelPort(settings.port).setData
    return write

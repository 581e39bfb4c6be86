"""The exceptions, and which status of libkcache raises which."""

from __future__ import annotations


class Error(Exception):
    """Any failure. `code` is the word that `kcachectl --json` has for it, and `log` is the compiler's."""

    def __init__(self, code: str, message: str, remedy: str = "", log: str = "") -> None:
        super().__init__(code, message, remedy, log)  # So that it can be pickled, as multiprocessing does.
        self.code = code
        self.message = message
        self.remedy = remedy
        self.log = log

    def __str__(self) -> str:
        return "\n".join(part.rstrip() for part in (self.message, self.log, self.remedy) if part)


class CompileError(Error):
    """The compiler rejected the source or an option."""


class IncompatibleError(Error):
    """Nothing would load on that GPU and driver."""


class NoTargetError(Error):
    """No GPU was named, and there is none or more than one kind to choose from."""


class InvalidError(Error, ValueError):
    """The request or its input is malformed."""


class LimitError(Error):
    """The request is larger than a stated limit."""


class UnavailableError(Error):
    """The daemon cannot serve the request, and this process may not or cannot compile it."""


class TimedOutError(Error):
    """The request's own timeout passed (code "deadline"), or the daemon's limit on a compile (code "timeout")."""


class CrashError(Error):
    """The compiler crashed, or ran past the daemon's memory limit."""


class DriverError(Error):
    """A call of the CUDA driver failed."""


_BY_CODE: dict[str, type[Error]] = {
    "compile": CompileError,
    "incompatible": IncompatibleError,
    "no-target": NoTargetError,
    "invalid": InvalidError,
    "limit": LimitError,
    "unavailable": UnavailableError,
    "timeout": TimedOutError,
    "deadline": TimedOutError,
    "crash": CrashError,
    "driver": DriverError,
}


def error_of(code: str, message: str, remedy: str = "", log: str = "") -> Error:
    return _BY_CODE.get(code, Error)(code, message, remedy, log)

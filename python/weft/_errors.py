"""The exceptions, whose messages are those of the command-line tools."""


class Error(RuntimeError):
    """Any failure of Weft's. As such, and not as a subclass, it is a fault in Weft."""


class InvalidArgument(Error, ValueError):
    """A bad model, file, option or input."""


class Unsupported(Error, NotImplementedError):
    """Something valid that Weft, or this machine, does not handle."""


class ResourceExhausted(Error):
    """Something too large for memory."""


class Cancelled(Error):
    """A call that RunOptions.terminate or RunOptions.timeout_seconds stopped."""

"""The status codes that the simulator returns, and the exceptions that carry them to the C boundary."""

from enum import IntEnum


class Status(IntEnum):
    """CUresult."""

    INVALID_VALUE = 1
    OUT_OF_MEMORY = 2
    NOT_INITIALIZED = 3
    INVALID_DEVICE = 101
    INVALID_IMAGE = 200
    INVALID_CONTEXT = 201
    NO_BINARY_FOR_GPU = 209
    PEER_ACCESS_UNSUPPORTED = 217
    INVALID_PTX = 218
    UNSUPPORTED_PTX_VERSION = 222
    OPERATING_SYSTEM = 304
    INVALID_HANDLE = 400
    ILLEGAL_STATE = 401
    NOT_FOUND = 500
    NOT_READY = 600
    ILLEGAL_ADDRESS = 700
    LAUNCH_TIMEOUT = 702
    PEER_ACCESS_ALREADY_ENABLED = 704
    CONTEXT_IS_DESTROYED = 709
    ASSERT = 710
    HOST_MEMORY_NOT_REGISTERED = 713
    ILLEGAL_INSTRUCTION = 715
    MISALIGNED_ADDRESS = 716
    INVALID_PC = 718
    LAUNCH_FAILED = 719
    COOPERATIVE_LAUNCH_TOO_LARGE = 720
    NOT_SUPPORTED = 801
    STREAM_CAPTURE_UNSUPPORTED = 900
    STREAM_CAPTURE_INVALIDATED = 901
    STREAM_CAPTURE_MERGE = 902
    STREAM_CAPTURE_UNMATCHED = 903
    STREAM_CAPTURE_UNJOINED = 904
    STREAM_CAPTURE_ISOLATION = 905
    STREAM_CAPTURE_IMPLICIT = 906
    CAPTURED_EVENT = 907
    STREAM_CAPTURE_WRONG_THREAD = 908
    UNKNOWN = 999


class FftStatus(IntEnum):
    """cufftResult."""

    INVALID_PLAN = 1
    ALLOC_FAILED = 2
    INVALID_TYPE = 3
    INVALID_VALUE = 4
    INTERNAL_ERROR = 5
    EXEC_FAILED = 6
    SETUP_FAILED = 7
    INVALID_SIZE = 8
    NO_WORKSPACE = 13
    NOT_SUPPORTED = 16
    NVRTC_FAILURE = 18
    NVJITLINK_FAILURE = 19


class CallError(Exception):
    """Ends a call with a status. The reason, if there is one, is printed."""

    def __init__(self, status: int, reason: str = "") -> None:
        super().__init__(reason)
        self.status = status
        self.reason = reason


class NotModelledError(CallError):
    """Refuses something that a GPU can do and the simulator cannot."""

    def __init__(self, what: str) -> None:
        super().__init__(Status.NOT_SUPPORTED, f"the simulator does not model {what}")


class FaultError(Exception):
    """Ends work on the device, and leaves its context with a sticky error."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def require(condition: object, status: int = Status.INVALID_VALUE, reason: str = "") -> None:
    if not condition:
        raise CallError(status, reason)

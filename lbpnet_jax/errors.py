"""The exceptions and reason codes that users see, and their formatting."""

import enum
import signal
from collections.abc import Mapping

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class UserError(Exception):
    """An error in the user's input or environment. The message is one line with the cause and the fix."""

    def __init__(self, message: str) -> None:
        super().__init__(_truncate_message(message))


class WorkdirConflictError(UserError):
    """The workdir belongs to another job, config or data set, and must not be modified."""


class ReasonCode(enum.StrEnum):
    """Why a capture is `unassessed`. The values are stable, unlike the text of the reason."""

    NONE = ""
    """The capture was assessed."""
    UNREADABLE = "unreadable"
    """The file is missing, damaged or in an unsupported format."""
    AMBIGUOUS = "ambiguous"
    """The input has several interpretations, such as two video streams or an unknown pixel range."""
    NOT_A_CAPTURE = "not_a_capture"
    """The file is a heat map that this package wrote."""
    TOO_LARGE = "too_large"
    """The capture exceeds a limit on bytes, pixels or frames."""
    TOO_SMALL = "too_small"
    """The image or the face is below the minimum size."""
    TOO_DARK = "too_dark"
    """The image is uniformly black, or is underexposed."""
    OVEREXPOSED = "overexposed"
    """Too many of the face's pixels are saturated."""
    BLURRED = "blurred"
    """The face is out of focus or has motion blur."""
    BLURRED_BACKGROUND = "blurred_background"
    """The face is sharp and its surroundings are blurred, as by video call software."""
    NOT_UPRIGHT = "not_upright"
    """The face is upside down or sideways."""
    DISTORTED = "distorted"
    """The image was resized to another aspect ratio."""
    SWAPPED_CHANNELS = "swapped_channels"
    """The red and blue channels appear to be exchanged."""
    TIGHT_CROP = "tight_crop"
    """The frame has too little context around the face."""
    BLANK = "blank"
    """The image is uniform, and not black."""
    NO_COLOR = "no_color"
    """The detector requires a color camera."""
    NO_FACE = "no_face"
    """No face was detected."""
    TOO_MANY_FACES = "too_many_faces"
    """A frame exceeds the limit on faces."""
    NOT_A_FACE_CROP = "not_a_face_crop"
    """The detector was trained on face crops, and the image is a whole photo."""
    NO_FINGERPRINT = "no_fingerprint"
    """No friction ridges were detected."""
    PARTIAL_FINGERPRINT = "partial_fingerprint"
    """The fingerprint's area is below the detector's minimum."""
    WRONG_RESOLUTION = "wrong_resolution"
    """The stated resolution or the ridge period differs from the training sensor's."""
    WRONG_POLARITY = "wrong_polarity"
    """The fingerprint is inverted with respect to the training images."""
    OUT_OF_DISTRIBUTION = "out_of_distribution"
    """The features are far from those of the training images."""
    TOO_FEW_FRAMES = "too_few_frames"
    """Too few of a clip's frames could be assessed."""
    NO_REFERENCE = "no_reference"
    """A same-finger Siamese detector has no live reference for this finger."""
    NON_FINITE_OUTPUT = "non_finite_output"
    """The network's output is NaN or infinite."""


NEXT_STEPS: Mapping[ReasonCode, str] = {
    ReasonCode.UNREADABLE: "Save the capture again, or use a JPEG or PNG image.",
    ReasonCode.AMBIGUOUS: "Save one 8-bit image, or a video with one track, and try again.",
    ReasonCode.NOT_A_CAPTURE: "Use the original capture instead of its heat map.",
    ReasonCode.TOO_LARGE: "Use a smaller image or a shorter clip.",
    ReasonCode.TOO_SMALL: "Move closer to the camera, or use a higher resolution.",
    ReasonCode.TOO_DARK: "Add light, and check that nothing covers the camera or sensor.",
    ReasonCode.OVEREXPOSED: "Move out of direct light, or lower the camera's exposure.",
    ReasonCode.BLURRED: "Hold still, clean the lens and let the camera focus.",
    ReasonCode.BLURRED_BACKGROUND: "Turn off background blur, portrait mode and virtual backgrounds.",
    ReasonCode.NOT_UPRIGHT: "Rotate the camera or the image so that the face is upright.",
    ReasonCode.DISTORTED: "Face the camera, and keep the image's original aspect ratio.",
    ReasonCode.SWAPPED_CHANNELS: "Use white light, and check the image's channel order (RGB or BGR).",
    ReasonCode.TIGHT_CROP: "Move back from the camera, center the face, and send the uncropped frame.",
    ReasonCode.BLANK: "Check that nothing covers the camera or sensor, and try again.",
    ReasonCode.NO_COLOR: "Use a color camera, and turn off filters and night mode.",
    ReasonCode.NO_FACE: "Face the camera in good light, with the whole face in view.",
    ReasonCode.TOO_MANY_FACES: "Keep one person in view.",
    ReasonCode.NOT_A_FACE_CROP: "Crop the image to the face.",
    ReasonCode.NO_FINGERPRINT: "Place the finger flat on the sensor, and scan again.",
    ReasonCode.PARTIAL_FINGERPRINT: "Press the whole pad of the finger on the sensor, and scan again.",
    ReasonCode.WRONG_RESOLUTION: "Use the detector's training sensor, and do not resize the image.",
    ReasonCode.WRONG_POLARITY: "Invert the image, so that its ridges match those of the training images.",
    ReasonCode.OUT_OF_DISTRIBUTION: "Capture again with the device and settings of the training images.",
    ReasonCode.TOO_FEW_FRAMES: "Stay in view, in good light, for the whole recording.",
    ReasonCode.NO_REFERENCE: "Enroll a live capture of this finger first.",
    ReasonCode.NON_FINITE_OUTPUT: "Try another capture. If this recurs, train the detector again.",
}
"""For every code except `ReasonCode.NONE`, a sentence that tells the person what to do."""


class Unassessable(Exception):
    """Raised when a capture cannot be assessed. The message is for display only.

    Attributes:
        code: The machine-readable reason.
        faces: The number of detected faces, or None if detection did not run.
    """

    def __init__(self, code: ReasonCode, reason: str, faces: int | None = None) -> None:
        super().__init__(reason)
        self.code = code
        self.faces = faces

    def __reduce__(self) -> tuple[type["Unassessable"], tuple[ReasonCode, str, int | None]]:
        return Unassessable, (self.code, str(self), self.faces)

    def strip_traceback(self) -> "Unassessable":
        """Return a copy without the traceback, whose frames would hold references to the decoded image."""
        return Unassessable(self.code, str(self), self.faces)


class Interrupted(KeyboardInterrupt):
    """Raised on SIGINT or SIGTERM. `except Exception` does not catch a `KeyboardInterrupt`.

    Attributes:
        exit_status: 128 plus the signal's number.
    """

    def __init__(self, signal_number: int = signal.SIGINT) -> None:
        super().__init__(f"Stopped by {signal.Signals(signal_number).name}.")
        self.exit_status = 128 + signal_number


def get_choice[T](field: str, name: str, table: Mapping[str, T]) -> T:
    """Return `table[name]`.

    Args:
        field: The config field or flag that holds `name`, for the error message.
        name: The user's choice.
        table: The valid choices.

    Raises:
        UserError: If `name` is not in `table`.
    """
    if name not in table:
        raise UserError(f"{field} cannot be {name!r}. Choose from: {', '.join(list(table)[:60])}.")
    return table[name]


def create_missing_dependency_error(error: ModuleNotFoundError) -> UserError:
    return UserError(
        f"This needs {error.name}, which is not installed. A slim install only scores and serves pretrained "
        "detectors and .onnx exports. For anything else, install the full package in another environment."
    )


def format_error(error: Exception) -> str:
    """Return the one-line message of an expected error."""
    if isinstance(error, ModuleNotFoundError):
        return str(create_missing_dependency_error(error))
    if isinstance(error, OSError) and error.strerror:
        prefix = f"{error.filename}: " if error.filename else ""
        return _truncate_message(f"{prefix}{error.strerror}.")
    return _truncate_message(str(error))


def _truncate_message(message: str) -> str:
    """Elide the middle of a `message` over 1,500 characters, keeping the leading cause and trailing fix."""
    return message if len(message) <= 1500 else f"{message[:1000]} … {message[-400:]}"

"""Options that resolve ambiguities in a source's directory layout and labels."""

from typing import NamedTuple


class ReaderOptions(NamedTuple):
    """Options for reading a user's directory tree, manifest or score file.

    Attributes:
        layout: The role of each directory level above a live image, such as "label/subject/session".
        live_label: The numeric label of live samples, in a table whose labels are numbers.
        is_from_config: Whether the values come from config fields, rather than from a command's flags.
        uses_dataset_readers: Whether `DATASET_READERS` apply. False for a run that started before them.
    """

    layout: str = ""
    live_label: str = ""
    is_from_config: bool = True
    uses_dataset_readers: bool = True

    def format_flag(self, field: str, value: str) -> str:
        """Return the command-line argument that sets `field` to `value`, for use in an error message."""
        if self.is_from_config:
            return f"--config.data.{field}={value}"
        return f"--{field.replace('_', '-')}={value}"


DEFAULT_READER_OPTIONS = ReaderOptions()

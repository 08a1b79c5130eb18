"""The error that users are shown."""


class PosecastError(Exception):
    """A fault in what the user gave or has. Its text is one line that names the cause."""

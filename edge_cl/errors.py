"""The one exception that users see."""


class EdgeError(Exception):
    """A failure whose one-line message names the cause and, where there is one, the remedy."""

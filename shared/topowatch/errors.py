"""Errors that a user can act on. Each message is one line that names the cause."""


class TopowatchError(Exception):
    """The root of every error that topowatch raises on purpose."""


class InputError(TopowatchError):
    """A file, a tool's output or an argument cannot be read."""


class ConfigError(TopowatchError):
    """A configuration, key or token file is missing or wrong."""


class NotFoundError(InputError):
    """No node, cohort or finding goes by that name."""

"""The two kinds of fault that are the user's to mend. Their messages are shown without a traceback."""


class UsageError(Exception):
    """The call was wrong, so nothing can be done: exit status 2."""


class BadFile(Exception):
    """One input cannot be used and the others go on: exit status 1."""

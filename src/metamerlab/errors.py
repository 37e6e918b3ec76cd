"""The error that users are meant to read."""


class InputError(ValueError):
    """Something that the user supplied is wrong.

    The message names the file, the place and the cure. The command line prints it alone and
    exits with status 2.
    """

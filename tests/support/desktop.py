"""Windows' own keyboard, mouse and screen, as a person at the rig would use them."""

import ctypes
import sys

import numpy as np

from metamerlab.cli.app import main
from metamerlab.rig.backends import window

KEYS = {"escape": 0x1B, "space": 0x20, "1": 0x31, "end": 0x23, "num_2": 0x62}
"""Virtual keys. Sent without the flag of an extended key, End is the keypad's 1."""
KEY_UP, WM_CLOSE = 2, 0x10


def hold(name, flags=0):
    user32 = ctypes.windll.user32
    user32.keybd_event(KEYS[name], user32.MapVirtualKeyW(KEYS[name], 0), flags, 0)


def release(name):
    hold(name, KEY_UP)


def tap(name):
    hold(name)
    release(name)


def point_at(x, y):
    ctypes.windll.user32.SetCursorPos(x, y)


def close_window(title):
    user32 = ctypes.windll.user32
    assert user32.PostMessageW(user32.FindWindowW(None, title), WM_CLOSE, 0, 0)


def frame_file(path, mode):
    """A frame that two processes share, with its bottom row first."""
    return np.memmap(path, np.uint8, mode, shape=(1024, 1280, 3))


def watched_command(path):
    """Run the command, and read each frame back from OpenGL into `path` as it is flipped.

    A screenshot would show more, but Wine leaves pyglet's windows black on a virtual screen.
    """
    frame, open_window = frame_file(path, "r+"), window.open_window

    def open_watched(screen):
        opened = open_window(screen)
        from pyglet import gl

        def read_and_flip(flip=opened.winHandle.flip):
            gl.glReadPixels(0, 0, 1280, 1024, gl.GL_RGB, gl.GL_UNSIGNED_BYTE, frame.ctypes.data)
            flip()

        opened.winHandle.flip = read_and_flip
        return opened

    window.open_window = open_watched
    main()


if __name__ == "__main__":
    watched_command(sys.argv.pop(1))

"""What each Python process needs under Wine 8, and would not need on Windows."""

import ctypes
import sys
import types

# Wine lacks a function that pyserial binds to list the serial ports, so it finds none.
ports = types.ModuleType("serial.tools.list_ports_windows")
ports.comports = lambda include_links=False: []
sys.modules[ports.__name__] = ports

# Wine's desktop inherits the pipes of the first process to ask for it, and holds them open.
# That must be pytest itself, and not a command whose output a test is waiting for.
ctypes.windll.user32.GetDesktopWindow()

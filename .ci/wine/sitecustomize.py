"""Wine 8 lacks a function that pyserial binds to list the serial ports, so it finds none."""

import sys
import types

ports = types.ModuleType("serial.tools.list_ports_windows")
ports.comports = lambda include_links=False: []
sys.modules[ports.__name__] = ports

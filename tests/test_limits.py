import json
import subprocess
import sys

import pytest
from support import limits


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")
def test_input_just_past_each_limit_is_refused_under_a_memory_cap():
    done = subprocess.run([sys.executable, limits.__file__], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = {name: rest for name, *rest in map(json.loads, done.stdout.splitlines())}
    for name, (words, _) in limits.QUICK.items():
        status, message, _ = found[name]
        assert status == 2 and words in message, (name, status, message)

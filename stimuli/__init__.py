import os

# By default torch's idle threads spin for long, so two programs on one machine stall each other.
# This has effect only if torch has not yet been imported.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
if os.environ["OMP_WAIT_POLICY"] == "PASSIVE":
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")  # Only between back-to-back operations.

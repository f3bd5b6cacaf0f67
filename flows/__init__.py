"""Prefect flows over the cloudtracks library."""

import os

# Prefect reads these as it is imported, and otherwise reports usage to its makers.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
# A flow with no server starts one, which on a busy machine takes more than the 20 s that Prefect allows.
os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "300")

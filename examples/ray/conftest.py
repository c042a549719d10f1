import os
from pathlib import Path

import pytest

# Keeps the cluster on the loopback interface, without telemetry. Ray reads these on import.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"


@pytest.fixture(autouse=True)
def cluster_config(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Without this file Ray asks the clouds' metadata services where it runs, telemetry or not."""
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    monkeypatch.setenv("HOME", str(tmp_path))

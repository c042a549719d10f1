import os

# Keeps the cluster on the loopback interface, without telemetry. Ray reads these on import.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"

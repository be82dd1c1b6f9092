"""The training workflow. Its entry point is `run.train`."""

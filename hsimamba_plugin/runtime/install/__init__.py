"""Installing the engine's packages into a private virtual environment."""

"""Running the engine in a child process or in this one, and installing its packages."""

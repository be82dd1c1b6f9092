"""The implementation of the remote objects in `protocol`, and the installation self-test."""

"""Operates the dock with simulated mouse and keyboard input, with or without the desktop."""

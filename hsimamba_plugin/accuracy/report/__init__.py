"""The accuracy report: its content, and its HTML, JSON and CSV formats."""

"""Quoting of a command line for the user's shell."""

import os
import re
import shlex
import sys
from collections.abc import Sequence


def format_command_line(arguments: Sequence[str]) -> str:
    """Join `arguments`, quoted for a POSIX shell, or on Windows for PowerShell or cmd."""
    if sys.platform != "win32":
        return shlex.join(arguments)
    quote = _quote_for_powershell if _is_powershell() else _quote_for_cmd
    return " ".join(map(quote, arguments))


def _is_powershell() -> bool:
    # PowerShell adds the user's Documents directory to PSModulePath, and cmd sets PROMPT.
    has_user_modules = "documents" in os.environ.get("PSMODULEPATH", "").lower()
    return has_user_modules and "PROMPT" not in os.environ


def _quote_for_powershell(argument: str) -> str:
    if re.fullmatch(r"\w[\w.:-]*", argument):
        return argument
    # PowerShell also treats typographic single quotes as delimiters.
    escaped = re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", argument)
    return f"'{escaped}'"


def _quote_for_cmd(argument: str) -> str:
    if re.fullmatch(r"[\w.:/\\-]+", argument):
        return argument
    # A backslash before a quote would escape it, and cmd expands %NAME% even inside quotes.
    escaped = re.sub(r'(\\*)("|$)', r"\1\1\2\2", argument).replace("%", '"^%"')
    return f'"{escaped}"'

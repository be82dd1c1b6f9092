import sys

from hsimamba_plugin.accuracy.report.shell import format_command_line


def test_format_command_line_quotes_for_cmd_on_windows(monkeypatch):
    arguments = ["run", "A=C:\\my scenes\\a.gpkg|layername=b", 'B=5%&"x"', "C=D:\\"]
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        actual = format_command_line(arguments)
    assert actual == 'run "A=C:\\my scenes\\a.gpkg|layername=b" "B=5"^%"&""x""" "C=D:\\\\"'


def test_format_command_line_quotes_for_powershell_when_started_from_it(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setenv("PSMODULEPATH", "C:\\Users\\a\\Documents\\PowerShell\\Modules")
        patch.delenv("PROMPT", raising=False)
        actual = format_command_line(["run", "--", "A=O'Brien $x|b"])
    assert actual == "run '--' 'A=O''Brien $x|b'"

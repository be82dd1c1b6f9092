"""Sanitisation of text in files that users share: reports, models and tables."""

import re
from urllib.parse import unquote

_DATABASE_CONNECTION = re.compile(
    r"(PG|MSSQL|MYSQL|OCI|georaster):|dbname=|service=", re.IGNORECASE
)


def redact_path(source: str) -> str:
    """Return the file name of a data source, without directories, host, credentials or query.

    Args:
        source: A path, a URL, or a GDAL or QGIS source string. A layer or subdataset name in it
            is retained. Inline XML and database connections become "unnamed source".
    """
    if source.lstrip().startswith("<") or _DATABASE_CONNECTION.match(source):
        return "unnamed source"
    if subdataset := re.fullmatch(r'(\w{2,}):"(.+)"(:[^"]*)?', source):
        driver, path, variable = subdataset.groups(default="")
        return f'{driver}:"{redact_path(path)}"{variable}'
    if delimited_text := re.fullmatch(r"delimitedtext://file:([^?]*)(.*)", source):
        path, parsing_options = delimited_text.groups()
        return f"delimitedtext://file:{redact_path(path)}{parsing_options}"

    path, separator, layer_options = source.partition("|")
    if encoded_url := re.search(r"/vsi\w+\?(?:.*&)?(?:url|file)=([^&]*)", path):
        path = unquote(encoded_url[1])
    if "://" in path or path.startswith("/vsi"):
        path = re.sub(r"\?.*|://[^/]*@", "", path)
    file_name = re.split(r"[/\\]", path.rstrip("/\\"))[-1]
    return file_name + separator + layer_options


def redact_message(text: str, *sources: str) -> str:
    """Return `text` without the directories of `sources` and without the query of any URL."""
    for source in sources:
        text = text.replace(source, redact_path(source))
        if directory := re.match(r".+[/\\]", source.partition("?")[0]):
            text = text.replace(directory[0], "")
    return re.sub(r"\?\S*=\S*", "", text)


def escape_csv_formula(text: str) -> str:
    """Insert an apostrophe wherever a spreadsheet would evaluate `text` as a formula.

    That includes the position after a semicolon, tab or line break, where a spreadsheet may start
    a new cell. Negative integers are unchanged.
    """
    if re.fullmatch(r"-\d+", text):
        return text
    return re.sub(r"(^|[;\t\r\n])(?=[ \"]*[=+\-@])", r"\1'", text)


def unescape_csv_formula(cell: str) -> str:
    """Remove from `cell` the apostrophes that `escape_csv_formula` inserts."""
    return re.sub(r"(^|[;\t\r\n])'(?=[ \"]*[=+\-@])", r"\1", cell)

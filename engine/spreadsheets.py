"""The apostrophe that keeps a spreadsheet from running text in a CSV file as a formula."""

import re

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_PLAIN_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")


def guarded(text: str) -> str:
    """Text that already starts with apostrophes before such a sign gets one more, so that none is lost."""
    return f"'{text}" if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text

"""Credentials come from the environment alone. These keep them out of whatever is stored or shown."""

import os
import re

_IN_A_URL = re.compile(r"(?<=://)[^/\s@:]*:(?!\d+/)\S*@")
_SECRET_NAME = re.compile(r"(SECRET|SECRET_ACCESS_KEY|TOKEN|PASSWORD)$")
_SHORTEST = 12
"""A shorter value, such as a test server's password, may also be a bucket's name or an ordinary word."""


def redact(text: str) -> str:
    """Without the passwords of URLs, and without the values of variables such as AWS_SECRET_ACCESS_KEY."""
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name) and len(value) >= _SHORTEST:
            text = text.replace(value, f"${name}")
    return _IN_A_URL.sub("", text)


def holds_secret(text: str) -> bool:
    return redact(text) != text

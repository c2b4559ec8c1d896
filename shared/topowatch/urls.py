"""Which collector addresses a token may be sent to."""

import ipaddress
from urllib.parse import urlsplit


def is_loopback(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def check_url(url: str, site_provides_tls: bool) -> None:
    """Raises `ValueError` with the user's message."""
    if "@" in url:
        raise ValueError("collector: the URL must hold no user name or password; the token goes in token_file")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable() or set(url) & set(" ?#"):
        raise ValueError(f"collector: {url!r} is not a URL such as https://collector.example.org:9473")
    if parts.scheme == "http" and not is_loopback(url) and not site_provides_tls:
        raise ValueError(
            f"collector: {url} would carry the token in the clear; use https, "
            "or set site_provides_tls = true where a proxy or the network encrypts"
        )

"""Proxy configuration from the environment."""

from urllib.request import getproxies, proxy_bypass


def get_proxy_url(scheme: str, host: str) -> str | None:
    """Return the proxy URL for `host`, or None. It may contain a user name and password."""
    proxy = None if proxy_bypass(host) else getproxies().get(scheme)
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"

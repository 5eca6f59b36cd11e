"""Which addresses a crawl may reach, and how it names its operator to them."""

import re
from collections.abc import Collection, Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from string import punctuation
from urllib.parse import quote, urlsplit

from gunset import __version__
from gunset.core.errors import GunsetError
from gunset.crawlers.outcome import Failure

CONTACT_REMEDY = "set `contact:` in datasets.yaml, or pass --contact, with your own email address or URL"
_CONTACT = re.compile(r"[^\s@]+@[^\s@]+\.[^\s@]+|https?://\S+")
_NAT64 = ip_network("64:ff9b::/96")


def web_address(typed: str) -> str:
    """Return an address as people type it, completed; raise ValueError if it is none that we fetch."""
    url = typed.strip()
    if re.match(r"[\w-]+(\.[\w-]+)+(:\d+)?(/|$)", url):
        url = f"https://{url}"
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("write a web address, starting with https:// or http://")
    parts.hostname.encode("idna")  # Its UnicodeError, for a name such as a..b, is a ValueError.
    if "@" in parts.netloc:
        raise ValueError("leave the user name and password out of the address, which is kept with each image")
    return parts._replace(path=parts.path or "/", fragment="").geturl()


def is_web_address(url: str | None) -> bool:
    try:
        return url is not None and bool(web_address(url)) and url.startswith(("http://", "https://"))
    except ValueError:
        return False


def host_of(url: str) -> str:
    return urlsplit(url).hostname or ""


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_within(host: str, domains: Iterable[str]) -> bool:
    return any(f".{host}".endswith(f".{domain}") for domain in domains)


def named_hosts(urls: Iterable[str], private_hosts: Iterable[str]) -> set[str]:
    """Return the hosts that may be private. A list that spans the web may be a stranger's, so it names none."""
    hosts = set(map(host_of, urls))
    own = hosts if len(hosts) == 1 or all(map(is_loopback, hosts)) else set()
    return own | {host.lower() for host in private_hosts}


def require_contact(contact: str | None, hosts: Iterable[str]) -> None:
    if contact and not (contact.isprintable() and _CONTACT.search(contact)):
        raise GunsetError(f"The contact {contact!r} is no email address or URL on one line; {CONTACT_REMEDY}.")
    if not contact and (remote := sorted(host for host in hosts if not is_loopback(host))):
        raise GunsetError(f"gunset tells {remote[0]} who is fetching from it, and has no contact; {CONTACT_REMEDY}.")


def user_agent(contact: str | None) -> str:
    return f"gunset/{__version__} ({header_text(contact or 'local use')})"


def header_text(text: str) -> str:
    return quote(text, safe=f"{punctuation} ")


def check_addresses(host: str, addresses: Collection[str], named_hosts: Collection[str], contact: str | None) -> None:
    """Raise a Failure unless `host`, which resolves to `addresses`, may be contacted."""
    for address in map(_unwrap, addresses):
        if host not in named_hosts and (not address.is_global or address.is_multicast):
            message = f"{host} has the private address {address}; if it is yours, add it to private_hosts"
            raise Failure("private_address", message)
        if not contact and not address.is_loopback:
            raise Failure("no_contact", f"{host} is not on this machine; {CONTACT_REMEDY}")


def _unwrap(text: str) -> IPv4Address | IPv6Address:
    """Return the IPv4 address that an IPv6 one stands for, if it does."""
    address = ip_address(text)
    if isinstance(address, IPv4Address):
        return address
    return IPv4Address(address.packed[-4:]) if address in _NAT64 else address.ipv4_mapped or address

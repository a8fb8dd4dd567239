"""Choose the site's address, and start its processes under a supervisor."""

import http.client
import ipaddress
import socket
from dataclasses import dataclass

import psutil
from django.conf import settings

from evolgan_core.errors import UserError
from evolgan_study.scaled_out import MISSING_SECRET_KEY_MESSAGE
from evolgan_study.server.supervisor import Supervisor

VIRTUAL_INTERFACE_PREFIXES = ("docker", "br-", "veth", "virbr", "utun", "tun")


@dataclass(frozen=True)
class Site:
    # The IP address to listen on, never a host name.
    host: str
    port: int

    @property
    def url(self) -> str:
        """The base URL for other machines."""
        host = _get_network_address() if ipaddress.ip_address(self.host).is_unspecified else self.host
        return settings.PUBLIC_URL or f"http://{f'[{host}]' if ':' in host else host}:{self.port}"

    def is_healthy(self) -> bool:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        connection = http.client.HTTPConnection(host, self.port, timeout=5)
        try:
            connection.request("GET", "/health", headers={"Host": "localhost"})
            return connection.getresponse().status == 200
        except OSError, http.client.HTTPException:
            return False
        finally:
            connection.close()


def resolve_site(host: str, port: int) -> Site:
    """Resolve `host`, and check that `port` is free: granian would share a port that is in use. 0 selects any port."""
    try:
        family, _, _, _, address = socket.getaddrinfo("127.0.0.1" if host == "localhost" else host, port)[0]
        with socket.create_server(address, family=family) as probe:
            return Site(*probe.getsockname()[:2])
    except (OSError, OverflowError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"Cannot listen on {host}, port {port}: {reason}. Choose another with --port.") from error


def start_site(supervisor: Supervisor, site: Site, with_worker: bool) -> None:
    """Return once the site is healthy, or the supervisor is interrupted."""
    if settings.STORAGE_URL and not settings.SECRET_KEY_IS_SHARED:
        raise UserError(MISSING_SECRET_KEY_MESSAGE)
    if with_worker:
        supervisor.start_worker()
    variables = {}
    if not settings.PUBLIC_URL and not ipaddress.ip_address(site.host).is_loopback:
        # Clients on the network may use any of this machine's host names, and links on staff pages must work for them.
        variables = {"EVOLGAN_PUBLIC_URL": site.url, "EVOLGAN_ALLOWED_HOSTS": "*"}
    elif site.host not in ("127.0.0.1", "::1"):
        variables = {"EVOLGAN_ALLOWED_HOSTS": ",".join([*settings.ALLOWED_HOSTS, site.host])}
    web_server = supervisor.start_web_server(site.host, site.port, variables)
    while supervisor.poll_children() and not site.is_healthy():
        pass
    web_server.mark_healthy()


def _get_network_address() -> str:
    """Return the IPv4 address of an active interface, preferably a physical one, or else the host name."""
    active_names = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    interfaces = psutil.net_if_addrs()
    for name in sorted(interfaces, key=lambda name: name.startswith(VIRTUAL_INTERFACE_PREFIXES)):
        for entry in interfaces[name] if name in active_names else []:
            if entry.family == socket.AF_INET and not ipaddress.ip_address(entry.address).is_loopback:
                return entry.address
    return socket.gethostname()

"""HTTP load, cheap enough not to be what is measured. Each request has its own connection, as each node's has."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

TIMEOUT_SECONDS = 300


def request(method, path, body, **headers):
    headers |= {"Host": "127.0.0.1", "Connection": "close", "Content_Length": len(body)}
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"{method} {path} HTTP/1.1\r\n{lines}\r\n".encode() + body


def send_all(url, requests, clients, ca_file=None):
    """Every request must succeed."""
    address = urlsplit(url).hostname, urlsplit(url).port
    tls = ca_file and ssl.create_default_context(cafile=ca_file)

    def send(share):
        for one in share:
            plain = socket.create_connection(address, TIMEOUT_SECONDS)
            with tls.wrap_socket(plain, server_hostname=address[0]) if tls else plain as connection:
                connection.sendall(one)
                answer = connection.makefile("rb").read()
            assert answer.startswith(b"HTTP/1.1 20"), answer

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(send, (requests[client::clients] for client in range(clients))))


def get(url, path, **headers):
    """The body as it came, without decompressing it."""
    with build_opener(ProxyHandler({})).open(Request(url + path, headers=headers), timeout=TIMEOUT_SECONDS) as answer:
        return answer.read()


def scrape(url):
    return get(url, "/metrics", **{"Accept-Encoding": "gzip"})

"""A resolver for child processes that knows only the names in MOCK_HOSTS, all of them on loopback.

A name with several addresses gives the next one at each look-up, as in DNS rebinding.
"""

import json
import os
import socket

_hosts = json.loads(os.environ["MOCK_HOSTS"])
_look_up = socket.getaddrinfo


def _look_up_mocked(host, *arguments, **keywords):
    if answers := _hosts.get(host):
        host = answers.pop(0) if len(answers) > 1 else answers[0]
    if not host.startswith("127."):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
    return _look_up(host, *arguments, **keywords)


socket.getaddrinfo = _look_up_mocked

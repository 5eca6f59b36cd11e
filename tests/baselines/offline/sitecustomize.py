"""A mock of a machine with no network: every attempt to reach it is written down, and fails before it starts."""

import os
import sys


def refuse(event, arguments):
    is_curl = event == "subprocess.Popen" and os.path.basename(str(arguments[0])) == "curl"
    if is_curl or event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect"):
        with open(os.environ["NETWORK_ATTEMPTS"], "a") as attempts:
            print(event, arguments, file=attempts)
        raise OSError("Network is unreachable")


sys.addaudithook(refuse)

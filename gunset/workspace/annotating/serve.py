"""`gunset annotate serve` and `invite`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gunset.annotation.client import connect
from gunset.annotation.server import Running, new_password, run_server, saved_login
from gunset.core.errors import GunsetError
from gunset.core.files import PathLike
from gunset.workspace.annotating.servers import open_server, server_folder
from gunset.workspace.project import find_config


class Account(NamedTuple):
    """`password` is None where the account was there already."""

    email: str
    password: str | None
    url: str


@contextmanager
def annotate_serve(
    *, port: int = 8080, public_url: str | None = None, workspace: PathLike | None = None
) -> Iterator[Running]:
    """Run the workspace's own Label Studio for as long as the block lasts."""
    folder = server_folder(find_config(workspace).path.parent)
    with run_server(folder, port, public_url) as running:
        # The server knows the images' folder by its whole path, and the workspace may have been moved.
        with connect(running.login.url, running.login.token, folder) as client:
            for project in client.list_projects():
                client.show_images(project.id)
        yield running


def annotate_invite(email: str, *, workspace: PathLike | None = None) -> Account:
    """Give an annotator an account, whose password is returned and kept nowhere. No mail is sent."""
    email = email.strip().lower()
    if not re.fullmatch(r"[^@\s]+@[^@\s]+\.[^@\s]+", email):
        raise GunsetError(f"'{email}' is not an email address, which Label Studio needs as an account's name.")
    with open_server(find_config(workspace).path.parent) as client:
        login = saved_login(client.folder) if client.folder else None
        url = (login and login.public_url) or client.url
        if email in client.emails.values():
            return Account(email, None, url)
        client.sign_up(email, password := new_password())
        return Account(email, password, url)

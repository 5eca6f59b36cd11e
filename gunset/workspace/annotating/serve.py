"""`gunset annotate serve` and `invite`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gunset.annotation.client import connect
from gunset.annotation.server import OWNER, Running, new_password, run_server
from gunset.core.errors import GunsetError, suggest
from gunset.core.files import PathLike
from gunset.workspace.annotating.servers import erase_from_batches, open_server, public_address, server_folder
from gunset.workspace.project import Project, find_config, open_workspace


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
            with open_workspace(workspace, writing=False) as (file, catalogue):  # What was removed while it was off.
                erase_from_batches([Project(name, file, catalogue) for name in file.config.datasets], client)
        yield running


def annotate_invite(email: str, *, reset: bool = False, workspace: PathLike | None = None) -> Account:
    """Give an annotator an account, whose password is returned and kept nowhere. No mail is sent.

    With `reset`, one who has an account gets a new password.
    """
    email = email.strip().lower()
    if not re.fullmatch(r"[^@\s]+@[^@\s]+\.[^@\s]+", email):
        raise GunsetError(f"'{email}' is not an email address, which Label Studio needs as an account's name.")
    with open_server(find_config(workspace).path.parent) as client:
        url, password, has_account = public_address(client), new_password(), email in client.emails.values()
        if reset and not has_account:
            raise GunsetError(f"{email} has no account; {suggest(email, filter(None, client.emails.values()))}")
        if reset and client.folder is None:
            raise GunsetError(f"{url} is not gunset's server; run 'label-studio reset_password' on its machine.")
        if reset and email == OWNER:
            raise GunsetError("The owner's password is the one that 'gunset annotate serve' prints.")
        if has_account and not reset:
            return Account(email, None, url)
        (client.set_password if reset else client.sign_up)(email, password)
        return Account(email, password, url)

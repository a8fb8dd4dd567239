"""List what the product offers, from its own registries, and the cases that measure it."""

import inspect
from collections.abc import Iterator

from django.core.management import get_commands, load_command_class

from benchmarks.sweep.api import list_api_cases
from benchmarks.sweep.client import list_client_cases
from benchmarks.sweep.commands import list_command_cases
from benchmarks.sweep.pages import list_page_cases
from benchmarks.sweep.site import Case

from evolgan_client import Client, Study
from evolgan_client.transport import Transport
from tests.support.api import list_operations
from tests.support.routes import get_named_routes

PRODUCT_APPS = ("console", "evolgan_study.server")


def list_cases() -> list[Case]:
    return [*list_page_cases(), *list_api_cases(), *list_client_cases(), *list_command_cases()]


def list_targets() -> dict[str, set[str]]:
    """Return the names of everything that needs a case, by kind."""
    return {
        "page": {name for name, _ in get_named_routes()},
        "api": set(list_operations()),
        "client": set(_list_client_methods()),
        "command": set(_list_commands()),
    }


def _list_commands() -> Iterator[str]:
    for name, app in get_commands().items():
        if app in PRODUCT_APPS:
            arguments = load_command_class(app, name).create_parser("", name)._actions
            actions = next((argument.choices for argument in arguments if argument.dest == "action"), None)
            yield from (f"{name} {action}" for action in actions) if actions else [name]


def _list_client_methods() -> Iterator[str]:
    """The methods of a client, of a study, and of their public attributes that hold a connection. Nothing is sent."""
    with Client("http://127.0.0.1", "unused") as client:
        handles = [client, Study(client._transport, "unused")]
    attributes = [value for handle in handles for value in vars(handle).values()]
    for receiver in handles + attributes:
        if isinstance(getattr(receiver, "_transport", None), Transport):
            names = (name for name, _ in inspect.getmembers(type(receiver), inspect.isfunction))
            yield from (f"{type(receiver).__name__}.{name}" for name in names if not name.startswith("_"))

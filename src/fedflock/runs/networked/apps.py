"""A standard ServerApp and ClientApp, for `flwr run` on a Flower deployment that already exists.

deploy/flower-app/pyproject.toml names them and lists the run's configuration.
"""

import shlex
import time
from pathlib import Path

from flwr.app import Context, Error, Message
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from fedflock.errors import FedflockError
from fedflock.federation.flower.grid import GridLine, from_content, to_content
from fedflock.federation.parties.folders import SiteFolder
from fedflock.federation.parties.management import site_name
from fedflock.federation.remote.post import Post
from fedflock.progress import Progress
from fedflock.runs.networked.joining import open_site
from fedflock.settings import resolve

server = ServerApp()
client = ClientApp()


@server.main()
def coordinate(grid: Grid, context: Context) -> None:
    from fedflock.runs.networked.coordinator import Coordinator, greet

    config, started = context.run_config, time.monotonic()
    settings = resolve(str(config["recipe"]) or None, shlex.split(str(config["set"])))
    out, count = Path(str(config["out"])), int(config["sites"])
    coordinator = Coordinator(settings, out, Progress(), started, bool(config["resume"]))
    if coordinator.finished():
        return
    chosen = coordinator.settings.federation
    post = Post(GridLine(grid, chosen.reply_megabytes * 2**20), chosen.deadline)
    nodes = post.wait_for(lambda ready: len(ready) >= count, chosen.wait)
    by_node = greet(post, nodes)
    post.addresses = {greeting.name: node for node, greeting in by_node.items()}
    if len(post.addresses) < max(count, len(by_node)):
        raise FedflockError(
            f"{len(post.addresses)} differently named sites answered: "
            f"start {count} SuperNodes, each with a site folder of its own."
        )
    invited = coordinator.invite(post.addresses)
    coordinator.run(post, {site: by_node[post.addresses[site]] for site in invited})


@client.query()
def respond(message: Message, context: Context) -> Message:
    """The node's configuration gives `site` and `data`, and may give `layout`, `set` and `out`."""
    config = {key: str(value) for key, value in context.node_config.items()}
    try:
        if missing := {"site", "data"} - config.keys():
            raise FedflockError(f"Give {' and '.join(sorted(missing))} in --node-config.")
        folder = SiteFolder(Path(config["site"]))
        if not folder.path.exists():
            folder.create(site_name(folder.path.name), None)
        with open_site(
            folder,
            Path(config["data"]),
            shlex.split(config.get("set", "")),
            {"data.layout": config.get("layout")},
            Path(config["out"]) if "out" in config else None,
            Progress(),
            announce=False,
        ) as responder:
            reply = responder.respond(from_content(message.content))
    except Exception as error:  # Flower would send its text, and any path in it, to the server.
        Progress().say(f"Error: {error}")
        return Message(Error(0, "See the site's own log."), reply_to=message)
    return Message(to_content(reply), reply_to=message)

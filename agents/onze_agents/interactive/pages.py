"""The files in `web/`, put together as pages that need nothing else."""

import base64
import collections
import html
import json
import string
from collections.abc import Iterable, Mapping
from importlib import resources
from typing import Any, TypeAlias

from onze.core.observations import View

Json: TypeAlias = dict[str, Any]

_WEB = resources.files(__package__) / "web"


def archive_page(games: Mapping[int, Json], view: View, favourite: str | None = None) -> str:
    """The viewer, with games by their numbers. Its list starts with the player `favourite`."""
    rows = [row for game in games.values() for row in game["by_player"]]
    counts = collections.Counter(row["name"] for row in rows)
    index = {
        "games": [{"number": n, "by_player": game["by_player"]} for n, game in games.items()],
        "players": sorted(counts, key=lambda name: (name != favourite, -counts[name])),
        "has_losses": any("loss" in row for row in rows),
        "are_leaks": all("is_leak" in game for game in games.values()),
        "view": str(view),
    }
    blocks = {"index": index} | {f"game-{i}": game for i, game in enumerate(games.values())}
    data = [
        f'<script type="application/json" id="{n}">{to_json(b)}</script>' for n, b in blocks.items()
    ]
    return _page("archive", "\n".join(data), connect="'none'")


def live_page() -> str:
    return _page("live", "", connect="'self'")


def _page(main: str, data: str, connect: str) -> str:
    assets = styles("viewer") + scripts(main, ["dom", "table", "analysis", "graph", "viewer"])
    template = string.Template((_WEB / "page.html").read_text(encoding="utf-8"))
    return template.substitute(assets=assets, data=data, connect=connect)


def styles(own: str) -> str:
    """The style sheets that all pages share, and then a page's own."""
    sheets = [(_WEB / f"{name}.css").read_text(encoding="utf-8") for name in ("base", "table", own)]
    return f"<style>{''.join(sheets)}</style>\n"


def scripts(main: str, imported: Iterable[str]) -> str:
    """A browser loads no module from beside a local file, so each travels as a data address."""
    addresses = {
        f"onze/{name}": data_address((_WEB / f"{name}.js").read_bytes(), "text/javascript")
        for name in (*imported, main)
    }
    return (
        f'<script type="importmap">{to_json({"imports": addresses})}</script>\n'
        f'<script type="module">import "onze/{main}";</script>'
    )


def data_address(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def in_a_frame(page: str, height: str) -> str:
    """A page as an element of another, whose styles and keys it does not share."""
    return (
        f'<iframe title="Onze\'s game viewer" sandbox="allow-scripts" srcdoc="{html.escape(page)}" '
        f'style="width:100%;height:{height};border:0"></iframe>'
    )


def to_json(content: Any) -> str:
    """ASCII, in which no name can end the element that holds it."""
    return json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")

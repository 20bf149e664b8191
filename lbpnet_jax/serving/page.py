"""The demo page, as one document with its script and the server's settings."""

import json
from importlib import resources

from lbpnet_jax.errors import NEXT_STEPS
from lbpnet_jax.serving.config import ServerConfig
from lbpnet_jax.serving.uploads import UPLOAD_TIMEOUT_SECONDS

PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
        "img-src data:; media-src blob:; connect-src 'self'"
    ),
    # Require cache revalidation, because the HTML embeds the detector threshold, which can change after a
    # server restart.
    "Cache-Control": "no-cache",
}


def render_page(threshold: float, config: ServerConfig) -> str:
    """Return the page's HTML. Its one URL is relative, so it works under any prefix."""
    settings = {
        "threshold": float(threshold),
        "maxBodyBytes": config.max_body_bytes,
        "fileTimeoutSeconds": UPLOAD_TIMEOUT_SECONDS + config.max_seconds,
        "needsToken": bool(config.token),
        "nextSteps": dict(NEXT_STEPS),
    }
    directory = resources.files(__package__)
    script = f"const SETTINGS = {json.dumps(settings)};\n{directory.joinpath('page.js').read_text('utf-8')}"
    html = directory.joinpath("page.html").read_text("utf-8")
    return html.replace("<script></script>", f"<script>\n{script}</script>")

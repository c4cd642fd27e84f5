"""The plotly package's own plotly.js, compressed once and cached for good by its version."""

import gzip
import re
from functools import cache
from importlib import metadata, resources

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import cache_control
from django.views.decorators.vary import vary_on_headers

VERSION = metadata.version("plotly")
# The bundle ends by starting some 50 kinds of trace, maps and 3D among them, which takes three
# quarters of its start. Every figure here is of lines and markers, which are built in.
_OTHER_TRACES = re.compile(rb"\.register\(\[(?:[\w$]+\(\),){30,}[\w$]+\(\)\]\)")


def source() -> bytes:
    bundle = resources.files("plotly").joinpath("package_data/plotly.min.js").read_bytes()
    return _OTHER_TRACES.sub(b".register([])", bundle, count=1)


@cache
def _compressed() -> bytes:
    return gzip.compress(source(), compresslevel=6)


@login_not_required
@cache_control(public=True, max_age=365 * 86400, immutable=True)
@vary_on_headers("Accept-Encoding")
def script(request: HttpRequest) -> HttpResponse:
    kind = "text/javascript; charset=utf-8"
    if "gzip" not in request.headers.get("Accept-Encoding", ""):
        return HttpResponse(source(), content_type=kind)
    return HttpResponse(_compressed(), content_type=kind, headers={"Content-Encoding": "gzip"})

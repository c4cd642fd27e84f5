"""Reads a request body that was sent in chunks, for the pages and the API alike."""

from collections.abc import Callable
from io import BytesIO

from django.conf import settings
from django.core.exceptions import BadRequest, RequestDataTooBig
from django.core.handlers.wsgi import WSGIRequest
from django.http import HttpRequest, HttpResponse, JsonResponse

Handler = Callable[[HttpRequest], HttpResponse]


def read_chunked_body(get_response: Handler) -> Handler:
    """Django treats a body without a Content-Length as empty.

    That is dangerous where the body is optional, because the request would go ahead without it.
    """

    def with_length(request: HttpRequest) -> HttpResponse:
        if "chunked" not in request.headers.get("Transfer-Encoding", "").lower():
            return get_response(request)
        # Gunicorn decodes the chunks. With a server that does not, reading could wait for ever.
        if not request.META.get("wsgi.input_terminated"):
            cause = "This web server cannot read a chunked body. Send it with a Content-Length."
            return JsonResponse({"detail": cause}, status=411)
        limit_bytes = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        try:
            body = request.META["wsgi.input"].read(limit_bytes + 1)
        except Exception as error:  # Each server has its own errors for a broken chunk.
            raise BadRequest("The chunked body is malformed or cut off.") from error
        if len(body) > limit_bytes:
            raise RequestDataTooBig("The chunked body is larger than the limit.")
        whole = {"wsgi.input": BytesIO(body), "CONTENT_LENGTH": str(len(body))}
        return get_response(WSGIRequest(request.META | whole))

    return with_length

"""The providers' errors and stream formats, as `Raw` replies for a `ProviderServer`."""

import json
import struct
import zlib

from model_server import Raw

KINDS = {  # The names of an error at Anthropic, Google and Bedrock.
    400: ("invalid_request_error", "INVALID_ARGUMENT", "ValidationException"),
    401: ("authentication_error", None, None),
    403: ("permission_error", "PERMISSION_DENIED", "AccessDeniedException"),
    404: ("not_found_error", "NOT_FOUND", "ResourceNotFoundException"),
    424: (None, None, "ModelErrorException"),
    429: ("rate_limit_error", "RESOURCE_EXHAUSTED", "ThrottlingException"),
    503: ("overloaded_error", "UNAVAILABLE", "ServiceUnavailableException"),
}


def refusal(provider, status, message, headers=None):
    (anthropic, google, bedrock), headers = KINDS[status], headers or {}
    if provider == "bedrock":
        return Raw(status, {"message": message}, {"x-amzn-errortype": bedrock, **headers})
    body = {
        "anthropic": {"type": "error", "error": {"type": anthropic, "message": message}},
        "google": {"error": {"code": status, "message": message, "status": google}},
        "azure": {"error": {"code": str(status), "message": message}},
    }
    status = 529 if (provider, status) == ("anthropic", 503) else status
    return Raw(status, body[provider], headers)


def wrong_key(provider, key):
    status = {"google": 400, "bedrock": 403}.get(provider, 401)
    return refusal(provider, status, f"API key not valid: {key}")


def stream_error(provider):
    """A stream that has begun with the status 200, and then reports a fault that may pass."""
    match provider:
        case "bedrock":
            start = "messageStart", {"role": "assistant"}
            return aws_events([start, ("modelStreamErrorException", {"message": "Try again"})])
        case "google":
            return Raw(200, [refusal(provider, 503, "Try again").body])
        case "anthropic":
            return events([refusal(provider, 503, "Try again").body])
    error = {"type": "too_many_requests", "code": "no_capacity", "message": "Try again"}
    return events([{"type": "error", "error": error}])


def events(items):
    text = "".join(f"event: {item['type']}\ndata: {json.dumps(item)}\n\n" for item in items)
    return Raw(200, text, {"content-type": "text/event-stream"})


def aws_events(items):
    body = b"".join(_frame(*item) for item in items)
    return Raw(200, body, {"content-type": "application/vnd.amazon.eventstream"})


def _frame(kind, payload):
    """One message of AWS's binary event stream: lengths, headers, payload and checksums."""
    group = b"exception" if kind.endswith("Exception") else b"event"
    fields = {b":%s-type" % group: kind.encode(), b":message-type": group}
    head = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value
        for name, value in fields.items()
    )
    data = json.dumps(payload).encode()
    message = struct.pack(">II", len(head) + len(data) + 16, len(head))
    message += struct.pack(">I", zlib.crc32(message)) + head + data
    return message + struct.pack(">I", zlib.crc32(message))

"""A file server with range requests that can misbehave. Run in the folder to serve.

It is a process of its own because GDAL holds Python's lock during some requests.
A path's first part names the behaviour: /ok/a.tif, /flaky/a.tif and so on. As an S3
endpoint, that part is the bucket.
"""

import re
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PAID_BUCKETS = ("paid", "usgs-landsat", "eodata")
UNSIGNED = {"private": 409, "login": 401}
requests, sent = Counter(), Counter()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        route, _, query = self.path.partition("?")
        _, mode, name = route.split("/", 2)
        if mode == "sent":
            return self.reply(200, str(sent[name]).encode())
        requests[route] += 1
        data = Path(name).read_bytes() if Path(name).is_file() else None
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        is_pixels = bool(wanted and data and int(wanted[1]) > len(data) // 2)
        fails_now = requests[route] in (1, 5, 8)
        if data is None:
            return self.reply(404)
        if (
            mode == "forbidden"
            or (mode == "expiring" and is_pixels)
            or (mode == "signed" and not query)
        ):
            return self.reply(403)
        if mode in PAID_BUCKETS and self.headers.get("x-amz-request-payer") != "requester":
            return self.reply(
                403, b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
            )
        if mode in UNSIGNED and not query:
            return self.reply(UNSIGNED[mode])
        requests["pixels"] += is_pixels
        if mode == "stumbling" and is_pixels and requests["pixels"] <= 3:
            return self.reply(503)
        if (mode == "busy" and fails_now) or (mode == "down" and is_pixels):
            return self.reply(503)
        if mode == "dropping" and fails_now:
            return None
        is_cut = (mode == "cutting" and fails_now) or (mode == "broken" and is_pixels)
        if not wanted:
            return self.reply(200, data, is_cut)
        part = data[int(wanted[1]) : int(wanted[2]) + 1]
        sent[name] += len(part)
        span = f"bytes {wanted[1]}-{int(wanted[1]) + len(part) - 1}/{len(data)}"
        return self.reply(206, part, is_cut, span)

    do_HEAD = do_GET

    def reply(self, status, body=b"", is_cut=False, span=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Accept-Ranges", "bytes")
        if span:
            self.send_header("Content-Range", span)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if is_cut else body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        print(server.server_port, flush=True)
        server.serve_forever()

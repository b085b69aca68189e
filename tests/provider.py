"""A real HTTP server on loopback that answers as a test tells it to."""

import json
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Reply:
    status: int = 200
    body: object = ""
    headers: dict = field(default_factory=dict)


@dataclass
class Seen:
    path: str
    query: dict
    at: float
    status: int = 0


def too_many(seconds):
    return Reply(429, headers={"Retry-After": str(seconds)})


class Provider(ThreadingHTTPServer):
    """Gives the replies in `script` first, then whatever `answer(request)` returns."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = deque()
        self.answer = lambda request: Reply(body=[{"id": request.query.get("id", "a"), "value": 1.5}])
        self.per_second = None
        self.requests = []
        self._accepted = deque()
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Killed clients drop their connections."""

    def reply_to(self, target):
        url = urlsplit(target)
        with self._lock:
            request = Seen(url.path, dict(parse_qsl(url.query)), time.time())
            self.requests.append(request)
            reply = self.script.popleft() if self.script else self._over_the_limit(request.at)
        reply = reply or self.answer(request)
        request.status = reply.status
        return reply

    def _over_the_limit(self, now):
        while self._accepted and self._accepted[0] <= now - 1:
            self._accepted.popleft()
        if self.per_second and len(self._accepted) >= self.per_second:
            return too_many(1)
        return self._accepted.append(now)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        reply = self.server.reply_to(self.path)
        body = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        self.send_response(reply.status)
        for name, value in {**reply.headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass

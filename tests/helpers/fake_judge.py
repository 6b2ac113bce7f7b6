"""A fake OpenAI-compatible server that acts as an LLM judge, served on the loopback interface."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def build_completion(content, finish_reason="stop", **message):
    """Return the body of a chat completion. `content` is serialized if it is a dict."""
    message["content"] = json.dumps(content) if isinstance(content, dict) else content
    choice = {"finish_reason": finish_reason, "message": message}
    return {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}


class FakeJudge(ThreadingHTTPServer):
    """Responds with the queued `faults` first, then with the result of `rate`.

    `rate` receives the item, a dict with `source` and `translation`. It returns a score for every criterion,
    a dict or string as the reply's content, or a tuple of status, body and optional headers. A fault is such
    a value, or a function like `rate`. `requests` holds the request bodies.
    """

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.rate = lambda item: 80
        self.requests, self.faults, self.delay_seconds = [], [], 0
        self.lock, self.active_count, self.max_active_count = threading.Lock(), 0, 0

    @property
    def items(self):
        return [json.loads(request["messages"][-1]["content"]) for request in self.requests]

    def write_configuration(self, home, name="judge", **settings):
        """Write engines.toml with this server as the table `name`. A setting's value is a number or text."""
        table = {"type": "openai", "url": self.url, "model": "fake"} | settings
        lines = [f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in table.items())]
        home.mkdir(parents=True, exist_ok=True)
        (home / "engines.toml").write_text("\n".join(lines) + "\n", encoding="utf-8")

    def build_response(self, request):
        with self.lock:
            self.requests.append(request)
            reply = self.faults.pop(0) if self.faults else self.rate
            self.active_count += 1
            self.max_active_count = max(self.max_active_count, self.active_count)
        time.sleep(self.delay_seconds)
        if callable(reply):
            reply = reply(json.loads(request["messages"][-1]["content"]))
        with self.lock:
            self.active_count -= 1
        if isinstance(reply, int | float):
            properties = request["response_format"]["json_schema"]["schema"]["properties"]
            criteria = properties.get("scores", {}).get("properties", ())
            reply = {"errors": [], "scores": dict.fromkeys(criteria, reply)}
        return reply if isinstance(reply, tuple) else (200, build_completion(reply))


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def handle(self):
        with suppress(ConnectionError):  # the client timed out or was killed
            super().handle()

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, body, *headers = self.server.build_response(request)
        content = json.dumps(body).encode()
        self.send_response(status)
        for name, value in dict(*headers, **{"Content-Length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def run_fake_judge(home, name="judge", **settings):
    """Run a FakeJudge, configure it in `home`/engines.toml with `settings`, and yield it."""
    with FakeJudge() as server:
        server.write_configuration(home, name, **settings)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

import json
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Extender(ThreadingHTTPServer):
    """Answers each verb with a function of the request. A number is an HTTP status, and bytes are sent as they are."""

    def __init__(self, answers, tls):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answers = answers
        self.requests = []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/scheduler"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)

    def config(self, **more):
        return {"urlPrefix": self.url, "weight": 1, **{f"{verb}Verb": verb for verb in self.answers}, **more}

    def received(self, verb):
        return [request for each, request in self.requests if each == verb]

    def handle_error(self, request, client_address):
        """A scheduler that has timed out has hung up."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        verb = self.path.removeprefix("/scheduler/")
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((verb, request))
        answer = self.server.answers[verb](request)
        self.send_response(answer if isinstance(answer, int) else 200)
        self.end_headers()
        self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def extender():
    with ExitStack() as stack:

        def start(tls=None, **answers):
            server = stack.enter_context(Extender(answers, tls))
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start

"""A web service for a task model: python serve.py MODEL PORT. POST it a JSON list of texts."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from polyseme import PolysemeError, tasks

MOST_BYTES = 1_000_000
model = tasks.load(sys.argv[1], threads=1)  # each request has a thread of its own


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        try:
            if not 0 < (size := int(self.headers.get("Content-Length", 0))) <= MOST_BYTES:
                raise ValueError(f"Send a JSON list of up to {MOST_BYTES:,} bytes.")
            status, reply = 200, model.predict(json.loads(self.rfile.read(size)))
        except (ValueError, PolysemeError) as error:
            status, reply = 400, {"error": str(error)}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Handler)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()

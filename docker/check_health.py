"""The proxy's health check. It is a file because podman splits a check's words at spaces."""

import http.client
import os
import sys

api = http.client.HTTPConnection("127.0.0.1", int(os.environ["COPILOT_PROXY_PORT"]))
api.request("GET", "/health")
sys.exit(api.getresponse().status != 200)

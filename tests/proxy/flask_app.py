"""A server for Flask's own, and for gunicorn."""

import sys
import zlib

from flask import Flask, redirect, request, url_for
from werkzeug.middleware.proxy_fix import ProxyFix
from werkzeug.serving import make_server

app = Flask(__name__)
app.wsgi_app = ProxyFix(app.wsgi_app, x_host=1, x_prefix=1)


@app.route("/echo", methods=["GET", "POST", "PUT"])
def echo():
    body = request.get_data()
    return {"size": len(body), "checksum": zlib.crc32(body), "url": request.url, "caller": request.remote_addr}


@app.get("/moved")
def moved():
    return redirect(url_for("echo", _external=True))


@app.post("/refuse")
def refuse():
    return "too large", 413


if __name__ == "__main__":
    make_server("127.0.0.1", 0, app, threaded=True, fd=int(sys.argv[1])).serve_forever()

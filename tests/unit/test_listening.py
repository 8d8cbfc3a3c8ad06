import ssl
from types import SimpleNamespace

import pytest

from stoker.server.listening import Listening

TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)


@pytest.mark.parametrize(
    ("host", "tls", "url", "certified"),
    [
        ("0.0.0.0", TLS, "https://gpu-box:8750", "https://gpu-box:8751"),
        ("::", TLS, "https://[fd00::1]:8750", "https://[fd00::1]:8751"),
        ("0.0.0.0", TLS, None, None),
        ("0.0.0.0", None, "https://front", None),
        ("127.0.0.1", TLS, "https://front", None),
    ],
)
def test_the_dashboard_goes_by_the_servers_name_where_that_reaches_its_own_tls(host, tls, url, certified):
    bound = SimpleNamespace(getsockname=lambda: (host, 8751))
    assert Listening(bound, bound, tls, None, url).certified_api_url() == certified

"""For each of docs/limits.md's rows about browser guests: the constant, and how to offer that much."""

from unittest.mock import patch

from callbed.page import record, upload
from visavis.runtime.web import connection
from visavis.runtime.web import protocol as p

from support.limits_files import Limit


def heard(messages, times_s=None):
    page = connection.PageConnection(lambda message: None)
    with patch.object(connection, "perf_counter", iter(times_s or [1e3] * len(messages)).__next__):
        page.listen(messages)
    if "ended the call" not in str(page.failure):
        raise page.failure


def pointed(times_s):
    heard([record(p.POINTER, bytes(9))] * len(times_s), [1e3 + each for each in times_s])


LIMITS = {
    "An uploaded avatar": Limit("runtime.web.protocol:MAX_UPLOAD_BYTES", lambda n: heard(upload(p.AVATAR, bytes(n)))),
    "A selfie, as the page sends it": Limit(
        "runtime.web.protocol:MAX_SELFIE_BYTES", lambda n: heard(upload(p.SELFIE, bytes(n)))
    ),
    "A frame of a shared screen": Limit(
        "runtime.web.protocol:MAX_SCREEN_BYTES", lambda n: heard(upload(p.SCREEN, bytes(n)))
    ),
    "Records a second; a face counts 5, an order 50, an upload or a share 2,000": Limit(
        "runtime.web.connection:RECORDS_A_SECOND", lambda n: pointed([k / n for k in range(15 * n)]), step=1000
    ),
    "Records at once": Limit("runtime.web.connection:RECORD_BURST", lambda n: pointed([0.0] * n)),
}

"""`visavis`, with a host that fails the first request for each of some of the page's files."""

import sys
from http import HTTPStatus

from visavis.runtime import Reception
from visavis.runtime.cli import main
from websockets.datastructures import Headers
from websockets.http11 import Response

CUT = ["player.js", "page.css", "blocks.js", "face_landmarker.task"]
_get = Reception.get


async def get(self, request):
    if (name := request.path.partition("?")[0].rpartition("/")[2]) not in CUT:
        return await _get(self, request)
    CUT.remove(name)
    print(name, "is cut off", flush=True)
    return Response(HTTPStatus.BAD_GATEWAY, "Bad Gateway", Headers())


if __name__ == "__main__":
    Reception.get = get
    sys.exit(main(sys.argv[1:]))

"""A desktop guest with a clip for a camera, who says when the clip's clock began, in seconds since 1970."""

import sys
import time

from visavis.runtime import Call, Manner
from visavis.runtime.cli.calls import SWITCH_S

if __name__ == "__main__":
    sys.setswitchinterval(SWITCH_S)
    with Call(sys.argv[1], "valid", sys.argv[2], manner=Manner(name="desktop"), body=False) as call:
        call.enter()
        while True:
            print(call.drive.pace.origin_s - time.perf_counter() + time.time(), flush=True)
            time.sleep(0.5)

"""Whether this is `./run test --long`, which adds the slow cases."""

import os

LONG = os.environ.get("HEADROOM_LONG_TESTS") == "1"

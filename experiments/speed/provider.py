"""The tests' stand-in provider in a process of its own: `python -m experiments.speed.provider LATENCY`.

It prints its environment, then answers each line of input with the number of requests since the last.
"""

import json
import sys

from tests.support.provider import StandIn

if __name__ == "__main__":
    with StandIn(latency=float(sys.argv[1]), strict=False) as server:
        print(json.dumps(server.env), flush=True)
        for _ in sys.stdin:
            count, server.count = server.count, 0
            print(count, flush=True)

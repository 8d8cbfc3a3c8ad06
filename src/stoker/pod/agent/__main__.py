"""python -m stoker.pod.agent PORT DIGEST PATIENCE [cards]"""

import os
import sys

from stoker.host import init
from stoker.pod.listening import listen

if __name__ == "__main__":
    door = listen(int(sys.argv[1]))  # before the imports, so that an early server waits and is not refused
    if os.getpid() == 1:
        init.fork_the_server()
    from stoker.pod.agent.door import serve

    serve(door, sys.argv[2], float(sys.argv[3]), has_cards="cards" in sys.argv[4:])

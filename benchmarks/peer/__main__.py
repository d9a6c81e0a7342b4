"""python -m peer FOLDER: read FOLDER's task and split, and write `outcome.json` there."""

import sys
from pathlib import Path

from isolation import require_isolation

if __name__ == "__main__":
    require_isolation()

    from peer.server import simulate

    simulate(Path(sys.argv[1]))

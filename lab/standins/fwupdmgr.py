#!/usr/bin/python3
"""Answer as fwupdmgr does for one device, with its documented statuses: 0 for success and 2 for nothing to do.

Nothing is flashed. /var/lib/fwupd-lab holds the version that an upgrade has "installed".
"""

import json
import sys
from pathlib import Path

INSTALLED, NEWEST = Path("/var/lib/fwupd-lab"), "2.0"


def main() -> int:
    version = INSTALLED.read_text() if INSTALLED.exists() else "1.0"
    match sys.argv[1]:
        case "refresh":
            print("Successfully downloaded new metadata")
        case "get-updates" | "upgrade" if version == NEWEST:
            print("No updates available", file=sys.stderr)
            return 2
        case "get-updates":
            device = {"Name": "Embedded Controller", "Version": version, "Releases": [{"Version": NEWEST}]}
            print(json.dumps({"Devices": [device]}))
        case "upgrade":
            INSTALLED.write_text(NEWEST)
            print("Successfully installed firmware")
        case other:
            print(f"Command not found: {other}", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())

"""Install the lint tools if they are missing, and run the one named: run_tool.py ruff check ."""

import subprocess
import sys

from environment import ROOT, prepare_environment

if __name__ == "__main__":
    tool_directory = prepare_environment(["lint"]).parent
    sys.exit(subprocess.call([tool_directory / sys.argv[1], *sys.argv[2:]], cwd=ROOT))

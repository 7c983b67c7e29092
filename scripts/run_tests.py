"""Install what the tests need and run them. Arguments go to pytest."""

import subprocess
import sys

from environment import ROOT, prepare_environment

if __name__ == "__main__":
    python = prepare_environment(["test", "cluster"])
    parallel_options = ["--numprocesses", "auto", "--maxprocesses", "4", "--dist", "loadfile"]
    sys.exit(subprocess.call([python, "-m", "pytest", "-q", *parallel_options, *sys.argv[1:]], cwd=ROOT))

"""The `phasegate` command on a watched store. The environment names the folder and the release."""

import os
from pathlib import Path

from phasegate.app import cli, loading

from .ledger import Pen, watched
from .payouts import payouts
from .payroll import payroll

folder, release = Path(os.environ["CHAOS_FOLDER"]), int(os.environ["CHAOS_RELEASE"])
workflow, trees = payouts(folder, release), payroll(folder)

if __name__ == "__main__":
    load_store = loading.load_store
    loading.load_store = lambda url: watched(load_store(url), Pen(folder, release))
    cli.main()

"""`rewardwrap report`: one page on a run that was trained with `watch=`."""

import textwrap
from pathlib import Path

import tyro

from rewardwrap.watch import report as reports


def report(folder: tyro.conf.Positional[Path], out: Path | None = None) -> None:
    """Says whether the true return follows the reward, and writes a page with curves and videos.

    Args:
        folder: The folder that was given as watch=. The run may still be training.
        out: The HTML file to write. By default, FOLDER/watch.html.
    """
    result = reports.report(folder, out)
    print(f"{textwrap.fill(result['text'], 100)}\n\nWrote {result['page']}.")

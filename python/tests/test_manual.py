"""The manual's snippets run, each page's as one script."""

import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_snippets_run(page, houses):
    houses[0].assign(price=houses[1]).to_csv("houses.csv", index=False)
    text = (Path(__file__).parents[2] / page).read_text()
    snippets = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert snippets
    # With no file to import again, Dask's workers start as they do from a notebook.
    subprocess.run([sys.executable, "-c", "\n".join(snippets)], check=True)

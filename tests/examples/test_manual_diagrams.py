"""The diagrams of the manual show the charts that are printed beside them."""

import runpy
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def words(picture):
    """Only the words are compared, because the layout depends on the fonts and on Graphviz's version."""
    texts = ElementTree.parse(picture).iter("{http://www.w3.org/2000/svg}text")
    return sorted(word for text in texts for word in (text.text or "").split())


@pytest.mark.slow
def test_the_diagrams_are_up_to_date(tmp_path):
    pytest.importorskip("networkx")
    pytest.importorskip("pygraphviz")
    pictures = runpy.run_path(str(ROOT / "examples/pictures.py"))
    pictures["main"](tmp_path, *pictures["DIAGRAMS"])
    for name in pictures["DIAGRAMS"]:
        assert words(ROOT / f"docs/images/{name}.svg") == words(tmp_path / f"{name}.svg") != []

import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from qgis.core import QgsApplication, QgsProcessingException
from qgis.gui import QgsMessageBar
from qgis.PyQt.QtWidgets import QPushButton

from terraburn.algorithms.desktop import widgets
from terraburn.algorithms.desktop.widgets import add_to_desktop

from helpers import raster


def test_runs_without_numba_offer_one_button_that_opens_the_setup(processing, monkeypatch):
    bar, opened = QgsMessageBar(), []
    dialogs = SimpleNamespace(execAlgorithmDialog=lambda *arguments: opened.append(arguments))
    monkeypatch.setattr(widgets, "processing", dialogs)
    monkeypatch.setitem(sys.modules, "numba", None)
    parameters = {"INPUT": raster("dem.tif", [1]), "MASK": raster("mask.tif", [1]), "OUTPUT": "out.tif"}
    with ExitStack() as unloading:
        add_to_desktop(SimpleNamespace(messageBar=lambda: bar), unloading)
        for _ in range(2):
            with pytest.raises(QgsProcessingException, match="terraburn:setup"):
                processing.run("terraburn:burn", parameters)
        (item,) = bar.items()
        assert opened == []
        item.findChild(QPushButton).click()
        QgsApplication.processEvents()
    assert (opened, bar.items()) == ([("terraburn:setup", {"INSTALL": True})], [])

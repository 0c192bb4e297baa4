"""Noticing text that QGIS could not decode. It puts U+FFFD for such bytes, so two names may have become one."""

from __future__ import annotations

from collections.abc import Sequence

from qgis.core import QgsFeature, QgsFields, QgsVectorLayer
from qgis.PyQt.QtCore import QMetaType

from ..core.features.text import REPLACEMENT, place_of_name, place_of_value, undecodable
from ..core.feedback import Feedback
from .parameters import tr

_TEXT_TYPES = (QMetaType.Type.QString, QMetaType.Type.QStringList)


def file_encoding(layer: QgsVectorLayer | None) -> str:
    """That in which QGIS reads the layer's file. Empty for a layer that is stored as Unicode, and so has no choice."""
    if layer is None or layer.providerType() not in ("ogr", "delimitedtext") or layer.storageType() == "GPKG":
        return ""
    return str(layer.dataProvider().encoding() or "UTF-8")


class LostText:
    """For the fields that one reading of a layer uses."""

    def __init__(self, fields: QgsFields, used: Sequence[str], source: str, encoding: str, feedback: Feedback) -> None:
        self._source, self._encoding, self._feedback = source, encoding, feedback
        indexes = [index for index in dict.fromkeys(map(fields.lookupField, used)) if index >= 0]
        if encoding and any(REPLACEMENT in fields[index].name() for index in indexes):
            raise undecodable(place_of_name(source), encoding)
        self._watched = {index: fields[index].name() for index in indexes if fields[index].type() in _TEXT_TYPES}

    def check(self, feature: QgsFeature, number: int) -> None:
        for index, name in self._watched.items():
            if REPLACEMENT not in str(feature.attribute(index)):
                continue
            place = place_of_value(name, number, self._source)
            if self._encoding:
                raise undecodable(place, self._encoding)
            message = tr(
                "{} has lost letters, as when a file was read in the wrong encoding. Names that differed may now be "
                "the same. If so, make the layer again from that file, with the right encoding."
            )
            self._feedback.warn(message.format(place))
            self._watched = {}  # Once is enough.
            return

"""cv2.dnn.Layer."""

from __future__ import annotations

from darknet_py.arrays import Floats
from darknet_py.dnn.imitating import Imitation, cv2, not_covered


class Layer(Imitation):
    original = cv2.dnn.Layer
    lacking = "clear finalize read run save write"
    preferableTarget = 0

    def __init__(
        self, name: str, kind: str, blobs: tuple[Floats, ...] = (), inputs: tuple[str, ...] = ()
    ) -> None:
        """Only the network's input layer has `inputs`, which are its outputs' names."""
        self.name, self.type, self._blobs, self._inputs = name, kind, blobs, inputs

    @property
    def blobs(self) -> tuple[Floats, ...]:
        return self._blobs

    @blobs.setter
    def blobs(self, values: object) -> None:
        raise not_covered("Assigning to Layer.blobs, in place of calling Net.setParam,")

    def outputNameToIndex(self, outputName: str) -> int:
        if not self._inputs:
            return 0
        return self._inputs.index(outputName) if outputName in self._inputs else -1

    def empty(self) -> bool:
        return False

    def getDefaultName(self) -> str:
        return "my_object"

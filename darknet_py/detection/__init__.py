"""From pictures to boxes: thresholds, NMS, tiling, and the Detector that joins them."""

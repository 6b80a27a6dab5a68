"""Sizes past which input is refused, before its memory is asked for. See docs/supported.md."""

CFG_BYTES = 500_000
TEXT_BYTES = 1_000_000_000  # list files and COCO annotations
LINES = 10_000_000  # in a list, each of which takes some 400 bytes for the whole run
SMALL_TEXT_BYTES = 10_000_000  # names, data, tree and label files
YAML_BYTES = 1_000_000
XML_BYTES = 200_000_000  # CVAT's one file
CLASSES = 100_000  # in labels that come without names
LAYERS = 5_000
LAYER_INPUTS = 64
WINDOW_TAPS = 100  # the size of [local] and [normalization], which take a step for each
ANCHORS = 1_000
PARAMETERS = 1_000_000_000
ACTIVATION_BYTES = 8 * 2**30  # alive at one time, for one picture
BFLOPS = 100_000
PICTURE_PIXELS = 170_000_000
DOWNLOAD_BYTES = 1_000_000_000  # a larger video behind a URL is read as it comes
CANDIDATES = 300_000  # (box, class) pairs above the threshold, in one picture
CANDIDATES_PER_CLASS = 40_000
SOFT_NMS_SHARE = 0.25  # of those two, since it takes one box at a time
TRACKED_BOXES = 5_000  # in one frame

# The server's. See docs/serving.md.
UPLOAD_BYTES = 32_000_000
UPLOAD_PIXELS = 64_000_000
HELD_UPLOAD_BYTES = 256_000_000  # of all requests together
WAITING_REQUESTS = 32
CONNECTIONS = 200  # macOS lets a process have 256 files open
SILENT_SECONDS = 10
UPLOAD_SECONDS = 30

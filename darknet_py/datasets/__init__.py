"""Labelled pictures, in Darknet's layout or COCO's."""

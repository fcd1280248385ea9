"""Phoenix, the view of a run: the embedded server, publishing and links.

This file loads none of its modules, so that `spans` costs a production agent no HTTP or protobuf library.
"""

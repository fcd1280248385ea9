"""Phoenix, the view of a run: the embedded server, publishing, links, and reading a live project.

This file loads none of its modules, so that `spans` costs a production agent no HTTP or protobuf library.
"""

"""Recordings on disk. Each layout is one module with `recognises(path)`, `read(path, given)` and `OPTIONS`.

`OPTIONS` names those of `rate`, `topics` and `right` that apply to it. `dynvo.datasets.READERS` lists them.
"""

"""Live cameras. Each is one module with `recognises(name)`, `read(name, given)` and `OPTIONS`.

A camera that stops sending raises `InputError`, so that its run does not count as complete.
"""

"""The native module, threads, timing and queues."""

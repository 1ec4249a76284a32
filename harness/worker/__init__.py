"""What every worker process shares: serving, the wire format and memory guards.

This folder and each backend's `worker/` run beside a runtime, perhaps in another environment. They need only Python
3.9, NumPy (1 or 2) and the runtime, and import nothing else of convfuzz.
"""

"""Code that runs beside a runtime, perhaps in another environment.

It needs only Python 3.9, NumPy (1 or 2) and the runtime, and imports nothing else of convfuzz.
"""

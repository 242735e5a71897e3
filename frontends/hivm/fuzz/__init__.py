"""`tiletick fuzz`: tests the vendor compiler's AutoSync on random kernels, and shrinks those that it gets wrong.

Start at `campaign`.
"""

"""The lock under which memory is reclaimed, lest one thread see an empty cache whose bytes another still counts.

It is one lock for every pool and device: a collection can run any finalizer inside it, and with two locks two such
finalizers could wait for each other.
"""

import threading

reclaiming = threading.RLock()

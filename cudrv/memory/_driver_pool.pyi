from cudrv.ordering._timeline import Timeline

class Recycler:
    timeline: Timeline
    def __init__(self, pool: int, device_bytes: int, timeline: Timeline) -> None: ...

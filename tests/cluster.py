"""Searches on a Dask cluster of two worker processes, and prints what each way found."""

import contextlib
import io
import json
import os
import signal

from distributed import Client, LocalCluster

from cudrv import cli
from cudrv.mersenne import find_factors, units


def search(**keywords):
    return find_factors(239, 0, 95, k_range=(1, 300_000), **keywords)


def main():
    units._LARGEST = 1 << 13
    found = {}
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        found["executor"] = search(executor=client.get_executor())
        found["busy workers"] = sum(client.run(lambda dask_worker: dask_worker.state.executed_count > 0).values())
        with contextlib.redirect_stdout(io.StringIO()) as output:
            cli.main(["mersenne", "239", "--bits", "0:27", "--json", "--scheduler", cluster.scheduler_address])
        found["command"] = json.loads(output.getvalue())["factors"]

        workers = list(client.run(os.getpid).values())
        found["killed"] = 0

        def kill_one(progress):
            if progress.done and not found["killed"]:
                os.kill(workers[0], signal.SIGKILL)
                found["killed"] = 1

        found["with a death"] = search(executor=client, progress=kill_one)
    found["one process"] = search()
    print(json.dumps(found))


if __name__ == "__main__":
    main()

"""Pictures spread over a Ray cluster, with one loaded model in each worker."""

from __future__ import annotations

import logging
import os
import pickle
import re
import socket
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from typing import Any

import numpy as np

from darknet_py.detection.examining import LocalSearcher
from darknet_py.detection.loop import Examiner, run_frames
from darknet_py.detection.settings import Settings
from darknet_py.engines.base import Runtime
from darknet_py.engines.table import may_use_gpu, open_engine
from darknet_py.errors import DarknetError, UsageError, require
from darknet_py.network import Network
from darknet_py.results.detections import Detections
from darknet_py.results.originals import OnDisk
from darknet_py.sources.feed import Feed, Frame
from darknet_py.sources.urls import public_url
from darknet_py.weights import Weights

_BLOCK_PICTURES = 16  # what a worker that dies has to do again
_CONNECT_SECONDS = 10
_MOST_BLOCKS = 4000


class _Worker:
    def __init__(self, job: Any) -> None:
        import ray

        network, weights, runtime, self.settings, self.batch = pickle.loads(ray.get(job[0]))
        self.searcher = LocalSearcher(open_engine(network, weights, runtime), weights.names)

    def __call__(self, block: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        feed = Feed([Frame(path, path) for path in map(os.fsdecode, block["path"])])
        with self.searcher.searching(feed, self.settings, self.batch) as examiner:
            results = run_frames(
                feed, examiner, lambda _, found: replace(found, original=None, names=())
            )
            return {"result": np.array(list(map(pickle.dumps, results)), object)}


class Cluster:
    """A Searcher. Every machine must see the pictures at the same paths."""

    def __init__(self, address: str, network: Network, weights: Weights, runtime: Runtime) -> None:
        self.address, self.runtime = address, runtime
        self.network, self.weights, self.names = network, weights, weights.names

    @contextmanager
    def searching(
        self, feed: Feed, settings: Settings, batch: int | None
    ) -> Iterator[Examiner[Detections]]:
        frames = [entry for entry in feed.known if isinstance(entry, Frame)]
        if len(frames) < len(feed.known):
            raise UsageError("--ray spreads pictures, not videos or cameras. Run those without it.")
        if not frames:
            yield Examiner(lambda frames: [])
            return
        with redirect_stdout(sys.stderr), self._connected() as ray:
            # Without workers, the loop asks for the frames in the order in which they come back.
            results = self._spread(ray, frames, settings, batch)
            yield Examiner(lambda frames: [self._claim(frame, next(results)) for frame in frames])

    def _claim(self, frame: Frame, result: bytes) -> Detections | DarknetError:
        found = pickle.loads(result)
        if isinstance(found, DarknetError):
            return found
        return replace(found, source=frame.source, original=OnDisk(frame.source), names=self.names)

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        ray = require("ray", "ray")
        require("ray.data", "ray")
        shown = public_url(self.address)
        own = {"include_dashboard": False} if self.address == "local" else {}
        try:
            if place := re.fullmatch(r"(?:ray://)?\[?([^/]+?)\]?:(\d+)", shown):
                # Ray itself would keep trying for minutes.
                socket.create_connection((place[1], int(place[2])), _CONNECT_SECONDS).close()
            ray.init(self.address, log_to_driver=False, logging_level=logging.ERROR, **own)
        except (OSError, ValueError, RuntimeError) as error:
            raise DarknetError(
                f"{shown}: no Ray cluster answers there ({type(error).__name__}). Give the "
                "head's HOST:PORT, or 'local' to start one on this machine."
            ) from error
        try:
            logging.getLogger("ray.data").setLevel(logging.CRITICAL)
            context = ray.data.DataContext.get_current()
            context.enable_progress_bars = context.print_on_execution_start = False
            context.execution_options.preserve_order = True
            yield ray
        except ray.exceptions.RayError as error:
            raise DarknetError(
                f"{shown}: the cluster failed: {str(error).strip().splitlines()[-1]}\n"
                "Each machine needs this version of darknet-py, and the pictures at the same paths."
            ) from error
        finally:
            ray.shutdown()

    def _spread(
        self, ray: Any, frames: Sequence[Frame], settings: Settings, batch: int | None
    ) -> Iterator[bytes]:
        resources, threads = ray.cluster_resources(), self.runtime.threads or 1
        gpus = int(resources.get("GPU", 0)) if may_use_gpu(self.runtime) else 0
        blocks = min(-(-len(frames) // _BLOCK_PICTURES), _MOST_BLOCKS)
        workers = min(gpus or int(resources.get("CPU", 0)) // threads, blocks)
        if not workers:
            raise DarknetError(
                f"The cluster has fewer than {threads} CPUs. Add machines, or lower --threads."
            )
        runtime = self.runtime if gpus else replace(self.runtime, threads=threads)
        if runtime.device == "auto" and not gpus:
            runtime = replace(runtime, device="cpu")
        job = ray.put(pickle.dumps((self.network, self.weights, runtime, settings, batch)))
        items = [{"path": os.fsencode(os.path.abspath(frame.source))} for frame in frames]
        results = ray.data.from_items(items, override_num_blocks=blocks).map_batches(
            _Worker,
            fn_constructor_args=([job],),  # in a list, so that Ray passes the reference on as it is
            batch_size=None,
            compute=ray.data.ActorPoolStrategy(size=workers),
            num_cpus=threads,
            num_gpus=1 if gpus else 0,
        )
        for block in results.iter_batches(batch_size=None):
            yield from block["result"]

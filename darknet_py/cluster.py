"""Pictures spread over a Ray cluster, with one loaded model in each worker."""

from __future__ import annotations

import logging
import os
import pickle
import re
import socket
import sys
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from darknet_py.detection.detector import Detector
from darknet_py.detection.pipeline import ordered_map
from darknet_py.detection.settings import Settings
from darknet_py.engines.base import usable_cores
from darknet_py.errors import DarknetError, UsageError, require
from darknet_py.network import Network
from darknet_py.results.detections import Detections
from darknet_py.sources.feed import Feed, Frame
from darknet_py.sources.urls import public_url
from darknet_py.weights import Weights

T = TypeVar("T")
_BLOCK_PICTURES = 16  # what a worker that dies has to do again
_CONNECT_SECONDS = 10
_MOST_BLOCKS = 4000


class _Worker:
    def __init__(self, job: Any) -> None:
        import ray

        network, weights, runtime, self.settings, self.batch, self.share = pickle.loads(
            ray.get(job[0])
        )
        self.detector = Detector(network, weights, **runtime)
        self.detector.engine = self.detector.engine.for_run(self.share)

    def __call__(self, block: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        feed = Feed(list(map(os.fsdecode, block["path"])))
        results = self.detector.run(
            feed, self.settings, lambda _, found: replace(found, picture=None, names=()), self.batch
        )
        return {
            "index": block["index"],
            "result": np.array(list(map(pickle.dumps, results)), object),
        }


class Cluster:
    """Stands in for a Detector's `run`. Every machine must see the pictures at the same paths."""

    def __init__(
        self, address: str, network: Network, weights: Weights, runtime: Mapping[str, Any]
    ) -> None:
        self.address, self.runtime = address, runtime
        self.network, self.weights, self.names = network, weights, weights.names

    def run(
        self,
        feed: Feed,
        settings: Settings,
        finish: Callable[[Frame, Detections], T],
        batch: int | None = None,
    ) -> Generator[T | DarknetError, None, None]:
        frames = [entry for entry in feed.known if isinstance(entry, Frame)]
        if len(frames) < len(feed.known):
            raise UsageError("--ray spreads pictures, not videos or cameras. Run those without it.")

        def complete(item: tuple[int, bytes]) -> T | DarknetError:
            frame, found = frames[item[0]], pickle.loads(item[1])
            if isinstance(found, DarknetError):
                return found
            try:
                return finish(
                    frame,
                    replace(found, source=frame.source, picture=frame.picture, names=self.names),
                )
            except DarknetError as error:
                return error

        yield from (entry for entry in feed.entries if isinstance(entry, DarknetError))
        if frames:
            with redirect_stdout(sys.stderr), self._connected() as ray:
                yield from ordered_map(
                    complete, self._spread(ray, frames, settings, batch), usable_cores()
                )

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
    ) -> Iterator[tuple[int, bytes]]:
        resources, threads = ray.cluster_resources(), self.runtime["threads"] or 1
        wants_cpu = self.runtime["device"] == "cpu" or self.runtime["engine"] == "openvino"
        gpus = (
            0 if wants_cpu or self.runtime["precision"] == "int8" else int(resources.get("GPU", 0))
        )
        blocks = min(-(-len(frames) // _BLOCK_PICTURES), _MOST_BLOCKS)
        workers = min(gpus or int(resources.get("CPU", 0)) // threads, blocks)
        if not workers:
            raise DarknetError(
                f"The cluster has fewer than {threads} CPUs. Add machines, or lower --threads."
            )
        runtime = {**self.runtime} if gpus else {**self.runtime, "threads": threads}
        if runtime["device"] == "auto" and not gpus:
            runtime["device"] = "cpu"
        job = ray.put(
            pickle.dumps(
                (self.network, self.weights, runtime, settings, batch, len(frames) / workers)
            )
        )
        items = [
            {"index": n, "path": os.fsencode(os.path.abspath(frame.source))}
            for n, frame in enumerate(frames)
        ]
        results = ray.data.from_items(items, override_num_blocks=blocks).map_batches(
            _Worker,
            fn_constructor_args=([job],),  # in a list, so that Ray passes the reference on as it is
            batch_size=None,
            compute=ray.data.ActorPoolStrategy(size=workers),
            num_cpus=threads,
            num_gpus=1 if gpus else 0,
        )
        for block in results.iter_batches(batch_size=None):
            yield from zip(block["index"], block["result"], strict=True)

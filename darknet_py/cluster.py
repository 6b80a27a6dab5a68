"""Pictures spread over a Ray cluster, with one loaded model in each worker."""

from __future__ import annotations

import logging
import os
import pickle
import re
import socket
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from darknet_py.detection.examining import LocalSearcher
from darknet_py.detection.loop import Examiner, run_frames
from darknet_py.detection.settings import Settings
from darknet_py.engines.base import Runtime
from darknet_py.engines.table import may_use_gpu, open_engine
from darknet_py.errors import DarknetError, UsageError
from darknet_py.extras import require
from darknet_py.network import Network
from darknet_py.results.detections import Detections
from darknet_py.results.originals import OnDisk
from darknet_py.sources.feed import Feed
from darknet_py.sources.frames import Frame
from darknet_py.urls import public_url
from darknet_py.weights import Weights

_BLOCK_PICTURES = 16  # what a worker that dies has to do again
_CONNECT_SECONDS = 10
_MOST_BLOCKS = 4000
_TRIES = 3
# What Ray's errors say, and what a user can do about each.
_ADVICE = {
    "(?i)version mismatch": "Install the cluster's versions of Ray and Python on this machine.",
    "(?i)ray client|ray.client": "Give the head's HOST:PORT, without ray://.",
    "(?i)raylet|node info|no node|find.* node": (
        "This machine must be a node of the cluster. Join it with: ray start --address HOST:PORT"
    ),
}
_USUAL_ADVICE = "Give the head's HOST:PORT, or 'local' to start one on this machine."


class _Ledger:
    """Counts the tries at each piece of work. It outlives the workers that die on them."""

    def __init__(self) -> None:
        self.tries: Counter[str] = Counter()

    def count(self, key: str, change: int) -> int:
        self.tries[key] += change
        return self.tries[key]


class _Worker:
    def __init__(self, job: Any, ledger: Any) -> None:
        import ray

        network, weights, runtime, self.settings, self.batch = pickle.loads(ray.get(job[0]))
        self.searcher = LocalSearcher(open_engine(network, weights, runtime), weights.names)
        self.tries = lambda key, change=1: ray.get(ledger.count.remote(key, change))

    def __call__(self, block: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        paths, numbers = list(map(os.fsdecode, block["path"])), block["number"].tolist()
        if self.tries(f"block {numbers[0]}") == 1:
            results = self._search(paths)
        else:  # a worker has died on these, so find out whether one of them is to blame
            results = [self._search_alone(*one) for one in zip(paths, numbers, strict=True)]
        return {"result": np.array(list(map(pickle.dumps, results)), object)}

    def _search_alone(self, path: str, number: int) -> Detections | DarknetError:
        if self.tries(f"image {number}") > _TRIES:
            return DarknetError(
                f"{path}: a worker died on this image {_TRIES} times. It may need more memory "
                "than a worker has: scale it down."
            )
        (result,) = self._search([path])
        self.tries(f"image {number}", -1)  # the block may come round again for another one
        return result

    def _search(self, paths: Sequence[str]) -> list[Detections | DarknetError]:
        feed = Feed([Frame(path, path) for path in paths])
        with self.searcher.searching(feed, self.settings, self.batch) as examiner:
            return list(
                run_frames(feed, examiner, lambda _, found: replace(found, original=None, names=()))
            )


class Cluster:
    """A Searcher. Every machine must see the pictures at the same paths."""

    def __init__(self, address: str, network: Network, weights: Weights, runtime: Runtime) -> None:
        self.address, self.runtime = address, runtime
        self.network, self.weights, self.names = network, weights, weights.names

    @contextmanager
    def searching(
        self, feed: Feed, settings: Settings, batch: int | None
    ) -> Iterator[Examiner[Detections]]:
        if not all(media.is_local for media in feed.known):
            raise UsageError("--ray spreads files, not URLs or cameras. Run those without it.")
        paths = [
            one.source for one in feed.known if one.is_picture_file and not feed.is_own_result(one)
        ]

        @cache
        def here() -> Examiner[Detections]:
            searcher = LocalSearcher(
                open_engine(self.network, self.weights, self.runtime), self.names
            )
            return stack.enter_context(searcher.searching(Feed([]), settings, batch))

        def examine(frames: Sequence[Frame]) -> Sequence[Detections | DarknetError]:
            # Without workers, the loop asks for one frame at a time, in the order of the paths.
            (frame,) = frames
            if frame.source not in spread:  # a page or a video's frame, which is read here anyway
                return here().examine(frames)
            while (answer := next(results))[0] != frame.source:
                pass  # that file has gone since, which the feed has reported
            return [self._claim(frame, answer[1])]

        with ExitStack() as stack:
            spread = set(paths)
            if paths:
                stack.enter_context(redirect_stdout(sys.stderr))
                ray = stack.enter_context(self._connected())
                results = zip(paths, self._spread(ray, paths, settings, batch), strict=True)
            yield Examiner(examine)

    def _claim(self, frame: Frame, result: bytes) -> Detections | DarknetError:
        found = pickle.loads(result)
        if isinstance(found, DarknetError):
            return found
        return replace(found, source=frame.source, original=OnDisk(frame.source), names=self.names)

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        ray = require("ray")
        require("ray.data")
        shown = public_url(self.address)
        own = {"include_dashboard": False} if self.address == "local" else {}
        try:
            if place := re.fullmatch(r"(?:ray://)?\[?([^/]+?)\]?:(\d+)", shown):
                # Ray itself would keep trying for minutes.
                socket.create_connection((place[1], int(place[2])), _CONNECT_SECONDS).close()
        except (OSError, OverflowError) as error:
            raise DarknetError(
                f"{shown}: no Ray cluster answers there ({error}). {_USUAL_ADVICE}"
            ) from error
        try:
            ray.init(self.address, log_to_driver=False, logging_level=logging.ERROR, **own)
        except Exception as error:  # Ray has no kind of its own for these
            said = " ".join(str(error).split())
            advice = next((v for k, v in _ADVICE.items() if re.search(k, said)), _USUAL_ADVICE)
            raise DarknetError(f"{shown}: Ray cannot join the cluster: {said}\n{advice}") from None
        try:
            logging.getLogger("ray.data").setLevel(logging.CRITICAL)
            context = ray.data.DataContext.get_current()
            context.enable_progress_bars = context.print_on_execution_start = False
            context.execution_options.preserve_order = True
            yield ray
        except ray.exceptions.RayError as error:
            raise DarknetError(
                f"{shown}: the cluster failed: {str(error).strip().splitlines()[-1]}\n"
                "Each machine needs this version of darknet-py, and the images at the same paths."
            ) from error
        finally:
            ray.shutdown()

    def _spread(
        self, ray: Any, paths: Sequence[str], settings: Settings, batch: int | None
    ) -> Iterator[bytes]:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        resources, threads = ray.cluster_resources(), self.runtime.threads or 1
        gpus = int(resources.get("GPU", 0)) if may_use_gpu(self.runtime) else 0
        blocks = min(-(-len(paths) // _BLOCK_PICTURES), _MOST_BLOCKS)
        workers = min(gpus or int(resources.get("CPU", 0)) // threads, blocks)
        if not workers:
            raise DarknetError(
                f"The cluster has fewer than {threads} CPUs. Add machines, or lower --threads."
            )
        runtime = self.runtime if gpus else replace(self.runtime, threads=threads)
        if runtime.device == "auto" and not gpus:
            runtime = replace(runtime, device="cpu")
        job = ray.put(pickle.dumps((self.network, self.weights, runtime, settings, batch)))
        items = [
            {"number": n, "path": os.fsencode(os.path.abspath(p))} for n, p in enumerate(paths)
        ]
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        ledger = ray.remote(num_cpus=0, scheduling_strategy=here)(_Ledger).remote()
        results = ray.data.from_items(items, override_num_blocks=blocks).map_batches(
            _Worker,
            # In a list, so that Ray passes the reference on as it is.
            fn_constructor_args=([job], ledger),
            batch_size=None,
            compute=ray.data.ActorPoolStrategy(size=workers),
            num_cpus=threads,
            num_gpus=1 if gpus else 0,
        )
        for block in results.iter_batches(batch_size=None):
            yield from block["result"]

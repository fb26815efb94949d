"""The detector's services for its queue of doubtful sightings."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fewshot_detection_ros.memory.sightings import SightingQueue
from fewshot_detection_ros.msg import Sighting
from fewshot_detection_ros.nodes.conversions import jpeg_message
from fewshot_detection_ros.nodes.managed import ManagedNode
from fewshot_detection_ros.srv import DropSighting, GetSighting, ListSightings

Fields = dict[str, Any]


class ReviewServices:
    def __init__(self, node: ManagedNode, queue: SightingQueue) -> None:
        self._node = node
        self._queue = queue
        self._thread = node.resources.enter_context(ThreadPoolExecutor(1, "review"))
        node.service(ListSightings, "list_sightings", self._list)
        node.service(GetSighting, "get_sighting", self._get)
        node.service(DropSighting, "drop_sighting", self._drop)

    async def _list(self, _: ListSightings.Request) -> Fields:
        sightings = await self._node.result_of(self._thread.submit(self._queue.sightings))
        return {"sightings": [Sighting(**vars(each)) for each in sightings]}

    async def _get(self, request: GetSighting.Request) -> Fields:
        jpeg = await self._node.result_of(self._thread.submit(self._queue.jpeg, request.id))
        return {"image": jpeg_message(jpeg)}

    async def _drop(self, request: DropSighting.Request) -> Fields:
        await self._node.result_of(self._thread.submit(self._queue.remove, request.id))
        return {}

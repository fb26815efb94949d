"""One copy of the networks for all the nodes of a process."""

import threading
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from fewshot_detection_ros.core.settings import MaskSettings, NetworkSettings

if TYPE_CHECKING:
    from fewshot_detection_ros.perception.networks import Networks
    from fewshot_detection_ros.perception.networks.sam import Segmenter

_segmenters: "WeakValueDictionary[tuple[str, str], Segmenter]" = WeakValueDictionary()
_loaded: "WeakValueDictionary[NetworkSettings, Networks]" = WeakValueDictionary()
_loading = threading.Lock()


def shared_networks(settings: NetworkSettings) -> "Networks":
    # Importing torch takes seconds, in which a node should already heed Ctrl-C and bad parameters.
    from fewshot_detection_ros.perception.networks import Networks

    with _loading:
        networks = _loaded.get(settings)
        if networks is None:
            networks = _loaded[settings] = Networks.load(settings)
        return networks


def shared_segmenter(settings: MaskSettings, networks: NetworkSettings) -> "Segmenter":
    from fewshot_detection_ros.perception.networks.runtime import choose_device
    from fewshot_detection_ros.perception.networks.sam import Segmenter

    name = settings.mask_network
    device = choose_device(networks.device)
    with _loading:
        segmenter = _segmenters.get((name, str(device)))
        if segmenter is None:
            segmenter = _segmenters[name, str(device)] = Segmenter(name, device)
        return segmenter

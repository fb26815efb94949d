"""Base training, the first phase, and the file of weights that it makes."""

import json
import logging
from dataclasses import asdict
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from fewshot_detection_ros.core.errors import FewshotError
from fewshot_detection_ros.heads.interface import Examples
from fewshot_detection_ros.heads.reweighting import episodes
from fewshot_detection_ros.heads.reweighting.network import Network, Variant

log = logging.getLogger(__name__)

SHIPPED = Path(__file__).with_name("base.safetensors")


def train_base(examples: Examples, labels: tuple[str, ...], variant: Variant) -> bytes:
    network = _untrained(examples, variant)
    episodes.run(episodes.BASE_TRAINING, network, examples)
    about = {"networks": examples.networks, "classes": labels, "variant": asdict(variant)}
    return save(network.cpu().state_dict(), {"about": json.dumps(about)})


def load_base(name: str, examples: Examples) -> Network:
    """Loads the base weights from the file `name`, or the shipped ones if it is empty."""
    path = Path(name) if name else SHIPPED
    try:
        with safe_open(path, "pt") as file:
            about = json.loads(file.metadata()["about"])
        network = _untrained(examples, Variant(**about["variant"]))
        if about["networks"] == examples.networks:
            network.load_state_dict(load_file(path))
        elif name:
            raise FewshotError(f"the base weights {path} were trained on other networks")
        else:
            log.info("The shipped base weights are for other networks: fine-tuning without them")
    except (OSError, SafetensorError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise FewshotError(f"{path} is not a file of base weights: {error}") from error
    return network


def _untrained(examples: Examples, variant: Variant) -> Network:
    network = Network(examples.layout, variant).to(examples.positives.features.device)
    network.centre_on((examples.negatives or examples.positives).features)
    return network

"""Checkpoints with random weights: as slow as the real ones of their shape, with no download."""

import json
import string
from pathlib import Path

import torch


def write_checkpoints(folder: Path, tiny: bool = False, seed: int = 0) -> tuple[Path, Path]:
    """An OWL-ViT and a DINOv2 folder, in the default networks' shapes or in tiny ones."""
    import transformers

    transformers.logging.disable_progress_bar()
    tokens = [*string.ascii_lowercase, *(f"{letter}</w>" for letter in string.ascii_lowercase)]
    tokens += ["<|startoftext|>", "<|endoftext|>"]
    small = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    text = {"vocab_size": len(tokens), "num_hidden_layers": 1, "max_position_embeddings": 32}
    text |= {"bos_token_id": len(tokens) - 2, "eos_token_id": len(tokens) - 1}
    if tiny:
        vision = small | {"image_size": 256, "num_hidden_layers": 2}
        owlvit = transformers.OwlViTConfig(
            text_config=text | small, vision_config=vision, projection_dim=32
        )
        dinov2 = transformers.Dinov2Config(
            hidden_size=16, num_attention_heads=1, num_hidden_layers=3
        )
    else:
        owlvit = transformers.OwlViTConfig(text_config=text)
        dinov2 = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)

    regions, detail = folder / "owlvit", folder / "dinov2"
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(seed)
        detector = transformers.OwlViTForObjectDetection(owlvit)
        for head in (detector.class_head, detector.box_head):
            for weight in head.parameters():
                weight.normal_(std=0.02)
        detector.box_head.dense2.bias[2:] = 0.8  # boxes of a few patches, which overlap
        detector.save_pretrained(regions)
        transformers.Dinov2Model(dinov2).save_pretrained(detail)
    (regions / "vocab.json").write_text(json.dumps({token: i for i, token in enumerate(tokens)}))
    (regions / "merges.txt").write_text("#version: 0.2\n")
    (regions / "tokenizer_config.json").write_text('{"tokenizer_class": "CLIPTokenizer"}')
    return regions, detail

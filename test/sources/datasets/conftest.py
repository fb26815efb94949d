import pytest
from PIL import Image

from fewshot_detection_ros.sources.datasets import read_dataset


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes to a file below `tmp_path`; with neither, a picture."""

    def write(name, content=None, size=(100, 80), **picture_options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            Image.new("RGB", size, "teal").save(path, **picture_options)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def contents():
    """Reads a data set as [(picture's name, [(label, x1, y1, x2, y2), ...]), ...]."""

    def contents(path, part="all", kind="objects"):
        found = []
        for picture in read_dataset(path, part).pictures:
            boxes = getattr(picture, kind)
            corners = boxes.boxes_xyxy.astype(float).round(2).tolist()
            rows = [(label, *box) for label, box in zip(boxes.labels, corners, strict=True)]
            found.append((picture.path.name, rows))
        return found

    return contents


@pytest.fixture
def voc_xml():
    def voc_xml(name="mug", box=(11, 21, 50, 60), extra="", size=(100, 80), filename=""):
        sides = zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
        corners = "".join(f"<{side}>{value}</{side}>\n" for side, value in sides)
        return (
            f"<annotation>\n<filename>{filename}</filename>\n"
            f"<size><width>{size[0]}</width><height>{size[1]}</height></size>\n"
            f"<object><name>{name}</name>{extra}<bndbox>{corners}</bndbox></object>\n</annotation>"
        )

    return voc_xml

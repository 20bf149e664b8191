"""The URL, checksums and license of every pretrained weight file that the package downloads."""

from typing import NamedTuple


class WeightSource(NamedTuple):
    """A downloadable weight file.

    Attributes:
        name: The publisher's file name.
        url: The download URL.
        checksums: The accepted digests, as "algorithm:hex". The first is that of the file at `url`, and any
            others are of known variants. If there are none, the file is not verified.
        license: The license of the weights.
        repository: The Hugging Face repository, or "" for a file that is hosted elsewhere.
    """

    name: str
    url: str
    checksums: tuple[str, ...]
    license: str
    repository: str = ""


def create_unpinned_source(repository: str, name: str = "model.safetensors") -> WeightSource:
    """Return the source of a file on a Hugging Face repository's main branch, with no checksum."""
    url = f"https://huggingface.co/{repository}/resolve/main/{name}"
    return WeightSource(name, url, (), "unknown", repository)


def _create_hub_source(repository: str, revision: str, sha256: str, license: str) -> WeightSource:
    url = f"https://huggingface.co/{repository}/resolve/{revision}/model.safetensors"
    return WeightSource("model.safetensors", url, (f"sha256:{sha256}",), license, repository)


def _create_url_source(base_url: str, name: str, license: str, *checksums: str) -> WeightSource:
    return WeightSource(name, f"{base_url}/{name}", checksums, license)


_BVLC_URL = "http://dl.caffe.berkeleyvision.org"
_MINIVISION_URL = (
    "https://github.com/minivision-ai/Silent-Face-Anti-Spoofing/raw/"
    "b6d5f04ad78778917853b25c778acef6d5626d15/resources/anti_spoof_models"
)
_FACENOX_URL = (
    "https://github.com/facenox/face-antispoof-onnx/raw/"
    "2f8dd93dd0fd9d120f08e83d9020719f67ffdb68/models/best/98.20"
)
_MODEL_ZOO_URL = "https://storage.openvinotoolkit.org/repositories/open_model_zoo/public/2022.1"
_YUNET_URL = (
    "https://github.com/ShiqiYu/libfacedetection.train/raw/0047ac24afb1a50a0c6105001c89d1b5b805dbf1/onnx"
)

WEIGHTS = {
    "yunet": _create_url_source(
        _YUNET_URL,
        "yunet_s_dynamic.onnx",
        "Apache-2.0",
        "sha256:daede24002cc8590f457998cc5e6c9e8b82f45f6bd969506a8913cd4ed10a2d3",
    ),
    "silent_face_near": _create_url_source(
        _MINIVISION_URL,
        "2.7_80x80_MiniFASNetV2.pth",
        "Apache-2.0",
        "sha256:a5eb02e1843f19b5386b953cc4c9f011c3f985d0ee2bb9819eea9a142099bec0",
    ),
    "silent_face_wide": _create_url_source(
        _MINIVISION_URL,
        "4_0_0_80x80_MiniFASNetV1SE.pth",
        "Apache-2.0",
        "sha256:84ee1d37d96894d5e82de5a57df044ef80a58be2b218b5ed7cdfd875ec2f5990",
    ),
    "facenox": _create_url_source(
        _FACENOX_URL,
        "best_model.onnx",
        "Apache-2.0; trained on CelebA-Spoof, which is for non-commercial research only",
        "sha256:af2381b88f38769222ed93379e12444e2a50814575de1c46170de570c55a42b6",
    ),
    "mn3": _create_url_source(
        f"{_MODEL_ZOO_URL}/anti-spoof-mn3",
        "anti-spoof-mn3.onnx",
        "MIT; trained on CelebA-Spoof, which is for non-commercial research only",
        "sha256:c4c99af04603b62d7e44f6f4daeb33e0daeccc696008c0b1d62f6f5cebbb3262",
    ),
    "facebook/dinov2-small": _create_hub_source(
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        "Apache-2.0",
    ),
    "timm/resnet50.a1_in1k": _create_hub_source(
        "timm/resnet50.a1_in1k",
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
        "Apache-2.0",
    ),
    # BVLC publishes only SHA-1 checksums.
    "caffenet": _create_url_source(
        _BVLC_URL,
        "bvlc_reference_caffenet.caffemodel",
        "unrestricted",
        "sha1:4c8d77deb20ea792f84eb5e6d0a11ca0a8660a46",
    ),
    "googlenet": _create_url_source(
        _BVLC_URL,
        "bvlc_googlenet.caffemodel",
        "unrestricted",
        "sha1:405fc5acd08a3bb12de8ee5e23a96bec22f08204",
        # The checksum of the variant without auxiliary heads.
        "sha256:db2c137b8d906d3be70da2ec388b80662ab7bdc494620091273afaad950d016a",
    ),
}

"""Mock trees of the public data sets and export formats, with generated content."""

import json

from PIL import Image

from tests.helpers.clips import encode_clip
from tests.helpers.trees import generate_noise_pixels, write_images

OULU_USERS = {"Train": "01", "Dev": "21", "Test": "36"}
REPLAY_CLIENTS = {"train": "001", "devel": "003", "test": "009"}
CASIA_VIDEO_NAMES = (*"12345678", "HR_1", "HR_2", "HR_3", "HR_4")


def write_files(root, content_by_path):
    """Write each text or bytes value to its relative path under `root`, and return `root`."""
    for path, content in content_by_path.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def encode_noise_clip(path):
    """Return a two-frame clip in the format of the suffix of `path`, which also seeds its pixels."""
    frames = [Image.fromarray(generate_noise_pixels(f"{path}#{index}", 64)) for index in range(2)]
    return encode_clip(frames, path.rpartition(".")[2])


def write_oulu_npu(root, encode=str.encode):
    """Write one user per split, on two phones. Protocol 1 has phone 1, and protocol 3 has two folds.

    Args:
        root: The output directory.
        encode: Returns a video's content, given its relative path. The default content is that path.
    """
    files = {}
    for split, user in OULU_USERS.items():
        labels = ["+1", "-1", "-1", *(["-2" if split == "Test" else "-1"] * 2)]
        for phone in (1, 2):
            lines = ""
            for number, label in enumerate(labels, 1):
                name = f"{phone}_1_{user}_{number}"
                files[f"{split}_files/{name}.avi"] = encode(f"{split}_files/{name}.avi")
                files[f"{split}_files/{name}.txt"] = "0,400,800,600,800\n"
                lines += f"{label},{name}\r\n"
            files[f"Protocols/Protocol_3/{split}_{phone}.txt"] = lines
        files[f"Protocols/Protocol_1/{split}.txt"] = files[f"Protocols/Protocol_3/{split}_1.txt"]
    return write_files(root, files)


def write_replay_attack(root, encode=str.encode):
    """Write one client per split, with a live video, three attacks and an enrollment video."""
    templates = [
        "{split}/real/client{client}_session01_webcam_authenticate_adverse_1.mov",
        "{split}/attack/fixed/attack_print_client{client}_session01_highdef_photo_controlled.mov",
        "{split}/attack/hand/attack_mobile_client{client}_session01_mobile_video_adverse.mov",
        "{split}/attack/hand/attack_highdef_client{client}_session01_highdef_photo_adverse.mov",
        "enroll/{split}/client{client}_session01_webcam_enroll_adverse.mov",
    ]
    paths = [
        template.format(split=split, client=client)
        for split, client in REPLAY_CLIENTS.items()
        for template in templates
    ]
    return write_files(root, {path: encode(path) for path in paths})


def write_casia_fasd(root, encode=str.encode):
    """Write the 12 videos of subject 1 of each split."""
    paths = [f"{split}_release/1/{name}.avi" for split in ("train", "test") for name in CASIA_VIDEO_NAMES]
    return write_files(root, {path: encode(path) for path in paths})


def write_msu_mfsd(root, encode=str.encode):
    """Write the 8 videos of subject 2 for training, and of subject 1 for testing."""
    paths = []
    for client in ("001", "002"):
        for camera, suffix in (("android", "mp4"), ("laptop", "mov")):
            paths.append(f"scene01/real/real_client{client}_{camera}_SD_scene01.{suffix}")
            paths += [
                f"scene01/attack/attack_client{client}_{camera}_SD_{attack}_scene01.{suffix}"
                for attack in ("ipad_video", "iphone_video", "printed_photo")
            ]
    write_files(root, {"train_sub_list.txt": "02\n", "test_sub_list.txt": "01\n", "README.txt": "MSU"})
    return write_files(root, {path: encode(path) for path in paths})


def write_ocim_sources(root, encode=str.encode):
    """Write the four data sets of the OCIM protocol, and return the value of `data.source`."""
    writers = {
        "casia": write_casia_fasd,
        "idiap": write_replay_attack,
        "msu": write_msu_mfsd,
        "oulu": write_oulu_npu,
    }
    return ",".join(str(write(root / name, encode)) for name, write in writers.items())


def create_celeba_labels(spoof_type):
    """Return the 44 labels of an image. `spoof_type` is 0 for a live one."""
    return [0] * 40 + ([spoof_type, 4, 2, 1] if spoof_type else [0] * 4)


def write_celeba_spoof(root):
    """Write training subjects 1 and 2 and test subject 3, in intra_test and two other protocols."""
    for split, subjects in (("train", (1, 2)), ("test", (3,))):
        labels = {
            f"Data/{split}/{subject}/{directory}/{subject}{spoof_type}.png": create_celeba_labels(spoof_type)
            for subject in subjects
            for directory, spoof_type in (("live", 0), ("spoof", 3), ("spoof", 10))
        }
        write_images(root, labels)
        write_files(root, {path.replace(".png", "_BB.txt"): "61 45 61 112 0.99" for path in labels})
        subset = dict(list(labels.items())[:2])
        write_files(
            root / "metas",
            {
                f"intra_test/{split}_label.json": json.dumps(labels),
                f"intra_test/{split}_label.txt": "".join(f"{path} {labels[path][43]}\n" for path in labels),
                f"protocol2/test_on_low_quality_device/{split}_label.json": json.dumps(subset),
                f"protocol2/test_on_high_quality_device/{split}_label.json": json.dumps(subset),
            },
        )
    return root

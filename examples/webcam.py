"""Shows a camera's frames with the session's verdict. It needs `pip install opencv-python`.

python examples/webcam.py                             # The first camera. Press Q to quit.
python examples/webcam.py clip.mp4 --out=overlay.mp4  # A video file, with no window.
"""

import argparse
import contextlib

import cv2

import lbpnet_jax

BGR_COLORS = {"live": (0, 200, 0), "spoof": (0, 0, 255), "unassessed": (0, 200, 255)}


def draw_overlay(frame, prediction):
    color = BGR_COLORS[prediction.verdict]
    if prediction.x is not None:
        cv2.rectangle(frame, (prediction.x, prediction.y, prediction.width, prediction.height), color, 2)
    lines = (
        prediction.reason.split(". ")
        if prediction.reason
        else [f"{prediction.verdict} {prediction.score:.2f}"]
    )
    scale = frame.shape[1] / 1200
    cv2.rectangle(frame, (0, 0, frame.shape[1], round(scale * (20 + 40 * len(lines)))), (0, 0, 0), cv2.FILLED)
    for index, line in enumerate(lines, start=1):
        cv2.putText(
            frame,
            line,
            (8, round(scale * 40 * index)),
            cv2.FONT_HERSHEY_SIMPLEX,
            scale,
            color,
            1,
            cv2.LINE_AA,
        )


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", nargs="?", default="0", help="a camera's index, or a video file")
    parser.add_argument("--detector", default="face")
    parser.add_argument("--out", help="an MP4 file to write, in place of the window")
    arguments = parser.parse_args(argv)

    session = lbpnet_jax.load(arguments.detector).create_session(channel_order="bgr")
    with contextlib.ExitStack() as stack:
        camera = cv2.VideoCapture(int(arguments.source) if arguments.source.isdigit() else arguments.source)
        stack.callback(camera.release)
        has_frame, frame = camera.read()
        if not has_frame:
            parser.error(f"cannot read a frame from {arguments.source}")
        if arguments.out:
            frame_rate = camera.get(cv2.CAP_PROP_FPS) or 30
            writer = cv2.VideoWriter(
                arguments.out, cv2.VideoWriter.fourcc(*"mp4v"), frame_rate, frame.shape[1::-1]
            )
            stack.callback(writer.release)
            if not writer.isOpened():
                parser.error(f"cannot write {arguments.out}")
        while has_frame:
            draw_overlay(frame, session.update(frame))
            if arguments.out:
                writer.write(frame)
            else:
                cv2.imshow("lbpnet", frame)
                if cv2.waitKey(1) in (ord("q"), ord("Q")):
                    break
            has_frame, frame = camera.read()


if __name__ == "__main__":
    main()

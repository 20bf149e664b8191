// page.py defines SETTINGS, and inlines this script in page.html.

const CAMERA_INTERVAL_MS = 200;
const CAMERA_TIMEOUT_SECONDS = 10;
const CAMERA_RESULT_TTL_MS = 2000;  // A camera's result is cleared if the next response takes longer.
const JPEG_QUALITY = 0.95;
const MIN_SCORE_DIGITS = 3;
const MAX_SCORE_DIGITS = 17;

// Maps the name of a DOMException from getUserMedia to the error message and the recovery instruction.
const CAMERA_BUSY = ["The camera is busy or could not start.", "Close other programs that use it, and try again."];
const CAMERA_ERRORS = {
  NotAllowedError: ["Access to the camera was denied.", "Allow the camera in the browser's and the system's settings."],
  NotFoundError: ["No camera was found.", "Connect one, or choose a file."],
  NotReadableError: CAMERA_BUSY,
  AbortError: CAMERA_BUSY,
};

const getElement = id => document.getElementById(id);
const frameImage = getElement("frame");
const cameraView = getElement("camera-view");
const player = getElement("player");
const boxOverlay = getElement("box");
const fileInput = getElement("file");
const tokenInput = getElement("token");
const cameraButton = getElement("camera");

// The AbortController of the current file or camera stream, which cancels the request and stops the stream.
let sourceController = new AbortController();
let selectedFile = null;

// The error of a failed prediction request, which stores the arguments for showStatus.
class RequestError extends Error {
  constructor(status, cause, nextStep = "") {
    super(cause);
    this.status = status;
    this.nextStep = nextStep;
  }
}

function formatPercentage(fraction) {
  return `${100 * fraction}%`;
}

function formatMegabytes(byteCount) {
  return `${Number((byteCount / 1e6).toPrecision(3))} MB`;
}

function formatSentence(text) {
  return text.replace(/^./, letter => letter.toUpperCase()).replace(/([^.])$/, "$1.");
}

// Uses enough digits that the score does not round to the other side of the threshold.
function formatScore(score) {
  const isOnSameSide = text => (Number(text) >= SETTINGS.threshold) === (score >= SETTINGS.threshold);
  let digits = MIN_SCORE_DIGITS;
  while (digits < MAX_SCORE_DIGITS && !isOnSameSide(score.toFixed(digits))) digits += 1;
  return score.toFixed(digits);
}

// Replaces the status message, and removes the score bar and the bounding box.
function showStatus(status, cause, nextStep = "") {
  document.querySelector("main").dataset.status = status;
  getElement("verdict").textContent = status;
  getElement("reason").textContent = cause;
  getElement("next-step").textContent = nextStep;
  getElement("score-bar").style.width = 0;
  boxOverlay.hidden = true;
}

function showRequestError(error) {
  if (!(error instanceof RequestError)) throw error;
  showStatus(error.status, error.message, error.nextStep);
}

// Returns the error message and the recovery instruction, which may already be a suffix of `reason`.
function formatRejectionReason(reason, reasonCode) {
  const nextStep = SETTINGS.nextSteps[reasonCode] ?? "";
  return [formatSentence(reason.replace(nextStep, "").trim()), nextStep];
}

// `frameSize` is the displayed frame's width and height, in the pixel coordinates of the prediction's box.
function showPrediction(prediction, frameSize) {
  if (prediction.verdict === "unassessed") {
    showStatus("Unassessed", ...formatRejectionReason(prediction.reason, prediction.reason_code));
    return;
  }
  const frameNote = prediction.frames > 1 ? `, from ${prediction.frames} frames` : "";
  const status = prediction.verdict === "live" ? "Live" : "Spoof";
  showStatus(status, `Score ${formatScore(prediction.score)}${frameNote}.`);
  getElement("score-bar").style.width = formatPercentage(prediction.score);
  if (!frameSize) return;
  boxOverlay.style.left = formatPercentage(prediction.x / frameSize.width);
  boxOverlay.style.top = formatPercentage(prediction.y / frameSize.height);
  boxOverlay.style.width = formatPercentage(prediction.width / frameSize.width);
  boxOverlay.style.height = formatPercentage(prediction.height / frameSize.height);
  boxOverlay.hidden = false;
}

function createAuthorizationHeaders() {
  const token = tokenInput.value.trim();
  // HTTP header values are byte strings, and the server compares the token's UTF-8 encoding.
  const tokenBytes = String.fromCharCode(...new TextEncoder().encode(token));
  return token ? {Authorization: `Bearer ${tokenBytes}`} : {};
}

function createTokenError() {
  tokenInput.hidden = false;
  const token = tokenInput.value.trim();
  if (!token) return new RequestError("Refused", "This server needs a token.", "Enter it above.");
  const [character] = token.match(/[^ -~]/u) ?? [];
  if (!character) return new RequestError("Refused", "The token is wrong.", "Check it, and enter it again.");
  const codePoint = character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
  const cause = `The token is wrong. It contains ${character} (U+${codePoint}), which is not an ASCII character.`;
  return new RequestError("Refused", cause, "Type it again, or copy it from plain text.");
}

// `body` is null for a non-JSON response, such as a proxy's HTML error page.
function createResponseError(status, body) {
  if (status === 401) return createTokenError();
  if (status === 413 && !body) {
    return new RequestError("Refused", "The file exceeds a proxy's size limit.", SETTINGS.nextSteps.too_large);
  }
  if (typeof body?.detail === "string") {
    return new RequestError("Refused", ...formatRejectionReason(body.detail, body.reason_code));
  }
  return new RequestError("Server error", `The response has status ${status}, and no prediction.`, "Try again later.");
}

// Returns the prediction, or throws a RequestError.
async function fetchPrediction(capture, extraHeaders, timeoutSeconds, sourceSignal) {
  if (capture.size > SETTINGS.maxBodyBytes) {
    const cause = `The file is too large: ${formatMegabytes(capture.size)}, over the limit of ${formatMegabytes(SETTINGS.maxBodyBytes)}.`;
    throw new RequestError("Refused", cause, SETTINGS.nextSteps.too_large);
  }
  const timeoutSignal = AbortSignal.timeout(Math.ceil(1000 * timeoutSeconds));
  const signal = AbortSignal.any([sourceSignal, timeoutSignal]);
  const headers = {...createAuthorizationHeaders(), ...extraHeaders};
  const response = await fetch("v1/predict", {method: "POST", body: capture, headers, signal}).catch(() => null);
  const body = await response?.json().catch(() => null);
  if (response?.ok && body?.verdict) return body;
  if (timeoutSignal.aborted) {
    throw new RequestError("No response", `The server did not answer within ${timeoutSeconds} seconds.`, "Try again.");
  }
  if (!response) {
    throw new RequestError("No response", "The server cannot be reached.", "Check the connection, and try again.");
  }
  throw createResponseError(response.status, body);
}

// Aborts the current file or stream, clears the preview, and returns the AbortSignal of the next source.
function resetSource() {
  sourceController.abort();
  sourceController = new AbortController();
  selectedFile = null;
  cameraButton.textContent = "Use the camera";
  cameraView.srcObject = null;
  URL.revokeObjectURL(player.src);
  player.removeAttribute("src");
  player.load();
  frameImage.removeAttribute("src");
  getElement("caption").textContent = "";
  getElement("clip").open = false;
  for (const element of [frameImage, cameraView, getElement("clip")]) element.hidden = true;
  return sourceController.signal;
}

// The bounding box is drawn only on the server's preview of the scored frame, not on the video element.
async function showPreview(preview, signal) {
  frameImage.src = preview.image;
  await frameImage.decode();
  signal.throwIfAborted();
  frameImage.hidden = false;
  if (preview.frame_index !== null) {
    getElement("caption").textContent = `Frame ${preview.frame_index + 1}, which has the lowest score.`;
  }
}

async function scoreFile(file) {
  const signal = resetSource();
  selectedFile = file;
  showStatus("Scoring", file.name);
  try {
    const prediction = await fetchPrediction(file, {Prefer: "preview"}, SETTINGS.fileTimeoutSeconds, signal);
    signal.throwIfAborted();
    if (prediction.preview) await showPreview(prediction.preview, signal);
    showPrediction(prediction, prediction.preview);
    if (file.type.startsWith("video/")) player.src = URL.createObjectURL(file);
  } catch (error) {
    if (!signal.aborted) showRequestError(error);
  }
}

async function scoreCameraFrame(canvas, signal) {
  const expiryTimer = setTimeout(() => {
    if (!signal.aborted) showStatus("Scoring", "Waiting for the server.");
  }, CAMERA_RESULT_TTL_MS);
  try {
    canvas.width = cameraView.videoWidth;
    canvas.height = cameraView.videoHeight;
    canvas.getContext("2d").drawImage(cameraView, 0, 0);
    const frame = await new Promise(resolve => canvas.toBlob(resolve, "image/jpeg", JPEG_QUALITY));
    const prediction = await fetchPrediction(frame, {}, CAMERA_TIMEOUT_SECONDS, signal);
    signal.throwIfAborted();
    showPrediction(prediction, canvas);
  } catch (error) {
    if (!signal.aborted) showRequestError(error);
  } finally {
    clearTimeout(expiryTimer);
  }
}

function showCameraFailure(cause, nextStep) {
  resetSource();
  showStatus("No camera", cause, nextStep);
}

// Plays the camera until `signal` is aborted, and returns its track.
async function openCamera(signal) {
  const stream = await navigator.mediaDevices.getUserMedia({video: {facingMode: "user"}});
  const [track] = stream.getVideoTracks();
  if (signal.aborted) track.stop();
  signal.throwIfAborted();
  signal.addEventListener("abort", () => track.stop());
  cameraView.srcObject = stream;
  cameraView.hidden = false;
  cameraButton.textContent = "Stop";
  await cameraView.play();
  return track;
}

async function scoreCamera() {
  const signal = resetSource();
  if (!navigator.mediaDevices) {
    showCameraFailure("Browsers offer the camera only over HTTPS or on localhost.", "Use HTTPS, or choose a file.");
    return;
  }
  showStatus("Starting", "Waiting for the camera.");
  const track = await openCamera(signal).catch(error => {
    if (!signal.aborted) showCameraFailure(...CAMERA_ERRORS[error.name] ?? [error.message, "Choose a file instead."]);
  });
  const canvas = document.createElement("canvas");
  while (!signal.aborted) {
    if (track.readyState === "ended") {
      showCameraFailure("The camera's stream ended.", "Check its connection and permission, and start it again.");
    } else if (track.muted || !cameraView.videoWidth) {
      showStatus("Paused", "The camera is sending no frames.", "Check that it is not turned off or in use.");
    } else {
      await scoreCameraFrame(canvas, signal);
    }
    await new Promise(resolve => setTimeout(resolve, CAMERA_INTERVAL_MS));
  }
}

function stopCamera() {
  resetSource();
  showStatus("Ready", "The camera is off.");
}

function openFileDialog() {
  fileInput.value = "";  // Otherwise, selecting the same file again fires no change event.
  fileInput.click();
}

getElement("choose").onclick = openFileDialog;
cameraButton.onclick = () => cameraView.srcObject ? stopCamera() : scoreCamera();
fileInput.onchange = () => { if (fileInput.files.length) scoreFile(fileInput.files[0]); };
tokenInput.onchange = () => { if (selectedFile) scoreFile(selectedFile); };
player.onloadedmetadata = () => { getElement("clip").hidden = !player.videoWidth; };

tokenInput.hidden = !SETTINGS.needsToken;
getElement("threshold").textContent = `Threshold ${Number(SETTINGS.threshold.toPrecision(6))}. A score at or above it is live.`;
getElement("threshold-mark").style.left = formatPercentage(Math.min(SETTINGS.threshold, 1));
showStatus("Ready", "Choose a photo or a short video, or use the camera.");

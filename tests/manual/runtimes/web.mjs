// Runs an exported graph in onnxruntime-web's WebAssembly backend. check.py supplies the arguments.
import {readFileSync} from "node:fs";
import {createRequire} from "node:module";

const [npmPrefix, modelPath, inputsPath] = process.argv.slice(2);
const ort = createRequire(`${npmPrefix}/`)("onnxruntime-web");
ort.env.wasm.numThreads = 1;
const session = await ort.InferenceSession.create(readFileSync(modelPath), {executionProviders: ["wasm"]});
const feed = Object.entries(JSON.parse(readFileSync(inputsPath))).map(
  ([name, {pixels, shape}]) => [name, new ort.Tensor("uint8", Uint8Array.from(pixels), shape)]);
console.log(JSON.stringify([...(await session.run(Object.fromEntries(feed))).score.data]));

// Names raw BGR frames from standard input, with a file from `edgefsl export GALLERY.db`:
//   npm install
//   ffmpeg -i belt.mp4 -vf scale=192:192:flags=area -f rawvideo -pix_fmt bgr24 - | node recognise.mjs shop.onnx
import { readFile } from "node:fs/promises";
import onnxProto from "onnx-proto";
import { InferenceSession, Tensor } from "onnxruntime-web";

const file = await readFile(process.argv[2]);
const session = await InferenceSession.create(file);
// onnxruntime's JavaScript API does not give a model's metadata.
const { metadataProps } = onnxProto.onnx.ModelProto.decode(file);
const [names, data, size] = ["names", "data", "size"].map((key) =>
  JSON.parse(metadataProps.find((entry) => entry.key === key).value),
);

const frameBytes = size * size * 3;
let pending = Buffer.alloc(0);
for await (const chunk of process.stdin) {
  pending = Buffer.concat([pending, chunk]);
  for (; pending.length >= frameBytes; pending = pending.subarray(frameBytes)) {
    const images = new Tensor("uint8", pending.subarray(0, frameBytes), [1, size, size, 3]);
    const { label, confidence } = await session.run({ images });
    const at = Number(label.data[0]);
    console.log(JSON.stringify({ label: names[at] ?? null, confidence: confidence.data[0], data: data[at] }));
  }
}

// Names raw BGR frames from standard input, with a file from `edgefsl export GALLERY.db`:
//   g++ -std=c++17 recognise.cpp -lonnxruntime -o recognise
//   ffmpeg -i belt.mp4 -vf scale=192:192:flags=area -f rawvideo -pix_fmt bgr24 - | ./recognise shop.onnx
#include <iostream>
#include <nlohmann/json.hpp>
#include <onnxruntime_cxx_api.h>

int main(int argc, char** argv) {
    if (argc != 2) return std::cerr << "Usage: recognise FILE.onnx < frames\n", 2;
    Ort::Env env;
    env.DisableTelemetryEvents();
    Ort::Session session(env, argv[1], Ort::SessionOptions());
    Ort::AllocatorWithDefaultOptions allocator;
    auto metadata = [&](const char* key) {
        return nlohmann::json::parse(session.GetModelMetadata().LookupCustomMetadataMapAllocated(key, allocator).get());
    };
    const nlohmann::json names = metadata("names"), data = metadata("data");
    const int64_t size = metadata("size"), shape[] = {1, size, size, 3};

    auto frame = Ort::Value::CreateTensor<uint8_t>(allocator, shape, 4);
    const char *inputs[] = {"images"}, *outputs[] = {"label", "confidence"};
    while (std::cin.read(frame.GetTensorMutableData<char>(), size * size * 3)) {
        auto answer = session.Run(Ort::RunOptions(), inputs, &frame, 1, outputs, 2);
        const int64_t label = *answer[0].GetTensorData<int64_t>();
        nlohmann::json line = {{"label", nullptr}, {"confidence", *answer[1].GetTensorData<float>()}};
        if (label >= 0) line["label"] = names[label], line["data"] = data[label];
        std::cout << line << std::endl;
    }
}

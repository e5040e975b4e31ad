"""Make every layer an output of MiniLM's graph, which as published gives only the last.

python comparison_onnx.py SOURCE.onnx DEST.onnx
"""

import sys

import onnx


def main() -> None:
    source, dest = sys.argv[1:]
    model = onnx.load(source)
    for at, part in enumerate(["embeddings", *(f"encoder/layer.{n}/output" for n in range(5))]):
        name = f"/{part}/LayerNorm/Add_1_output_0"
        model.graph.output.insert(at, onnx.helper.make_empty_tensor_value_info(name))
    onnx.save(model, dest)


if __name__ == "__main__":
    main()

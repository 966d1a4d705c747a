"""Any network that embeds pictures, into a model folder for the runtime."""

from edgefsl_export.exporter import convert_model, export_model, export_onnx, export_timm
from edgefsl_export.parity import ParityReport
from edgefsl_export.standalone.writing import export_recognizer

__all__ = ["ParityReport", "convert_model", "export_model", "export_onnx", "export_recognizer", "export_timm"]
